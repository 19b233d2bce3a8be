-- Moves jobs off a toolchain that has left the farm. A step's outputs mean something only to the toolchain
-- that made them, so a request's job restarts at its first step, and its children are cancelled.

-- The most queued jobs that one call looks at.
local STRANDED_AT_MOST = 500

-- Adds the requests' jobs that are, or wait for, the job `id` to the set `roots`.
local function add_roots(id, roots)
  if call('HEXISTS', job_key(id), 'quota') == 1 then
    roots[id] = true
    return
  end
  for _, link in ipairs(call('HKEYS', waiters_key(id))) do
    add_roots(job_id_of((split_link(link))), roots)
  end
end

-- The queues lead to every job: one that waits has a queued or running descendant, and one that runs is
-- queued again when its lease expires.
local function queued_roots(toolchain)
  local roots, left = {}, STRANDED_AT_MOST
  for _, class in ipairs({'interactive', 'batch'}) do
    for _, tenant in ipairs(call('ZRANGE', turns_key(toolchain, class), 0, -1)) do
      for _, id in ipairs(call('ZRANGE', queue_key(toolchain, class, tenant), 0, left - 1)) do
        add_roots(id, roots)
        left = left - 1
      end
      if left == 0 then return roots end
    end
  end
  return roots
end

-- Jobs move to another build of their version before their toolchain is retired, because the reaper of
-- hintfarm 0.1.0, which runs during a rolling upgrade, fails a retired toolchain's jobs.
local function is_stranded(fields)
  if fields.retired then return true end
  return fields.absent and now - fields.absent > REPLACED_MS / 2 and live_versions()[fields.version]
end

-- Returns {ID, toolchain, its version, first step, {link, pin} for each waiter} for each job to restart.
function operations.stranded()
  local rows = {}
  for _, toolchain in ipairs(call('SMEMBERS', TOOLCHAINS)) do
    local fields = read_hash(toolchain_key(toolchain))
    for id in pairs(is_stranded(fields) and queued_roots(toolchain) or {}) do
      local waiters = {}
      for i, link in ipairs(call('HKEYS', waiters_key(id))) do
        waiters[i] = {link, call('HGET', (split_link(link)), 'pin')}
      end
      rows[#rows + 1] = {id, toolchain, fields.version, call('HGET', job_key(id), 'first'), waiters}
    end
  end
  return rows
end

-- `plan.kept` says for each waiter whether its pin allows the toolchain `plan.new`. The others get `failure`.
local function restart(plan, failure)
  local id, key = plan.id, job_key(plan.id)
  local job, links = read_hash(key), call('HKEYS', waiters_key(id))
  -- The plan is stale if another reaper came first, a waiter has joined, or the new toolchain has left.
  if job.toolchain ~= plan.old or (plan.new and not is_available(plan.new)) then return end
  local refused = {}
  for _, link in ipairs(links) do
    if plan.kept[link] == nil then return end
    if not plan.kept[link] then refused[#refused + 1] = link end
  end
  stop_waiting(key)
  if #refused == #links then return finish(id, failure) end
  for _, link in ipairs(refused) do
    local waiter, index = split_link(link)
    call('HDEL', waiters_key(id), link)
    deliver(waiter, index, '', failure)
  end
  if job.state == 'queued' then dequeue(id) end
  end_lease(id)
  -- The old name holds the old toolchain's cache key, so no request may join the job by it.
  call('HDEL', FLIGHTS, job.name)
  call('HSET', FLIGHTS, 'restarted/' .. id, id)
  call('HSET', key, 'name', 'restarted/' .. id, 'toolchain', plan.new)
  queue_first_step(id)
  notify_watchers(id)
end

function operations.restart(a)
  allow_writes_when_full()
  for _, plan in ipairs(a.plans) do restart(plan, a.failure) end
end
