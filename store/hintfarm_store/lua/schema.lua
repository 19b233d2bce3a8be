-- Every key that hintfarm keeps in Redis. Each starts with PREFIX, `hintfarm:1:`, whose number is the
-- format's version: a release that changes anything below raises it, and so never reads older data.
--
-- In the cache's Redis, all with a TTL, which is what lets `volatile-lru` evict them:
--   result:TENANT:KEY             hash  result (zstd TargetResult), blobs (msgpack), seconds, stamp
--   blob:TENANT:SHA256:SIZE       hash  0, 1, ...: a zstd frame for each chunk. One key, so evicted whole.
--   staging:ID                    hash  a blob on its way in
--
-- In the jobs' Redis, with no TTL while the work lasts:
--   blob:..., staging:...               as above, for uploads and the inputs of steps
--   held                          hash  blob -> the number of jobs that keep it from expiring
--   held_bytes                    hash  blob -> its stored size, and `all` -> their sum
--   job:ID                        hash  name, tenant, toolchain, class, rank, timeout, parent, first and
--                                       step (Step), state, queued_at, attempts, redone, seconds, kernels,
--                                       not_before (skips the cache), quota (counts against one),
--                                       token and worker (running); and a waiter's fields
--   submission:TENANT:ID          hash  target:N (a TargetResult with only target and key), kept_ms,
--                                       inline_bytes, streamed; and a waiter's fields
--     a waiter's fields:                needs, pending, child:N (job ID), result:N (zstd TargetResult, or
--                                       empty: an input was lost, ask again)
--   waiters:ID                    hash  `WAITER|N` -> the start of a KernelResult, or empty
--   inputs:ID                     set   the blobs that the job holds
--   kernels:ID                    list  a KernelResult for each of its kernels that has ended
--   flights                       hash  a job's name (key, time limit, skips the cache) -> ID
--   claims                        hash  fencing token -> ID
--   leases:TOOLCHAIN              zset  ID by the end of its lease
--   queue:TOOLCHAIN:CLASS:TENANT  zset  ID by rank
--   turns:TOOLCHAIN:CLASS         zset  the tenants with queued jobs, by their last turn
--   celery:TOOLCHAIN              list  Celery's queue. A message says only that there may be work.
--   in_flight                     hash  `CLASS` and `CLASS:TENANT` -> jobs that count against quotas
--   attended                      zset  the submissions that need a caller, by the end of their grace
--   toolchains                    set   TOOLCHAIN
--   toolchain:TOOLCHAIN           hash  compiler, version, since, slots, absent, retired, passed, and the
--                                       lengths of its queues: interactive, batch
--   workers                       zset  NAME by the end of its lease
--   worker:NAME                   hash  status (WorkerStatus), toolchain, slots
--   reaper                        hash  last, calm_until
--   counters                      hash  see figures.py
--   sequence                      int   orders ranks and turns
--   events                     channel  the key of a submission that has news
--   celery:_kombu.*                     Celery's own
--
-- Times are milliseconds on Redis's clock, so the hosts' clocks need not agree. A script is these files
-- in a row; ARGV[1] names an entry of `operations`, and ARGV[2] is its argument as msgpack.

local call = redis.call
local operations = {}

-- A full Redis refuses only a script's first write, and never a deletion. Work that was let in has to
-- go on, since its end is what frees memory.
local function even_when_full()
  call('DEL', PREFIX .. 'nothing')
end

local function record(key)
  local flat, fields = call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end
