-- What Redis knows of the blob store: which one each process sees, and when each of its blobs was last used.

local BLOB_STORES, COLLECTOR = PREFIX .. 'blob_stores', PREFIX .. 'collector'
local function uses_key(kind) return PREFIX .. 'uses:' .. kind end

-- Returns {`ROLE:IDENTITY` for each live process, whether jobs may go to workers that know no blob store}.
function operations.blob_stores(own)
  allow_writes_when_full()
  if own ~= 0 then call('ZADD', BLOB_STORES, now + 3 * LEASE_MS, own) end
  call('ZREMRANGEBYSCORE', BLOB_STORES, '-inf', now)
  local older_alive, older, newer = false, false, false
  for _, toolchain in ipairs(call('SMEMBERS', TOOLCHAINS)) do
    local knows, slots = unpack(call('HMGET', toolchain_key(toolchain), 'blob_store', 'slots'))
    newer, older = newer or knows, older or not knows
    older_alive = older_alive or (not knows and tonumber(slots) > 0)
  end
  return {call('ZRANGE', BLOB_STORES, 0, -1), (older_alive or (older and not newer)) and 1 or 0}
end

function operations.use_blobs(a)
  allow_writes_when_full()
  for _, key in ipairs(a.keys) do call('ZADD', uses_key(a.kind), now, key) end
end

-- Returns {held by a job, milliseconds since its last use as an artifact, and as an input} for each blob.
function operations.blob_uses(keys)
  local rows = {}
  for i, key in ipairs(keys) do
    rows[i] = {call('HEXISTS', HELD, key)}
    for j, kind in ipairs({'artifacts', 'inputs'}) do
      local used = call('ZSCORE', uses_key(kind), key)
      rows[i][j + 1] = used and now - used
    end
  end
  return rows
end

function operations.forget_blobs(keys)
  for _, key in ipairs(keys) do
    call('ZREM', uses_key('artifacts'), key)
    call('ZREM', uses_key('inputs'), key)
  end
end

function operations.note_full_store()
  allow_writes_when_full()
  call('HSET', COLLECTOR, 'full', 1)
end

-- Lets one gateway collect in each period, and sooner after a write has failed. Returns {whether one has}.
function operations.begin_collection()
  allow_writes_when_full()
  local started, full = unpack(call('HMGET', COLLECTOR, 'started', 'full'))
  if now - (started or 0) < (full and LEASE_MS or COLLECT_MS) then return false end
  call('HSET', COLLECTOR, 'started', now)
  return {call('HDEL', COLLECTOR, 'full')}
end

function operations.end_collection(a)
  allow_writes_when_full()
  call('HSET', COLLECTOR, 'bytes', a.bytes)
  for _, kind in ipairs({'artifacts', 'inputs'}) do
    call('ZREMRANGEBYSCORE', uses_key(kind), '-inf', now - 2 * a.age_ms)
  end
end
