-- Has a meter stand in another period than its latest: one from the book, or a new one. It is a part of meter.lua's
-- `read` that runs about once a period, and it sets `enter_in_book` for `save` to call.

--- turn
local book = KEYS[place + 2]
local client = sub(argument, calendar + 64, calendar + 23 + unpack_value('<d', argument, calendar + 24))

local function period_at(time)
  local first, finish, next_finish = unpack_value('<ddd', argument, calendar)
  if time < finish then return first, finish, next_finish end
  if time < next_finish then return finish, next_finish, next_finish + window end
  first = time - time % window
  return first, first + window, first + 2 * window
end

local function find(of_span, of_end)
  local name = pack('>I6I6', of_span, of_end) .. sub(client, 1, 16)
  return call('ZRANGE', book, '[' .. name, '(' .. name .. '\255', 'BYLEX')[1]
end

local function enter(of_span, of_end, record)
  local before = find(of_span, of_end)
  if before then call('ZREM', book, before) end
  call('ZADD', book, '0', pack('>I6I6', of_span, of_end) .. client .. record)
end

local wanted = ended > 0 and ended or now < counter_end and counter_end or select(2, period_at(now))
if own_span ~= span or ends ~= wanted then
  local latest, latest_runs = { own_span, start, ends, next_end, own_rate, included, spent, over, 0 }, runs
  local entry = find(span, wanted)
  local record = entry and #entry > 30 and sub(entry, 31 + unpack_value('>I2', entry, 29)) or ''
  if #record >= 54 then
    start, ends, next_end, own_rate, included, spent, over = unpack_value('>I6I6I6I7I7I7I7', record, 7)
  else
    local first, finish, next_finish = period_at(math.min(now, wanted - 1))
    if finish ~= wanted then first, next_finish = math.max(0, wanted - window), wanted + window end
    -- After a change of billing day, the new period starts where the latest ended.
    if own_span == span and first <= ends and ends < wanted then first, latest[4] = ends, wanted end
    start, ends, next_end, own_rate, included, spent, over = first, wanted, next_finish, 0, 0, 0, 0
  end
  runs = sub(record, 55)

  enter_in_book = function()
    if own_span > 0 then enter(own_span, latest[3], pack(RECORD, unpack(latest)) .. latest_runs) end
    enter(span, wanted, '')
    -- The book had this period as the latest, so its meter was evicted. An entry that no meter has tells reports so.
    if entry and record == '' then
      call('ZADD', book, '0', sub(entry, 1, 12) .. string.reverse(sub(entry, 13, 28)) .. sub(entry, 29))
    end
    local oldest = pack('>I6I6', span, math.max(0, now - KEPT_MS))
    local old = call('ZRANGE', book, '[' .. pack('>I6', span), '(' .. oldest, 'BYLEX', 'LIMIT', '0', '4')
    if old[1] then call('ZREM', book, unpack(old)) end
  end
end
