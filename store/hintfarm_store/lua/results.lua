-- The cache of results. A hit writes nothing, so it costs neither AOF nor replicas anything.

local function chunks_of(key, size)
  local chunks = {}
  for i = 1, math.max(1, math.ceil(size / CHUNK_BYTES)) do
    chunks[i] = call('HGET', key, i - 1)
    if not chunks[i] then return nil end
  end
  return chunks
end

-- Returns {result, seconds, then something for each artifact}, and the room left. That is its chunks, or none
-- where it does not fit. For one that Redis does not have it is a number: 1 if it would fit, and else 0.
local function find(key, not_before, room)
  local entry = call('HMGET', key, 'result', 'seconds', 'blobs', 'stamp')
  local readable, blobs = pcall(cmsgpack.unpack, entry[3])
  if not (entry[1] and readable and type(blobs) == 'table') then return false, room end
  if (tonumber(entry[4]) or 0) < not_before then return false, room end
  local found = {entry[1], entry[2]}
  for i, blob in ipairs(blobs) do
    if room > 0 and blob[2] <= room then
      found[i + 2], room = chunks_of(blob[1], blob[2]) or 1, room - blob[2]
    else
      -- Unlike EXISTS, this counts as a use, so the blob is not evicted before its result.
      found[i + 2] = call('HEXISTS', blob[1], 0) == 1 and {} or 0
    end
  end
  return found, room
end

function operations.look_up(a)
  local answers, room = {}, a.room
  for i, key in ipairs(a.keys) do answers[i], room = find(key, a.not_before, room) end
  return answers
end

-- `stamp` is the time of the writer's claim. The later claim wins, so a worker that lost its lease cannot
-- overwrite its successor's result.
function operations.put_result(a)
  for _, blob in ipairs(a.blobs) do
    if not put_blob(blob, true) then return false end
  end
  if a.key and (tonumber(call('HGET', a.key, 'stamp')) or 0) <= a.stamp then
    call('HSET', a.key, 'result', a.result, 'blobs', cmsgpack.pack(a.names), 'seconds', a.seconds,
      'stamp', a.stamp)
    call('PEXPIRE', a.key, CACHE_MS)
  end
  return true
end

function operations.remember(entries)
  for _, entry in ipairs(entries) do call('SET', entry[1], entry[2], 'PX', 7 * 24 * 3600 * 1000) end
end

-- Returns each result's list of blobs, as msgpack.
function operations.blobs_of(keys)
  local rows = {}
  for i, key in ipairs(keys) do rows[i] = call('HGET', key, 'blobs') end
  return rows
end
