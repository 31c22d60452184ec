-- A fixed window with a meter: the twin of algorithm/meter.rs and store/memory/meters.rs. docs/stored-format.md gives the
-- values. A client's latest period and its credit are in one string, and its other periods are in the limit's book.
--
-- KEYS      From `place`: the plain counter, the client's meter, and the book.
-- ARGV[1]   After the calendar: the size of this part, the overage allowed, the day, the meter's window, the end of the
--           period or 0 for the current one, and then the client as the book lists it.

--- helpers
local sub, RECORD, RUN, LOT = string.sub, '>I6I6I6I6I7I7I7I2', '>I3I6I7', '>I6I7'
local RATE, OVERAGE, KEPT_MS = 0, 1, 400 * 86400000

local function add_run(meter, source, amount)
  local runs = meter.runs
  for at = 1, #runs - 15, 16 do
    local day, own_source, before = unpack_value(RUN, runs, at)
    if day == meter.day and own_source == source then
      amount, runs = before + amount, sub(runs, 1, at - 1) .. sub(runs, at + 16)
      break
    end
  end
  meter.runs = pack(RUN, meter.day, source, amount) .. runs
end

-- Has a meter stand in another period than its latest: one from the book, or a new one. It gives the function that
-- enters this in the book. That happens about once a period, so its helpers are made only then.
local function turn_to(meter, window, ends, window_ms, calendar)
  local book = KEYS[meter.place + 2]
  local client = sub(argument, calendar + 64, calendar + 23 + unpack_value('<d', argument, calendar + 24))
  local function period_at(time)
    local start, finish, next_finish = unpack_value('<ddd', argument, calendar)
    if time < finish then return start, finish, next_finish end
    if time < next_finish then return finish, next_finish, next_finish + window_ms end
    start = time - time % window_ms
    return start, start + window_ms, start + 2 * window_ms
  end
  local function find(own_window, own_end)
    local name = pack('>I6I6', own_window, own_end) .. sub(client, 1, 16)
    return call('ZRANGE', book, '[' .. name, '(' .. name .. '\255', 'BYLEX')[1]
  end
  local function enter(own_window, own_end, record)
    local before = find(own_window, own_end)
    if before then call('ZREM', book, before) end
    call('ZADD', book, '0', pack('>I6I6', own_window, own_end) .. client .. record)
  end

  ends = ends or select(2, period_at(now))
  if meter.window == window and meter.ends == ends then return end
  local latest = { meter.window, meter.start, meter.ends, meter.next_end, meter.included, meter.spent, meter.over, 0 }
  local runs, entry = meter.runs, find(window, ends)
  local record = entry and #entry > 30 and sub(entry, 31 + unpack_value('>I2', entry, 29)) or ''
  if #record >= 47 then
    meter.window, meter.start, meter.ends, meter.next_end, meter.included, meter.spent, meter.over =
      unpack_value(RECORD, record)
  else
    local start, finish, next_end = period_at(math.min(now, math.max(0, ends - 1)))
    if finish ~= ends then start, next_end = math.max(0, ends - window_ms), ends + window_ms end
    if meter.window == window and meter.ends < ends and meter.ends >= start then start, latest[4] = meter.ends, ends end
    meter.window, meter.start, meter.ends, meter.next_end = window, start, ends, next_end
    meter.included, meter.spent, meter.over = 0, 0, 0
  end
  meter.runs = sub(record, 48)

  return function(expiry)
    if latest[1] > 0 then enter(latest[1], latest[3], pack(RECORD, unpack(latest)) .. runs) end
    enter(window, ends, '')
    local oldest = pack('>I6I6', window, math.max(0, now - KEPT_MS))
    local old = call('ZRANGE', book, '[' .. pack('>I6', window), '(' .. oldest, 'BYLEX', 'LIMIT', '0', '4')
    if old[1] then call('ZREM', book, unpack(old)) end
    if call(EXPIRE, book, expiry, 'NX') == 0 then call(EXPIRE, book, expiry, 'GT') end
  end
end

