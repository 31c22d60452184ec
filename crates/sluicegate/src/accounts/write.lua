#!lua
-- Changes records that belong together, and notes each change for the other instances.
--
-- KEYS     The hash of records, and the stream of changes.
-- ARGV     '1' if the first field must now have the value in the next argument, where '' is none. Then each field and
--          its new value, or '' to delete it.
-- Returns  The value that the first field had, or ''.

local before = redis.call('HGET', KEYS[1], ARGV[3]) or ''
if ARGV[1] == '1' and ARGV[2] ~= before then return before end
for at = 3, #ARGV, 2 do
  local field, value = ARGV[at], ARGV[at + 1]
  if value ~= (at == 3 and before or redis.call('HGET', KEYS[1], field) or '') then
    if value == '' then redis.call('HDEL', KEYS[1], field) else redis.call('HSET', KEYS[1], field, value) end
    redis.call('XADD', KEYS[2], 'MAXLEN', '~', '50000', '*', field, value)
  end
end
return before
