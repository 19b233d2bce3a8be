-- A worker slot's operations. Each is safe to repeat when its answer was lost.

local function start(id, slot)
  local class, queued_at = unpack(call('HMGET', job_key(id), 'class', 'queued_at'))
  dequeue(id)
  observe('queue_wait_seconds|' .. class, math.max(now - queued_at, 0) / 1000)
  call('HSET', job_key(id), 'state', 'running', 'token', slot.token, 'worker', slot.worker)
  call('HINCRBY', job_key(id), 'attempts', 1)
  call('HSET', CLAIMS, slot.token, id)
  notify_watchers(id)
end

-- The token is random and not the attempt's number, which a failover could hand out twice.
local function claim(slot)
  local id = call('HGET', CLAIMS, slot.token)
  if not id then
    id = next_job(slot.toolchain)
    if not id then return false end
    start(id, slot)
  end
  call('ZADD', leases_key(slot.toolchain), now + LEASE_MS, id)
  local job, needed = read_hash(job_key(id)), {}
  for index = 1, tonumber(job.needs) or 0 do needed[index] = job['result:' .. index] end
  return {id, job.parent or '', job.tenant, job.first, job.step or false, job.timeout, job.not_before or 0,
    job.seconds or 0, job.attempts, job.redone or 0, now, needed}
end

function operations.claim(slot)
  allow_writes_when_full()
  local job = claim(slot)
  wake(slot.toolchain)
  return job
end

function operations.heartbeat(slot)
  allow_writes_when_full()
  local id = call('HGET', CLAIMS, slot.token)
  if id then call('ZADD', leases_key(slot.toolchain), now + LEASE_MS, id) end
  return id
end

local function clear_child_results(id)
  for index = 1, tonumber(call('HGET', job_key(id), 'needs')) or 0 do
    call('HDEL', job_key(id), 'result:' .. index)
  end
  call('HDEL', job_key(id), 'needs', 'attempts')
end

local transitions = {}

function transitions.finish(id, a)
  finish(id, a.completion)
end

function transitions.wait(id, a)
  local key = job_key(id)
  for _, blob in ipairs(a.blobs) do put_blob(blob) end
  hold_inputs(id, a.inputs)
  clear_child_results(id)
  local job = read_hash(key)
  call('HSET', key, 'state', 'waiting', 'step', a.step, 'needs', #a.needs, 'pending', #a.needs)
  call('HINCRBY', key, 'kernels', a.kernels)
  call('HINCRBYFLOAT', key, 'seconds', a.ran.seconds)
  for index, need in ipairs(a.needs) do
    if need.completion then
      deliver(key, index, need.kernel or '', need.completion)
    else
      await(key, index, need, job, job.rank - job.rank % RANKS + math.min(index, RANKS - 1))
    end
  end
  if #a.needs == 0 then enqueue(id) end
  notify_watchers(id)
end

local function queue_first_step(id)
  each_child(job_key(id), function(_, index) call('HDEL', job_key(id), 'child:' .. index) end)
  clear_child_results(id)
  call('HDEL', job_key(id), 'step', 'kernels', 'seconds')
  call('DEL', kernels_key(id))
  count('jobs|redone')
  enqueue(id)
end

function transitions.redo(id)
  call('HINCRBY', job_key(id), 'redone', 1)
  queue_first_step(id)
end

-- Ends a step and claims the next in one round trip, so a chain of steps stays on one slot and waits for
-- no message. Returns {whether the step counted, the next job}.
function operations.commit(a)
  allow_writes_when_full()
  local id = call('HGET', CLAIMS, a.token)
  if id then
    for field, amount in pairs(a.counts) do count(field, amount) end
    if a.ran then observe('step_seconds|' .. a.ran.kind, a.ran.seconds) end
    end_lease(id)
    transitions[a.transition](id, a)
  else
    count('jobs|fenced')
  end
  local job = a.next and claim(a.next) or false
  wake(a.toolchain)
  return {id and 1 or 0, job}
end
