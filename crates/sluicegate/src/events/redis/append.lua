#!lua
-- Appends one instance's events to the log, but for those that it has sent before and those that are marked as made.
--
-- KEYS  The log; the number of the last event that this instance sent; and a mark for each event that has one.
-- ARGV  The caller's time, and the log's length. Then five for each event: its number on the instance, its JSON, when it
--       happened, when its mark ends, and how long to keep the mark, which is 0 if it has none.

local sent = tonumber(redis.call('MGET', KEYS[2])[1]) or 0
local ms, count = tonumber(ARGV[1]), 0
local newest = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', '1')[1]
if newest then
  local newest_ms, newest_count = string.match(newest[1], '(%d+)-(%d+)')
  ms, count = math.max(ms, tonumber(newest_ms)), tonumber(newest_count)
end

local last_mark = 2
for first = 3, #ARGV, 5 do
  local number, json, at, mark_end, lifetime = unpack(ARGV, first, first + 4)
  local is_new, mark = tonumber(number) > sent, nil
  if lifetime ~= '0' then
    last_mark = last_mark + 1
    mark = KEYS[last_mark]
    local marked_until = tonumber(redis.call('MGET', mark)[1])
    if marked_until and (marked_until > tonumber(at) or marked_until >= tonumber(mark_end)) then is_new = false end
  end
  if is_new then
    count = count + 1
    redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[2], string.format('%d-%d', ms, count), 'event', json)
    if mark then redis.call('SET', mark, mark_end, 'PX', lifetime) end
  end
  sent = math.max(sent, tonumber(number))
end
redis.call('SET', KEYS[2], string.format('%d', sent), 'PX', '86400000')
