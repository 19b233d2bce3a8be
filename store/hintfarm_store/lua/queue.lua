-- The scheduler: chooses the next job, and wakes idle slots.

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A full Redis refuses only a script's first write, and never a deletion, so this deletion lets the
-- later writes through. Accepted jobs must go on, since finishing them is what frees memory.
local function allow_writes_when_full()
  call('DEL', PREFIX .. 'nothing')
end

local function read_hash(key)
  local flat, fields = call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function count(field, amount)
  call('HINCRBYFLOAT', PREFIX .. 'counters', field, amount or 1)
end

local function observe(histogram, seconds)
  local bucket = '+Inf'
  for i = #BUCKETS, 1, -1 do
    if seconds <= tonumber(BUCKETS[i]) then bucket = BUCKETS[i] end
  end
  count(histogram .. '|' .. bucket)
  count(histogram .. '|sum', seconds)
end

local function next_number() return call('INCR', PREFIX .. 'sequence') end
local function job_key(id) return PREFIX .. 'job:' .. id end
local function toolchain_key(toolchain) return PREFIX .. 'toolchain:' .. toolchain end
local function leases_key(toolchain) return PREFIX .. 'leases:' .. toolchain end
local function wake_key(toolchain) return PREFIX .. 'celery:' .. toolchain end
local function turns_key(toolchain, class) return PREFIX .. 'turns:' .. toolchain .. ':' .. class end
local function queue_key(toolchain, class, tenant)
  return PREFIX .. 'queue:' .. toolchain .. ':' .. class .. ':' .. tenant
end

local function is_available(toolchain)
  local compiler, retired = unpack(call('HMGET', toolchain_key(toolchain), 'compiler', 'retired'))
  return compiler and not retired
end

-- A request's rank is its number times this, and its children take the ranks that follow. So a request that
-- has started runs before newer ones, and its children run in the order given.
local RANKS = 65536

local function enqueue(id)
  local toolchain, class, tenant, rank =
    unpack(call('HMGET', job_key(id), 'toolchain', 'class', 'tenant', 'rank'))
  call('HSET', job_key(id), 'state', 'queued', 'queued_at', now)
  call('ZADD', queue_key(toolchain, class, tenant), rank, id)
  call('HINCRBY', toolchain_key(toolchain), class, 1)
  if not call('ZSCORE', turns_key(toolchain, class), tenant) then
    call('ZADD', turns_key(toolchain, class), next_number(), tenant)
  end
end

local function dequeue(id)
  local toolchain, class, tenant = unpack(call('HMGET', job_key(id), 'toolchain', 'class', 'tenant'))
  local queue = queue_key(toolchain, class, tenant)
  call('ZREM', queue, id)
  call('HINCRBY', toolchain_key(toolchain), class, -1)
  if call('EXISTS', queue) == 0 then call('ZREM', turns_key(toolchain, class), tenant) end
end

local function queue_lengths(toolchain)
  local lengths = call('HMGET', toolchain_key(toolchain), 'interactive', 'batch')
  return tonumber(lengths[1]) or 0, tonumber(lengths[2]) or 0
end

-- Batch work's share is counted in turns and not in time: after a long batch step, time would say that
-- another is due, and an interactive request would wait for two.
local function next_class(toolchain)
  local interactive, batch = queue_lengths(toolchain)
  if batch == 0 then return interactive > 0 and 'interactive' end
  if interactive > 0 and call('HINCRBY', toolchain_key(toolchain), 'passed', 1) <= BATCH_PASSES then
    return 'interactive'
  end
  call('HSET', toolchain_key(toolchain), 'passed', 0)
  return 'batch'
end

-- Returns the job to run next. Tenants take turns within a class.
local function next_job(toolchain)
  local class = next_class(toolchain)
  if not class then return nil end
  local tenant = call('ZRANGE', turns_key(toolchain, class), 0, 0)[1]
  local id = call('ZRANGE', queue_key(toolchain, class, tenant), 0, 0)[1]
  call('ZADD', turns_key(toolchain, class), next_number(), tenant)
  return id
end

-- Sends a Celery message for each idle slot that has a job to take, and leaves at least `least` where
-- there is work. Sent from here, a message is atomic with its job, and costs a gateway nothing.
local function wake(toolchain, least)
  local interactive, batch = queue_lengths(toolchain)
  if interactive + batch == 0 then return end
  local slots = tonumber(call('HGET', toolchain_key(toolchain), 'slots')) or 0
  local idle = math.max(slots - call('ZCARD', leases_key(toolchain)), least or 0)
  local list = wake_key(toolchain)
  for _ = call('LLEN', list) + 1, math.min(interactive + batch, idle) do
    local values = {id = clock[1] .. '-' .. next_number(), queue = toolchain}
    call('LPUSH', list, (string.gsub(WAKE_MESSAGE, '<(%a+)>', values)))
  end
end