-- Reads a meter in the period that the argument asks for, and writes nothing.
local function open_meter(place, rate, window_ms, calendar)
  local overage, day, window, ended = unpack_value('<dddd', argument, calendar + 32)
  local counter, value = values[KEYS[place]] or values[place], values[KEYS[place + 1]] or values[place + 1]
  local counter_end, count = 0, 0
  if counter and #counter == 13 then counter_end, count = unpack_value('>I6I7', counter) end
  if not value or #value < 47 then value = string.rep('\0', 47) end
  local own_window, start, ends, next_end, included, spent, over, lots_size = unpack_value(RECORD, value)
  local meter = {
    place = place, rate = rate, overage = overage, day = day, counter = counter, had_lots = lots_size > 0,
    window = own_window, start = start, ends = ends, next_end = next_end, included = included, spent = spent,
    over = over, runs = sub(value, 48 + lots_size), lots = '', credit = 0,
  }
  for at = math.min(35 + lots_size, #value - 12), 48, -13 do
    local expires, amount = unpack_value(LOT, value, at)
    if expires > now then meter.lots, meter.credit = sub(value, at, at + 12) .. meter.lots, meter.credit + amount end
  end

  if ended > 0 and ended <= now then
    meter.enter = turn_to(meter, window, ended, window_ms, calendar)
  elseif own_window ~= window or now >= ends then
    meter.enter = turn_to(meter, window, now < counter_end and counter_end, window_ms, calendar)
  end
  -- What was counted while the limit was not metered, or by an instance that does not meter it yet.
  if now < counter_end and counter_end == meter.ends and count > meter.included then
    add_run(meter, RATE, count - meter.included)
    meter.included = count
  end
  return meter
end

-- The plain counter is kept in step, so that the limit also holds for instances that do not meter it.
local function save_meter(meter)
  local counter_key, key, ends, lots = KEYS[meter.place], KEYS[meter.place + 1], meter.ends, meter.lots
  local value = pack(RECORD, meter.window, meter.start, ends, meter.next_end, meter.included, meter.spent, meter.over, #lots)
    .. lots .. meter.runs
  local expiry = (meter.enter or meter.had_lots) and format('%d', origin + math.max(0, ends - now) + KEPT_MS)
  if meter.enter then meter.enter(expiry) end
  -- With credit it has no expiry, which keeps it from the `volatile` policies of eviction.
  if lots ~= '' then
    call('SET', key, value)
  elseif expiry then
    call('SET', key, value, SET_EXPIRY, expiry)
  else
    call('SET', key, value, 'KEEPTTL')
  end
  local counter = pack('>I6I7', ends, meter.included)
  values[key] = value
  if ends > now and counter ~= meter.counter then
    values[counter_key] = counter
    if meter.counter and not meter.enter then
      call('SET', counter_key, counter, 'XX', 'KEEPTTL')
    else
      call('SET', counter_key, counter, SET_EXPIRY, format('%d', origin + ends - now))
    end
  end
end

local function spend(meter, cost)
  local part = meter.rate - meter.included
  if part > cost then part = cost end
  if part > 0 then
    add_run(meter, RATE, part)
    cost, meter.included = cost - part, meter.included + part
  end
  while cost > 0 and meter.lots ~= '' do
    local expires, amount = unpack_value(LOT, meter.lots)
    part = math.min(cost, amount)
    add_run(meter, expires, part)
    meter.lots = (part < amount and pack(LOT, expires, amount - part) or '') .. sub(meter.lots, 14)
    cost, meter.spent, meter.credit = cost - part, meter.spent + part, meter.credit - part
  end
  if cost > 0 and meter.over < MAX_USED then
    part = math.min(cost, MAX_USED - meter.over)
    add_run(meter, OVERAGE, part)
    meter.over = meter.over + part
  end
end

--- pass
cursor = cursor + unpack_value('<d', argument, cursor)
reply[replied + 1], reply[replied + 2], replied = '', '', replied + 2

--- read
local meter, state, used = open_meter(place, capacity, window, calendar)
do
  local rate_left, overage_left = meter.rate - meter.included, meter.overage - meter.over
  local room = (rate_left > 0 and rate_left or 0) + meter.credit + (overage_left > 0 and overage_left or 0)
  capacity = meter.rate + meter.credit + meter.overage
  used = capacity - room
  if room == 0 and (capacity == 0 or rate_left < 0 or overage_left < 0) then used = used + 1 end
  state = pack('<dddddd', meter.start, meter.ends, meter.included, meter.spent, meter.over, meter.credit)
end

--- charge
spend(meter, added)
save_meter(meter)
reset = meter.ends - now
