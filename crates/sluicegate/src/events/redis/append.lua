-- Appends one instance's events to the log, but for those that it has sent before and those that are marked as made. A
-- report of refusals goes among the others that wait to be added up. It follows `log.lua`.
--
-- KEYS  After the log: the number of the last event that this instance sent; the reports; and a mark for each event that
--       has one.
-- ARGV  From the third, six for each event: its number on the instance, its JSON, when it happened, when its mark ends,
--       how long to keep the mark, which is 0 if it has none, and its field if it is a report, or else ''.

local sent = tonumber(redis.call('MGET', KEYS[2])[1]) or 0
local last_mark = 3
for first = 3, #ARGV, 6 do
  local number, json, at, mark_end, lifetime, report = unpack(ARGV, first, first + 5)
  local is_new, mark = tonumber(number) > sent, nil
  if lifetime ~= '0' then
    last_mark = last_mark + 1
    mark = KEYS[last_mark]
    local marked_until = tonumber(redis.call('MGET', mark)[1])
    if marked_until and (marked_until > tonumber(at) or marked_until >= tonumber(mark_end)) then is_new = false end
  end
  if is_new then
    if report == '' then append(json) else redis.call('HSET', KEYS[3], report, json) end
    if mark then redis.call('SET', mark, mark_end, 'PX', lifetime) end
  end
  sent = math.max(sent, tonumber(number))
end
redis.call('SET', KEYS[2], string.format('%d', sent), 'PX', '86400000')
