#!lua
-- Moves the webhook's cursor past an event that was delivered, and takes the lease if more wait and nobody else has it.
--
-- KEYS     The log, the cursor and the lease.
-- ARGV     This instance's name, how long it wants the lease for, and the position of the event that it delivered, if any.
-- Returns  Nothing if no event waits. Or else the oldest that does, how many do, how many have left the log undelivered
--          since the last call, and 1 if this instance has the lease.

local function parts(position)
  local ms, number = string.match(position, '(%d+)-(%d+)')
  return tonumber(ms), tonumber(number)
end

local name, lease_ms, delivered = ARGV[1], ARGV[2], ARGV[3]
local cursor, holder = unpack(redis.call('MGET', KEYS[2], KEYS[3]))
cursor = cursor or '0-0'
local cursor_ms, cursor_number = parts(cursor)
if delivered then
  -- Another instance may have got further while this one's lease was lapsed.
  local ms, number = parts(delivered)
  if ms > cursor_ms or (ms == cursor_ms and number > cursor_number) then
    cursor, cursor_ms, cursor_number = delivered, ms, number
    redis.call('SET', KEYS[2], cursor)
  end
end

local oldest = redis.call('XRANGE', KEYS[1], '(' .. cursor, '+', 'COUNT', '1')[1]
if not oldest then
  if holder == name then redis.call('DEL', KEYS[3]) end
  return false
end
local _, first = parts(oldest[1])
local _, last = parts(redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', '1')[1][1])
local lost = math.max(first - cursor_number - 1, 0)
if lost > 0 then redis.call('SET', KEYS[2], string.format('%d-%d', cursor_ms, first - 1)) end
local has_lease = not holder or holder == name
if has_lease then redis.call('SET', KEYS[3], name, 'PX', lease_ms) end
return { oldest, math.max(last - first, 0) + 1, lost, has_lease and 1 or 0 }
