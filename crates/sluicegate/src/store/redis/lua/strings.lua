-- Reading and writing counters that are strings. These are sections and not functions, since making a function on every
-- call costs more than running it.

--- helpers
-- One MGET reads them all. A value that the call has changed since is kept here too, under its key.
local values = call('MGET', unpack(KEYS))

--- get
-- Declares `state`. A value that is not of this `size` is not ours, and counts as unused: an error would fail the batch.
local state = values[key] or values[place]
if not state or #state ~= size then state = string.rep('\0', size) end

--- put
-- Writes `value`, to be kept for `keep_ms`. Without that, the key keeps its expiry.
if #KEYS > 1 then values[key] = value end
if keep_ms then
  call('SET', key, value, SET_EXPIRY, format('%d', origin + keep_ms))
else
  call('SET', key, value, 'XX', 'KEEPTTL')
end
