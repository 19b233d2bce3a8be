-- A job's life cycle: queued, running, perhaps waiting for children and queued again, and gone. When it ends,
-- its result moves to its waiters, which are submissions and other jobs.

local FLIGHTS, CLAIMS, IN_FLIGHT = PREFIX .. 'flights', PREFIX .. 'claims', PREFIX .. 'in_flight'
local RESERVED = PREFIX .. 'reserved'
local GRACE_PERIODS, EVENTS, HELD_BYTES = PREFIX .. 'attended', PREFIX .. 'events', PREFIX .. 'held_bytes'

-- Where an ACL forbids the channel, gateways find the change at their next tick.
local function publish(submission) redis.pcall('PUBLISH', EVENTS, submission) end

local function waiters_key(id) return PREFIX .. 'waiters:' .. id end
local function kernels_key(id) return PREFIX .. 'kernels:' .. id end
local function inputs_key(id) return PREFIX .. 'inputs:' .. id end

-- Returns the ID of a waiter that is a job, or nil for a submission.
local function job_id_of(waiter) return string.match(waiter, '^' .. PREFIX .. 'job:(.*)') end
local function split_link(link) return string.match(link, '^(.*)|(%d+)$') end

local function stored_bytes(blob)
  local bytes = 0
  for index = 0, math.ceil(string.match(blob, '%d+$') / CHUNK_BYTES) - 1 do
    local chunk = call('HSTRLEN', blob, index)
    if chunk == 0 then break end
    bytes = bytes + chunk
  end
  return bytes
end

-- Keeps blobs from expiring in Redis, and from being collected in the blob store.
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
      call('PEXPIRE', blob, call('HEXISTS', blob, 'artifact') == 1 and CACHE_MS or INPUT_MS)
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
    if call('HEXISTS', waiter, 'streamed') == 1 then publish(waiter) end
  end
end

-- A job that came for the reserved kernel meanwhile now finds it in the cache, or compiles it.
local function end_reservation(name)
  call('HDEL', RESERVED, name)
  local id = call('HGET', FLIGHTS, name)
  if id and call('HGET', job_key(id), 'state') == 'blocked' then enqueue(id) end
end

local function drop_lease(id, toolchain, token, reserved)
  if not token then return end
  call('ZREM', leases_key(toolchain), id)
  call('HDEL', CLAIMS, token)
  if reserved then end_reservation(reserved) end
end

local function end_lease(id)
  drop_lease(id, unpack(call('HMGET', job_key(id), 'toolchain', 'token', 'reserved')))
  call('HDEL', job_key(id), 'token', 'worker', 'reserved', 'reserved_for')
end

-- Calls `action(child's ID, N)` for each job that a waiter still waits for.
local function each_child(waiter, action)
  for index = 1, tonumber(call('HGET', waiter, 'needs')) or 0 do
    local child = call('HGET', waiter, 'child:' .. index)
    if child then action(child, index) end
  end
end

local function remove(id)
  local name, state, quota, tenant, toolchain, token, reserved =
    unpack(call('HMGET', job_key(id), 'name', 'state', 'quota', 'tenant', 'toolchain', 'token', 'reserved'))
  if state == 'queued' then dequeue(id) end
  if quota then count_in_flight(quota, tenant, -1) end
  drop_lease(id, toolchain, token, reserved)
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

local function close_submission(key, redis_is_full)
  local kept_ms = call('HGET', key, 'kept_ms')
  if kept_ms and redis_is_full then
    -- With a TTL it would be evicted at once. The reaper removes it instead.
    call('ZADD', GRACE_PERIODS, now + kept_ms, key)
  elseif kept_ms then
    call('ZREM', GRACE_PERIODS, key)
    call('PEXPIRE', key, kept_ms)
  end
  publish(key)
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
    close_submission(waiter, completion.redis_is_full)
  elseif call('HEXISTS', waiter, 'streamed') == 1 then
    publish(waiter)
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

local function create(need, name, options, rank, parent)
  local holder = parent and call('HGET', RESERVED, name)
  local blocked = holder and call('HEXISTS', CLAIMS, holder) == 1
  local fields = {'name', name, 'tenant', options.tenant, 'toolchain', options.toolchain, 'class', options.class,
    'timeout', options.timeout, 'rank', rank, 'first', need.step, 'parent', parent or '', 'created', now,
    'caller', options.caller or '', 'source', options.source or '', 'queued_at', now,
    'state', blocked and 'blocked' or 'queued'}
  for field, value in pairs({not_before = options.not_before, quota = not parent and options.class or nil}) do
    fields[#fields + 1], fields[#fields + 2] = field, value
  end
  call('HSET', job_key(need.id), unpack(fields))
  call('HSET', FLIGHTS, name, need.id)
  hold_inputs(need.id, need.inputs)
  if not blocked then add_to_queue(need.id, options.toolchain, options.class, options.tenant, rank) end
end

-- Makes a waiter wait for a step, as the equal job in flight or as a new one. Returns that job's ID.
local function await(waiter, index, need, options, rank)
  local name = job_name(need, options)
  local id = call('HGET', FLIGHTS, name)
  if not id then
    id = need.id
    create(need, name, options, rank, job_id_of(waiter))
  elseif options.class == 'interactive' then
    promote(id)
  end
  call('HSET', waiters_key(id), waiter .. '|' .. index, need.kernel or '')
  call('HSET', waiter, 'child:' .. index, id)
  return id
end
