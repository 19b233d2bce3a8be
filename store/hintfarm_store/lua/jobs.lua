-- A job's life cycle: queued, running, perhaps waiting for children and queued again, and gone. When it ends,
-- its result moves to its waiters, which are submissions and other jobs.

local FLIGHTS, CLAIMS, IN_FLIGHT = PREFIX .. 'flights', PREFIX .. 'claims', PREFIX .. 'in_flight'
local GRACE_PERIODS, EVENTS, HELD_BYTES = PREFIX .. 'attended', PREFIX .. 'events', PREFIX .. 'held_bytes'

local function waiters_key(id) return PREFIX .. 'waiters:' .. id end
local function kernels_key(id) return PREFIX .. 'kernels:' .. id end
local function inputs_key(id) return PREFIX .. 'inputs:' .. id end

-- Returns the ID of a waiter that is a job, or nil for a submission.
local function job_id_of(waiter) return string.match(waiter, '^' .. PREFIX .. 'job:(.*)') end
local function split_link(link) return string.match(link, '^(.*)|(%d+)$') end

local function stored_bytes(blob)
  local bytes = 0
  for index = 0, call('HLEN', blob) - 1 do bytes = bytes + call('HSTRLEN', blob, index) end
  return bytes
end

local function hold_inputs(id, blobs)
  for _, blob in ipairs(blobs) do
    if call('SADD', inputs_key(id), blob) == 1 and call('HINCRBY', HELD, blob, 1) == 1 then
      local bytes = stored_bytes(blob)
      call('HSET', HELD_BYTES, blob, bytes)
      call('HINCRBY', HELD_BYTES, 'all', bytes)
    end
    call('PERSIST', blob)
  end
end

local function release_inputs(id)
  for _, blob in ipairs(call('SMEMBERS', inputs_key(id))) do
    if call('HINCRBY', HELD, blob, -1) <= 0 then
      call('HDEL', HELD, blob)
      call('HINCRBY', HELD_BYTES, 'all', 0 - call('HGET', HELD_BYTES, blob))
      call('HDEL', HELD_BYTES, blob)
      set_blob_lifetime(blob)
    end
  end
end

local function count_in_flight(class, tenant, change)
  for _, field in ipairs({class, class .. ':' .. tenant}) do
    if call('HINCRBY', IN_FLIGHT, field, change) <= 0 then call('HDEL', IN_FLIGHT, field) end
  end
end

local function notify_watchers(id)
  for _, link in ipairs(call('HKEYS', waiters_key(id))) do
    local waiter = split_link(link)
    if call('HEXISTS', waiter, 'streamed') == 1 then call('PUBLISH', EVENTS, waiter) end
  end
end

local function end_lease(id)
  local toolchain, token = unpack(call('HMGET', job_key(id), 'toolchain', 'token'))
  if not token then return end
  call('ZREM', leases_key(toolchain), id)
  call('HDEL', CLAIMS, token)
  call('HDEL', job_key(id), 'token', 'worker')
end

-- Calls `action(child's ID, N)` for each job that a waiter still waits for.
local function each_child(waiter, action)
  for index = 1, tonumber(call('HGET', waiter, 'needs')) or 0 do
    local child = call('HGET', waiter, 'child:' .. index)
    if child then action(child, index) end
  end
end

local function remove(id)
  local name, state, quota, tenant = unpack(call('HMGET', job_key(id), 'name', 'state', 'quota', 'tenant'))
  if state == 'queued' then dequeue(id) end
  if quota then count_in_flight(quota, tenant, -1) end
  end_lease(id)
  release_inputs(id)
  call('HDEL', FLIGHTS, name)
  call('DEL', job_key(id), waiters_key(id), kernels_key(id), inputs_key(id))
end

-- Stops waiting, and cancels each job that no one else waits for. Its worker learns at the next heartbeat.
local function stop_waiting(waiter)
  each_child(waiter, function(id, index)
    call('HDEL', waiters_key(id), waiter .. '|' .. index)
    if call('EXISTS', waiters_key(id)) == 0 then
      stop_waiting(job_key(id))
      remove(id)
      count('jobs|cancelled')
    end
  end)
end

local function close_submission(key)
  local kept_ms = call('HGET', key, 'kept_ms')
  if kept_ms then
    call('ZREM', GRACE_PERIODS, key)
    call('PEXPIRE', key, kept_ms)
  end
  call('PUBLISH', EVENTS, key)
end

-- A `completion` has the result, what it cost, and its share of a KernelResult. Serialised protobuf messages
-- merge when joined, so no script has to parse one.
local function deliver(waiter, index, kernel, completion)
  call('HSET', waiter, 'result:' .. index, completion.result)
  call('HDEL', waiter, 'child:' .. index)
  local last, parent = call('HINCRBY', waiter, 'pending', -1) == 0, job_id_of(waiter)
  if parent then
    call('HINCRBYFLOAT', waiter, 'seconds', completion.seconds or 0)
    if kernel ~= '' then
      call('RPUSH', kernels_key(parent), kernel .. (completion.kernel or ''))
      notify_watchers(parent)
    end
    if last then enqueue(parent) end
  elseif last then
    close_submission(waiter)
  elseif call('HEXISTS', waiter, 'streamed') == 1 then
    call('PUBLISH', EVENTS, waiter)
  end
end

local function finish(id, completion)
  if completion.failure and call('HEXISTS', job_key(id), 'quota') == 1 then
    count('failures|' .. completion.failure)
  end
  local waiters = call('HGETALL', waiters_key(id))
  remove(id)
  for i = 1, #waiters, 2 do
    local waiter, index = split_link(waiters[i])
    deliver(waiter, index, waiters[i + 1], completion)
  end
end

local function promote(id)
  local class, state = unpack(call('HMGET', job_key(id), 'class', 'state'))
  if class == 'interactive' then return end
  if state == 'queued' then dequeue(id) end
  call('HSET', job_key(id), 'class', 'interactive')
  if state == 'queued' then enqueue(id) end
  each_child(job_key(id), promote)
end

-- Jobs with different time limits stay apart, so that each request is held to its own limit and
-- to no other. The later one still finds the earlier one's result when it is claimed.
local function job_name(need, options)
  return need.key .. '/' .. options.timeout .. (options.not_before and '/afresh' or '')
end

local function create(need, options, rank)
  local key = job_key(need.id)
  call('HSET', key, 'name', job_name(need, options), 'tenant', options.tenant, 'toolchain', options.toolchain,
    'class', options.class, 'timeout', options.timeout, 'rank', rank, 'first', need.step)
  if options.not_before then call('HSET', key, 'not_before', options.not_before) end
  call('HSET', FLIGHTS, job_name(need, options), need.id)
  hold_inputs(need.id, need.inputs)
  enqueue(need.id)
end

-- Makes a waiter wait for a step, as the equal job in flight or as a new one. Returns that job's ID.
local function await(waiter, index, need, options, rank)
  local id = call('HGET', FLIGHTS, job_name(need, options))
  if not id then
    id = need.id
    create(need, options, rank)
    call('HSET', job_key(id), 'parent', job_id_of(waiter) or '')
  elseif options.class == 'interactive' then
    promote(id)
  end
  call('HSET', waiters_key(id), waiter .. '|' .. index, need.kernel or '')
  call('HSET', waiter, 'child:' .. index, id)
  return id
end
