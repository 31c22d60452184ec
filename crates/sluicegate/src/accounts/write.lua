#!lua
-- Changes one record, and notes the change for the other instances.
--
-- KEYS     The hash of records, and the stream of changes.
-- ARGV     The field; its value, or '' to delete it; and the value that it must have now, or '' for any.
-- Returns  The value that the field had, if any.

local field, value, expected = ARGV[1], ARGV[2], ARGV[3]
local old = redis.call('HGET', KEYS[1], field)
if (old or '') ~= value and (expected == '' or expected == old) then
  if value == '' then redis.call('HDEL', KEYS[1], field) else redis.call('HSET', KEYS[1], field, value) end
  redis.call('XADD', KEYS[2], 'MAXLEN', '~', '50000', '*', field, value)
end
return old
