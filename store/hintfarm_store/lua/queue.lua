-- The scheduler: chooses the next job, and wakes idle workers.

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

-- A step brings some twenty counts. They wait in a list, and are added up a second's worth at a time.
local UNCOUNTED = PREFIX .. 'uncounted'

local function add_up_counts()
  local waiting, totals = call('LRANGE', UNCOUNTED, 0, 9999), {}
  call('LTRIM', UNCOUNTED, #waiting, -1)
  for _, packed in ipairs(waiting) do
    for field, amount in pairs(cmsgpack.unpack(packed)) do totals[field] = (totals[field] or 0) + amount end
  end
  for field, amount in pairs(totals) do count(field, amount) end
end

function operations.counters()
  allow_writes_when_full()
  add_up_counts()
  return call('HGETALL', PREFIX .. 'counters')
end

local function next_number() return call('INCR', PREFIX .. 'sequence') end
local function job_key(id) return PREFIX .. 'job:' .. id end
local function toolchain_key(toolchain) return PREFIX .. 'toolchain:' .. toolchain end
local function leases_key(toolchain) return PREFIX .. 'leases:' .. toolchain end
local function wake_key(toolchain) return PREFIX .. 'wake:' .. toolchain end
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

-- The toolchains for which this call has queued a job.
local queued_for = {}

local function add_to_queue(id, toolchain, class, tenant, rank)
  call('ZADD', queue_key(toolchain, class, tenant), rank, id)
  call('HINCRBY', toolchain_key(toolchain), class, 1)
  if not call('ZSCORE', turns_key(toolchain, class), tenant) then
    call('ZADD', turns_key(toolchain, class), next_number(), tenant)
  end
  queued_for[toolchain] = true
end

local function enqueue(id)
  call('HSET', job_key(id), 'state', 'queued', 'queued_at', now)
  add_to_queue(id, unpack(call('HMGET', job_key(id), 'toolchain', 'class', 'tenant', 'rank')))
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
  local state = call('HMGET', toolchain_key(toolchain), 'interactive', 'batch', 'passed')
  local interactive, batch, passed = tonumber(state[1]) or 0, tonumber(state[2]) or 0, tonumber(state[3]) or 0
  if batch == 0 then return interactive > 0 and 'interactive' end
  local passes = interactive > 0 and passed < BATCH_PASSES
  if passes or passed > 0 then call('HSET', toolchain_key(toolchain), 'passed', passes and passed + 1 or 0) end
  return passes and 'interactive' or 'batch'
end

-- Takes the job to run next out of its queue. Tenants take turns within a class.
local function pop_job(toolchain)
  local class = next_class(toolchain)
  if not class then return nil end
  local turns = turns_key(toolchain, class)
  local tenants = call('ZRANGE', turns, 0, 1)
  local queue = queue_key(toolchain, class, tenants[1])
  local id = call('ZPOPMIN', queue)[1]
  call('HINCRBY', toolchain_key(toolchain), class, -1)
  if call('EXISTS', queue) == 0 then
    call('ZREM', turns, tenants[1])
  elseif tenants[2] then
    call('ZADD', turns, next_number(), tenants[1])
  end
  return id
end

-- Leaves a token for each idle slot that has a job to take. A worker with an idle slot waits for one.
local function wake_workers()
  for toolchain in pairs(queued_for) do
    local interactive, batch, slots = unpack(call('HMGET', toolchain_key(toolchain), 'interactive', 'batch', 'slots'))
    local idle = (slots or 0) - call('ZCARD', leases_key(toolchain))
    local wanted = math.min((interactive or 0) + (batch or 0), idle)
    for _ = wanted > 0 and call('LLEN', wake_key(toolchain)) + 1 or 1, wanted do
      call('RPUSH', wake_key(toolchain), 1)
    end
  end
end
