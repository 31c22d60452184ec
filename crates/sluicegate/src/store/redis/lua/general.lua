-- Everything but the plain charges of batch.lua: tickets, bans, slots, lines, peeks and amendments. It is the twin of
-- store/memory/judge.rs.
--
-- KEYS      The counters and their holds. Each item below gives the places of its own, or 0 for one that it lacks.
-- ARGV[1]   Jobs, to the end: what to do, a number of items, and the items. An item is a counter's algorithm, its two
--           places, the amount, the window, the capacity, a calendar's three boundaries or zeros, and what `decide` or
--           `amend` reads. Amendments to be made only once have the place and the life of their mark before the items.

--- counter
-- Reads a counter. It gives what is used, a function to call once, with what to charge or to refund, and the capacity.
counters[#counters + 1] = function(place, amount, window, capacity, calendar, cost)
  local key = KEYS[place]
  --> read
  return used, function(added, refunded, until_ms, reach)
    if refunded then
      --> refund
      return
    end
    local reset, overflows = 0, added == 0
    --> report
    --> detail
    if added > 0 then
      --> charge
    end
    return state, reset
  end, capacity
end

--- work
local CHARGE, PEEK, AMEND_ONCE = 1, 2, 4
local SETTLE, RENEW, ADD, REFUND, RESET, UNBAN, GRANT = 1, 2, 3, 4, 5, 6, 7
--> meter_number
-- As the end of a refunded charge, it stands for the newest charges.
local NEWEST = 2 ^ 48 - 1
local counters = {}
--> counters

local function read_item()
  local algorithm, place, holds, amount, window, capacity = unpack_value('<dddddd', argument, cursor)
  local calendar = cursor + 48
  cursor = cursor + 72
  if algorithm == METER then cursor = cursor + unpack_value('<d', argument, cursor) end
  return counters[algorithm], KEYS[holds], place, amount, window, capacity, calendar, algorithm == METER
end

-- Says whether a charge fits, and gives a function that makes it or not, and replies.
local function look(mode)
  local open, holds, place, amount, window, capacity, calendar = read_item()
  local cost, shadow, ban, may_ban, lease, line, has_hold, name
  cost, shadow, ban, may_ban, lease, line, has_hold, name, cursor = unpack_value('<dddddddc16', argument, cursor)
  local ahead, take_turn = 0, nil
  if line > 0 then ahead, take_turn = open_line(KEYS[line], cost) end
  local slots, slots_ms, ban_left, used, change = 0, 0, 0, 0, nil
  if open then
    used, change, capacity = open(place, amount, window, capacity, calendar, cost)
  else
    slots, slots_ms = slots_in_use(holds)
    used = slots
  end
  if ban > 0 then ban_left = ms_left(call('ZSCORE', holds, 'ban')) end
  local fits = used + ahead + cost <= capacity and ban_left == 0

  return fits or shadow == 1, function(is_admitted)
    local is_made, state, reset = mode == CHARGE and is_admitted and fits, '', math.max(slots_ms, lease)
    if open then state, reset = change(is_made and cost or 0, nil, nil, take_turn and ahead + cost) end
    if is_made and has_hold == 1 then add_hold(holds, name .. pack('>I6I5', now + reset, cost), lease) end
    local is_over = mode == CHARGE and not fits and open and ban_left == 0 and math.max(cost, 1) <= capacity
    if is_over and may_ban == 1 and used + cost > capacity + reserved(holds) then
      add_hold(holds, 'ban', ban)
      ban_left = ban
    end
    return state .. pack('<ddd', slots, slots_ms, ban_left) .. (take_turn and take_turn(not fits and cost <= capacity, is_made) or '')
  end
end

local function decide(mode, count)
  local is_admitted, conclusions = true, {}
  for n = 1, count do
    local admits, conclude = look(mode)
    is_admitted, conclusions[n] = is_admitted and admits, conclude
  end
  for n = 1, count do reply[replied + n] = conclusions[n](is_admitted) end
end

-- Replies with a byte, which is 0 if nothing was done and otherwise followed by the balance of any meter.
local function amend(is_repeat)
  local open, holds, place, amount, window, capacity, calendar, is_metered = read_item()
  local kind, charged, until_ms, cost, lease, name
  kind, charged, until_ms, cost, lease, name, cursor = unpack_value('<dddddc16', argument, cursor)
  if is_repeat then return '\0' end
  local member = name .. pack('>I6I5', until_ms, charged)
  if (kind == SETTLE or kind == RENEW) and not take_hold(holds, member) then return '\0' end
  if is_metered then
    --> amend_meter
  end
  if kind == ADD and until_ms > 0 and until_ms <= now then return '\1' end
  if kind == RENEW then
    add_hold(holds, member, lease)
  elseif kind == SETTLE or kind == ADD or kind == REFUND then
    if open and (cost > charged or cost < charged and until_ms > now) then
      local _, change = open(place, amount, window, capacity, calendar, cost)
      change(cost - charged, cost < charged and charged - cost, until_ms)
    end
  elseif kind == RESET then
    call('DEL', KEYS[place] or holds, holds)
    values[KEYS[place] or holds] = ''
  elseif kind == UNBAN then
    call('ZREM', holds, 'ban')
  end
  return '\1'
end

while cursor <= #argument do
  local mode, count
  mode, count, cursor = unpack_value('<dd', argument, cursor)
  if mode == CHARGE or mode == PEEK then
    decide(mode, count)
  else
    local is_repeat = false
    if mode == AMEND_ONCE then
      local mark, life
      mark, life, cursor = unpack_value('<dd', argument, cursor)
      is_repeat = not call('SET', KEYS[mark], '', 'NX', 'PX', format('%d', life))
    end
    for n = 1, count do reply[replied + n] = amend(is_repeat) end
  end
  replied = replied + count
end
