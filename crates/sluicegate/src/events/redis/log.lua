#!lua
-- The start of each script that appends to the log.
--
-- KEYS[1]     The log.
-- ARGV[1, 2]  The caller's time, and the log's length.

local ms, count = tonumber(ARGV[1]), 0
local newest = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', '1')[1]
if newest then
  local newest_ms, newest_count = string.match(newest[1], '(%d+)-(%d+)')
  ms, count = math.max(ms, tonumber(newest_ms)), tonumber(newest_count)
end

local function append(json)
  count = count + 1
  redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[2], string.format('%d-%d', ms, count), 'event', json)
end

