-- Blobs, in either Redis.

local HELD = PREFIX .. 'held'

local function set_blob_lifetime(key)
  if call('HEXISTS', HELD, key) == 1 then
    call('PERSIST', key)
  else
    call('PEXPIRE', key, call('HEXISTS', key, 'artifact') == 1 and CACHE_MS or INPUT_MS)
  end
end

-- A blob of one chunk comes with the script, and a larger one has been staged. Either replaces what was
-- there, which repairs a corrupt copy. False means that the staged chunks were evicted.
local function put_blob(blob, artifact)
  if blob.chunk and artifact then
    -- A blob that was not there may still be held, by a job that has lost it.
    call('HSET', blob.key, 0, blob.chunk, 'artifact', 1)
    if call('HEXISTS', HELD, blob.key) == 0 then call('PEXPIRE', blob.key, CACHE_MS) end
    return true
  elseif blob.chunk then
    call('HSET', blob.key, 0, blob.chunk)
  elseif call('HLEN', blob.staged) == blob.chunks then
    if artifact or call('HEXISTS', blob.key, 'artifact') == 1 then call('HSET', blob.staged, 'artifact', 1) end
    call('UNLINK', blob.key)
    call('RENAME', blob.staged, blob.key)
  else
    -- The chunks are also gone if this call repeats one whose reply was lost.
    return call('EXISTS', blob.key) == 1
  end
  set_blob_lifetime(blob.key)
  return true
end

function operations.stage(a)
  call('HSET', a.key, a.index, ARGV[3])
  call('PEXPIRE', a.key, INPUT_MS)
end

function operations.put(a)
  return put_blob(a.blob)
end

function operations.first_chunks(keys)
  local chunks = {}
  for i, key in ipairs(keys) do chunks[i] = call('HGET', key, 0) end
  return chunks
end

function operations.drop_unheld(keys)
  for _, key in ipairs(keys) do
    if call('HEXISTS', HELD, key) == 0 then call('UNLINK', key) end
  end
end

-- Returns {bytes of memory, whether it is an artifact} for each key.
function operations.measure(keys)
  local rows = {}
  for i, key in ipairs(keys) do
    rows[i] = {call('MEMORY', 'USAGE', key) or 0, redis.pcall('HEXISTS', key, 'artifact') == 1 and 1 or 0}
  end
  return rows
end
