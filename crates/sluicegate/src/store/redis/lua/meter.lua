-- A fixed window with a meter: the twin of algorithm/meter.rs and store/memory/meters.rs. docs/stored-format.md gives the
-- values. A client's latest period and its credit are in one string, and its other periods are in the limit's book.
--
-- KEYS      From `place`: the plain counter, the client's meter, and the book.
-- ARGV[1]   After the calendar: the size of this part, the overage allowed, the day, the meter's window, the end of the
--           period or 0 for the current one, and then the client as the book lists it.

--- helpers
local sub, RECORD, RUN, LOT = string.sub, '>I6I6I6I6I7I7I7I7I2', '>I3I6I7', '>I6I7'
local RATE, OVERAGE, NEVER, KEPT_MS = 0, 1, 2 ^ 48 - 1, 400 * 86400000
-- RECORD takes 54 bytes, RUN 16 and LOT 13. They are written as numbers, since a batch has few locals to spare.

--- pass
cursor = cursor + unpack_value('<d', argument, cursor)
reply[replied + 1], reply[replied + 2], replied = '', '', replied + 2

--- read
-- It declares the meter as it stands in the period that is asked for, and writes nothing.
local overage, day, span, ended = unpack_value('<dddd', argument, calendar + 32)
local rate, counter = capacity, values[key] or values[place]
local runs = values[KEYS[place + 1]] or values[place + 1]
if not runs or #runs < 54 then runs = string.rep('\0', 54) end
local own_span, start, ends, next_end, own_rate, included, spent, over, lots_size = unpack_value(RECORD, runs)
local lots, credit, enter_in_book, state, used = '', 0, false
do
  for at = 55, lots_size < #runs - 54 and 42 + lots_size or #runs - 12, 13 do
    local expires, amount = unpack_value(LOT, runs, at)
    if expires > now then lots, credit = lots .. sub(runs, at, at + 12), credit + amount end
  end
  runs = sub(runs, 55 + lots_size)
  local counter_end, count = 0, 0
  if counter and #counter == 13 then counter_end, count = unpack_value('>I6I7', counter) end
  if ended > now then ended = 0 end
  if own_span ~= span or now >= ends or ended > 0 then
    --> turn
  end
  -- What was counted while the limit was not metered, or by an instance that does not meter it yet.
  if count > included and counter_end == ends and now < ends then
    local source, part = RATE, count - included
    included = count
    --> add_run
  end

  local rate_left, overage_left = rate - included, overage - over
  local room = (rate_left > 0 and rate_left or 0) + credit + (overage_left > 0 and overage_left or 0)
  capacity = rate + credit + overage
  used = capacity - room
  if room == 0 and (capacity == 0 or rate_left < 0 or overage_left < 0) then used = used + 1 end
  --> balance
end

--- balance
local first_expiry = lots == '' and NEVER or unpack_value(LOT, lots)
state = pack('<dddddddd', start, ends, rate, included, spent, over, credit, first_expiry)

--- charge
--> spend
--> save
reset = ends - now

--- spend
local unpaid = added
while unpaid > 0 do
  local source, part = RATE, rate - included
  if part > 0 then
    if part > unpaid then part = unpaid end
    included = included + part
  elseif lots ~= '' then
    local amount
    source, amount = unpack_value(LOT, lots)
    part = amount < unpaid and amount or unpaid
    lots = (part < amount and pack(LOT, source, amount - part) or '') .. sub(lots, 14)
    spent, credit = spent + part, credit - part
  elseif over < MAX_USED then
    source, part = OVERAGE, MAX_USED - over < unpaid and MAX_USED - over or unpaid
    over = over + part
  else
    break
  end
  unpaid = unpaid - part
  --> add_run
end

--- add_run
-- Adds `part` to today's run of `source`, and moves that to the front.
for at = 1, #runs - 15, 16 do
  local own_day, own_source, before = unpack_value(RUN, runs, at)
  if own_day == day and own_source == source then
    part, runs = before + part, at == 1 and sub(runs, 17) or sub(runs, 1, at - 1) .. sub(runs, at + 16)
    break
  end
end
runs = pack(RUN, day, source, part) .. runs

--- save
local meter_key = KEYS[place + 1]
local value = pack(RECORD, span, start, ends, next_end, rate, included, spent, over, #lots) .. lots .. runs
if enter_in_book then enter_in_book() end
-- With credit it has no expiry, which keeps it from the `volatile` policies of eviction.
if lots ~= '' then
  call('SET', meter_key, value)
elseif enter_in_book or lots_size > 0 then
  call('SET', meter_key, value, SET_EXPIRY, format('%d', origin + math.max(0, ends - now) + KEPT_MS))
else
  call('SET', meter_key, value, 'KEEPTTL')
end
values[meter_key] = value
-- The plain counter is kept in step, so that the limit also holds for instances that do not meter it.
local value, keep_ms = pack('>I6I7', ends, included), (enter_in_book or not counter) and ends - now
if ends > now and value ~= counter then
  --> put
end
