-- A gateway's operations. A submission is one request's wait for its targets.

local function exceeded_quota(a, new)
  local used = call('HMGET', IN_FLIGHT, a.class .. ':' .. a.tenant, a.class)
  for i, share in ipairs({'tenant', 'farm'}) do
    -- A request with more targets than the whole quota is accepted when nothing else is in flight.
    if used[i] and used[i] + new > a.quota[share] then return share end
  end
end

-- Jobs cannot be evicted. If they filled Redis, it would evict each result before anyone had read it. Batch
-- work stops earlier, which leaves room for interactive requests.
local function exceeded_memory(a)
  local job_bytes, share = 2048, a.class == 'batch' and 1 / 3 or 1 / 2
  local used = (call('HGET', HELD_BYTES, 'all') or 0) + job_bytes * call('HLEN', FLIGHTS)
  return a.max_memory > 0 and used > a.max_memory * share and 'memory'
end

-- Returns the reason to refuse a request, if there is one. Otherwise it has stored the request's inputs.
-- `a.stored` has those that are known to be in the blob store.
local function refusal(a)
  local new = {}
  for _, need in ipairs(a.needs) do
    if not need.completion and call('HEXISTS', FLIGHTS, job_name(need, a)) == 0 then new[#new + 1] = need end
  end
  if #new == 0 then return nil end
  if not is_available(a.toolchain) then return {'retired'} end
  local share = exceeded_quota(a, #new) or exceeded_memory(a)
  if share then
    count('jobs|refused')
    return {'full', share}
  end
  for _, blob in ipairs(a.blobs) do a.stored[blob.key] = put_blob(blob) end
  for _, need in ipairs(new) do
    for _, blob in ipairs(need.inputs) do
      if not a.stored[blob] and call('EXISTS', blob) == 0 then return {'missing', blob} end
    end
  end
end

-- Takes all of a request's targets or none. Returns {'accepted', the IDs of its jobs} or a refusal.
function operations.submit(a)
  if call('EXISTS', a.key) == 1 then return {'accepted'} end
  a.not_before = a.skip_cache and now or nil
  local answer = refusal(a)
  if answer then return answer end
  call('HSET', a.key, 'needs', #a.needs, 'pending', #a.needs, unpack(a.fields))
  if a.needs_caller then call('ZADD', GRACE_PERIODS, now + GRACE_MS, a.key) end
  answer = {'accepted'}
  for index, need in ipairs(a.needs) do
    if need.completion then
      deliver(a.key, index, '', need.completion)
    else
      local id = await(a.key, index, need, a, next_number() * RANKS)
      if id == need.id then count_in_flight(a.class, a.tenant, 1) end
      count(id == need.id and 'jobs|accepted' or 'jobs|joined')
      answer[#answer + 1] = id
    end
  end
  return answer
end

-- Returns {inline_bytes, a row for each target}. A row is {placeholder, result} once the target has ended, and
-- before that {placeholder, false, toolchain, whether it has begun, its kernels, those ended, those ended after
-- `seen`}.
function operations.read(a)
  local submission, rows = read_hash(a.key), {}
  if not submission.needs then return false end
  allow_writes_when_full()
  for index = 1, tonumber(submission.needs) do
    local id = submission['child:' .. index]
    rows[index] = {submission['target:' .. index], submission['result:' .. index] or false}
    if id then
      local state, step, kernels, reserved, toolchain =
        unpack(call('HMGET', job_key(id), 'state', 'step', 'kernels', 'reserved', 'toolchain'))
      rows[index] = {rows[index][1], false, toolchain, (step or state ~= 'queued') and 1 or 0,
        tonumber(kernels) or (reserved and 1 or 0), call('LLEN', kernels_key(id)),
        call('LRANGE', kernels_key(id), a.seen[index] or 0, -1)}
    end
  end
  if submission.pending == '0' and not submission.streamed then
    call('DEL', a.key)
    call('ZREM', GRACE_PERIODS, a.key)
  else
    call('ZADD', GRACE_PERIODS, 'XX', now + GRACE_MS, a.key)
  end
  return {tonumber(submission.inline_bytes), rows}
end

function operations.cancel(a)
  allow_writes_when_full()
  if call('EXISTS', a.key) == 0 then return false end
  stop_waiting(a.key)
  each_child(a.key, function(_, index) deliver(a.key, index, '', a.completion) end)
  return true
end

-- Extends the grace of submissions whose callers are still there. Returns those that have ended or are
-- gone, in case a notification was lost.
function operations.renew(a)
  allow_writes_when_full()
  for field, amount in pairs(a.counts) do count(field, amount) end
  local over = {}
  for _, key in ipairs(a.keys) do
    call('ZADD', GRACE_PERIODS, 'XX', now + GRACE_MS, key)
    if (call('HGET', key, 'pending') or '0') == '0' then over[#over + 1] = key end
  end
  return over
end
