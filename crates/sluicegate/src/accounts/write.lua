#!lua
-- Changes records that belong together, and notes each change for the other instances. See sync/write.rs.
--
-- KEYS     The hash of records, the stream of changes, and this write's receipt.
-- ARGV     The deadline on Redis's clock, or '' for none. How long a receipt is kept. '1' if the first field must now
--          have the value in the next argument, where '' is none. Then each field and its new value, or '' to delete it.
-- Returns  The value that the first field had, or ''. Nil if it is too late, and then nothing is written.

if ARGV[1] ~= '' then
  local time = redis.call('TIME')
  if time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[1]) then return false end
end
-- The sender has given up on this write.
if redis.call('MGET', KEYS[3])[1] then return false end

local before = redis.call('HGET', KEYS[1], ARGV[5]) or ''
if ARGV[3] == '1' and ARGV[4] ~= before then return before end
redis.call('SET', KEYS[3], '+' .. before, 'PX', ARGV[2])
for at = 5, #ARGV, 2 do
  local field, value = ARGV[at], ARGV[at + 1]
  if value ~= (at == 5 and before or redis.call('HGET', KEYS[1], field) or '') then
    if value == '' then redis.call('HDEL', KEYS[1], field) else redis.call('HSET', KEYS[1], field, value) end
    redis.call('XADD', KEYS[2], 'MAXLEN', '~', '50000', '*', field, value)
  end
end
return before
