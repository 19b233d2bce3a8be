-- A worker's operations. Each is safe to repeat when its answer was lost.

-- The token is random and not the attempt's number, which a failover could hand out twice.
local function claim(token, worker, toolchain)
  local earlier = call('HGET', CLAIMS, token)
  local id = earlier or pop_job(toolchain)
  if not id then return nil end
  local job, needed = read_hash(job_key(id)), {}
  if not earlier then
    job.attempts = (job.attempts or 0) + 1
    call('HSET', job_key(id), 'state', 'running', 'token', token, 'worker', worker, 'attempts', job.attempts)
    call('HSET', CLAIMS, token, id)
    notify_watchers(id)
  end
  call('ZADD', leases_key(toolchain), now + LEASE_MS, id)
  for index = 1, tonumber(job.needs) or 0 do needed[index] = job['result:' .. index] end
  return {token, id, job.parent or '', job.tenant, job.source or '', job.first, job.step or false, job.timeout,
    job.not_before or 0, job.seconds or 0, job.attempts, job.redone or 0, job.too_large or 0, now, job.class,
    job.queued_at, needed}
end

-- Claims a job for each token, as far as there are any.
function operations.claim(a)
  allow_writes_when_full()
  local jobs = {}
  for i, token in ipairs(a.tokens) do
    jobs[i] = claim(token, a.worker, a.toolchain)
    if not jobs[i] then break end
  end
  return jobs
end

-- Lets a running job compile its one kernel itself, unless another is at it. No equal job starts until the
-- lease ends.
function operations.reserve(a)
  allow_writes_when_full()
  local id, name = call('HGET', CLAIMS, a.token), job_name(a, a)
  local holder = call('HGET', RESERVED, name)
  if holder == a.token then return true end
  if not id or call('HEXISTS', FLIGHTS, name) == 1 or (holder and call('HEXISTS', CLAIMS, holder) == 1) then
    return false
  end
  call('HSET', RESERVED, name, a.token)
  call('HSET', job_key(id), 'reserved', name, 'reserved_for', a.label)
  notify_watchers(id)
  return true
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
  end_lease(id)
  for _, blob in ipairs(a.blobs) do put_blob(blob) end
  hold_inputs(id, a.inputs)
  clear_child_results(id)
  local job = read_hash(key)
  call('HSET', key, 'state', 'waiting', 'step', a.step, 'needs', #a.needs, 'pending', #a.needs)
  call('HINCRBY', key, 'kernels', a.kernels)
  call('HINCRBYFLOAT', key, 'seconds', a.seconds)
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
  end_lease(id)
  call('HINCRBY', job_key(id), 'redone', 1)
  queue_first_step(id)
end

-- The worker cannot run the step for a fault of its own, which is not held against the job.
function transitions.release(id, a)
  end_lease(id)
  call('HINCRBY', job_key(id), 'attempts', -1)
  call('HINCRBY', job_key(id), 'too_large', a.too_large)
  count('jobs|released')
  enqueue(id)
end

-- Ends a step. Returns whether it counted.
function operations.commit(a)
  allow_writes_when_full()
  local id = call('HGET', CLAIMS, a.token)
  if not id then
    count('jobs|fenced')
    return false
  end
  call('RPUSH', UNCOUNTED, a.counts)
  transitions[a.transition](id, a)
  return true
end
