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
  artifact = artifact or call('HEXISTS', blob.key, 'artifact') == 1
  if blob.chunk then
    call('HSET', blob.key, 0, blob.chunk)
  elseif call('HLEN', blob.staged) == blob.chunks then
    call('UNLINK', blob.key)
    call('RENAME', blob.staged, blob.key)
  else
    -- The chunks are also gone if this call repeats one whose reply was lost.
    return call('EXISTS', blob.key) == 1
  end
  if artifact then call('HSET', blob.key, 'artifact', 1) end
  set_blob_lifetime(blob.key)
  return true
end

function operations.stage(a)
  call('HSET', a.key, a.index, ARGV[3])
  call('PEXPIRE', a.key, INPUT_MS)
end

function operations.put(a)
  return put_blob(a.blob, a.artifact)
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
