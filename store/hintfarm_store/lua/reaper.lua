-- The registry of workers and toolchains, and the reaper, which recovers the work of those that are gone.

local TOOLCHAINS, WORKERS, REAPER = PREFIX .. 'toolchains', PREFIX .. 'workers', PREFIX .. 'reaper'
local PROBLEMS = PREFIX .. 'problems'
-- The most entries of each kind that one pass handles, so that a pass never blocks Redis for long.
local REAP_AT_MOST = 1000

local function worker_key(name) return PREFIX .. 'worker:' .. name end

local function expired(zset)
  return call('ZRANGEBYSCORE', zset, '-inf', now, 'LIMIT', 0, REAP_AT_MOST)
end

local function remove_worker(name)
  local toolchain, slots = unpack(call('HMGET', worker_key(name), 'toolchain', 'slots'))
  if toolchain then call('HINCRBY', toolchain_key(toolchain), 'slots', 0 - slots) end
  call('DEL', worker_key(name))
  call('ZREM', WORKERS, name)
  call('HDEL', PROBLEMS, name)
end

function operations.register(a)
  allow_writes_when_full()
  if call('HGET', worker_key(a.name), 'status') ~= a.status then
    local key = toolchain_key(a.toolchain)
    local returns = call('HGET', worker_key(a.name), 'toolchain') == a.toolchain
    remove_worker(a.name)
    if a.problem ~= '' then call('HSET', PROBLEMS, a.name, a.problem) end
    call('HSET', worker_key(a.name), 'status', a.status, 'toolchain', a.toolchain, 'slots', a.slots)
    call('SADD', TOOLCHAINS, a.toolchain)
    if call('HINCRBY', key, 'slots', a.slots) == a.slots and not returns then
      call('HSET', key, 'compiler', a.compiler, 'version', a.version, 'since', now, 'blob_store', 1)
      call('HDEL', key, 'absent', 'retired')
    end
  end
  call('ZADD', WORKERS, now + LEASE_MS, a.name)
end

function operations.unregister(a)
  allow_writes_when_full()
  remove_worker(a.name)
end

local function reap_leases(toolchain, worker_lost, reaped)
  for _, id in ipairs(expired(leases_key(toolchain))) do
    local attempts, worker = unpack(call('HMGET', job_key(id), 'attempts', 'worker'))
    reaped[#reaped + 1] = {id, worker, attempts}
    if tonumber(attempts) >= ATTEMPTS then
      finish(id, worker_lost)
    else
      end_lease(id)
      enqueue(id)
      count('jobs|requeued')
    end
  end
end

-- A toolchain is retired when it has had no worker for a while although others had. A farm with no worker
-- at all is restarting or scaled to zero: its hits are served, and its jobs wait.
local function update_retirement(toolchain, live)
  local key = toolchain_key(toolchain)
  local fields = read_hash(key)
  if tonumber(fields.slots) > 0 or fields.retired then return fields.retired end
  if not next(live) then
    call('HDEL', key, 'absent')
  elseif not fields.absent then
    call('HSET', key, 'absent', now)
  elseif now - fields.absent > (live[fields.version] and REPLACED_MS or ABSENT_MS) then
    call('HSET', key, 'retired', 1)
    return true
  end
end

-- Forgets a retired toolchain once upgrade.lua has moved all of its jobs.
local function remove_if_empty(toolchain)
  local interactive, batch = queue_lengths(toolchain)
  if interactive + batch == 0 and call('EXISTS', leases_key(toolchain)) == 0 then
    call('DEL', toolchain_key(toolchain), wake_key(toolchain), PREFIX .. 'celery:' .. toolchain)
    call('SREM', TOOLCHAINS, toolchain)
  end
end

-- Returns the set of compiler versions that have a worker.
local function live_versions()
  local versions = {}
  for _, toolchain in ipairs(call('SMEMBERS', TOOLCHAINS)) do
    local version, slots = unpack(call('HMGET', toolchain_key(toolchain), 'version', 'slots'))
    if tonumber(slots) > 0 then versions[version] = true end
  end
  return versions
end

-- A gap between passes means that Redis was down or frozen. No one could renew anything meanwhile, so
-- everyone gets one lease's time to come back.
local function may_reap()
  local reaper = read_hash(REAPER)
  -- hintfarm 0.1.0 takes its turns by `last`, and must get them: its own passes wake its workers.
  local gap = now - (reaper.passed_at or 0)
  if gap >= 0 and gap < TICK_MS / 2 then return false end
  call('HSET', REAPER, 'passed_at', now)
  -- Lets a subscriber tell a quiet farm from a dead connection.
  publish('')
  if gap > LEASE_MS / 2 then call('HSET', REAPER, 'calm_until', now + LEASE_MS) end
  return gap <= LEASE_MS / 2 and now >= tonumber(reaper.calm_until or 0)
end

-- Every gateway and worker calls this each tick. Returns {ID, worker, attempt} for each expired lease.
function operations.reap(worker_lost)
  allow_writes_when_full()
  local reaped = {}
  if not may_reap() then return reaped end
  add_up_counts()
  for _, name in ipairs(expired(WORKERS)) do remove_worker(name) end
  for _, key in ipairs(expired(GRACE_PERIODS)) do
    stop_waiting(key)
    call('DEL', key)
    call('ZREM', GRACE_PERIODS, key)
  end
  -- The reaper of hintfarm 0.1.0 ends a lease and leaves its reservation.
  for name, token in pairs(read_hash(RESERVED)) do
    if call('HEXISTS', CLAIMS, token) == 0 then end_reservation(name) end
  end
  local live = live_versions()
  for _, toolchain in ipairs(call('SMEMBERS', TOOLCHAINS)) do
    reap_leases(toolchain, worker_lost, reaped)
    if update_retirement(toolchain, live) then remove_if_empty(toolchain) end
  end
  return reaped
end

-- Returns {compiler, slots, since, a problem if all its workers have one, interactive jobs, batch jobs} for
-- each toolchain that is not retired.
function operations.toolchains()
  local rows, unfit, problems = {}, {}, {}
  for name, problem in pairs(read_hash(PROBLEMS)) do
    local toolchain, slots = unpack(call('HMGET', worker_key(name), 'toolchain', 'slots'))
    if toolchain then unfit[toolchain], problems[toolchain] = (unfit[toolchain] or 0) + slots, name .. ': ' .. problem end
  end
  for _, toolchain in ipairs(call('SMEMBERS', TOOLCHAINS)) do
    local fields = read_hash(toolchain_key(toolchain))
    local slots = tonumber(fields.slots)
    if not fields.retired then
      rows[#rows + 1] = {fields.compiler, slots, tonumber(fields.since), unfit[toolchain] == slots and problems[toolchain],
        queue_lengths(toolchain)}
    end
  end
  return rows
end

-- Returns {status, running jobs} for each live worker.
function operations.workers()
  local running, rows = {}, {}
  for _, id in ipairs(call('HVALS', CLAIMS)) do
    local name = call('HGET', job_key(id), 'worker')
    running[name] = (running[name] or 0) + 1
  end
  for i, name in ipairs(call('ZRANGEBYSCORE', WORKERS, now, '+inf')) do
    rows[i] = {call('HGET', worker_key(name), 'status'), running[name] or 0}
  end
  return rows
end
