-- Charges requests that have no ticket, ban or line, and whose limits have the same algorithms in the same order.
--
-- Each limit is one `level`, with the next inside it, so every counter is read before any is charged. A counter comes
-- once for all the requests that reach it in a row: a run of identical requests is one pass, whatever its length.
--
-- KEYS      The counters, in the order that they are reached.
-- ARGV[1]   The number of requests. Then for each counter: how many of them reach it, 1 for a shadow, the amount, the
--           window, the capacity, the cost, and a calendar's three boundaries or zeros. A meter has more of both.

--- work
local count = unpack_value('<d', argument, cursor)
local admitted = count
cursor = cursor + 8
--> level

--- level
-- `admitted` comes in as how many of `count` requests the outer limits have room for, and leaves as how many all have.
local unseen, spare = count, admitted
while unseen > 0 do
  local place = replied
  replied = replied + 1
  local key, calendar, reset = KEYS[place], cursor + 48, 0
  local count, shadow, amount, window, capacity, cost = unpack_value('<dddddd', argument, cursor)
  cursor = cursor + 72
  --> pass
  --> read
  local fit = count
  if used + fit * cost > capacity then fit = used < capacity and math.floor((capacity - used) / cost) or 0 end
  local admitted = shadow == 0 and fit or count
  if admitted > spare then admitted = spare end
  do
    --> level
  end
  local added, overflows = (admitted < fit and admitted or fit) * cost, fit < count
  --> report
  if added > 0 then
    --> charge
  end
  reply[place + 1], unseen, spare = state, unseen - count, spare - admitted
end
admitted = admitted - spare
