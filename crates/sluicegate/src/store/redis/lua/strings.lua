-- Counters that are strings. One MGET reads them all, and `written` has those that the call has changed since.
local values, written = call('MGET', unpack(KEYS)), {}

-- A value of another size is not ours, and counts as unused. An error would fail the whole batch.
local function get(place, unused)
  local value = written[KEYS[place]] or values[place]
  return value and #value == #unused and value or unused
end

-- Without `keep_ms`, the key keeps its expiry.
local function put(key, value, keep_ms)
  written[key] = value
  if keep_ms then
    call('SET', key, value, SET_EXPIRY, format('%d', origin + keep_ms))
  else
    call('SET', key, value, 'XX', 'KEEPTTL')
  end
end
