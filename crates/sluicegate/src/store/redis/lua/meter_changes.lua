-- Amendments to a meter: the twin of store/memory/judge/metering.rs. It is a part of general.lua's `amend`, and replies
-- with what was done and the balance.

--- amend_meter
local DONE, GRANTED, REPEATED, OTHER_AMOUNT, EXPIRED, TOO_MUCH = '\1', '\2', '\3', '\4', '\5', '\6'
local key, added, outcome, is_changed = KEYS[place], cost - charged, DONE, cost ~= charged
--> read
if own_rate > rate then rate = own_rate end

local function add_lot(expires, amount)
  if expires <= now then return end
  local before, after = 0, #lots + 1
  credit = credit + amount
  for at = #lots - 12, 1, -13 do
    local own_expiry, own_amount = unpack_value(LOT, lots, at)
    if own_expiry < expires then
      before = at + 12
      break
    end
    if own_expiry == expires then amount = amount + own_amount else after = at end
  end
  lots = sub(lots, 1, before) .. pack(LOT, expires, amount) .. sub(lots, after)
end

if kind == GRANT then
  -- In place of the holds it has the hash of the client's grants.
  local MAX_EXPIRIES, id = 64, format('%08x%08x%08x%08x', unpack_value('>I4I4I4I4', name))
  local granted = call('HGET', holds, id)
  if granted then
    outcome = tonumber(granted) == cost and REPEATED or OTHER_AMOUNT
  elseif until_ms <= now then
    outcome = EXPIRED
  else
    add_lot(until_ms, cost)
    outcome = (credit > MAX_USED or #lots > 13 * MAX_EXPIRIES) and TOO_MUCH or GRANTED
  end
  is_changed = outcome == GRANTED
  if is_changed then call('HSET', holds, id, format('%d', cost)) end
elseif kind == RESET then
  call('ZREM', holds, 'ban')
  is_changed, included, spent, over = included + spent + over > 0, 0, 0, 0
elseif added > 0 then
  --> spend
else
  local function find(of_day, of_source)
    for at = 1, #runs - 15, 16 do
      local own_day, source = unpack_value(RUN, runs, at)
      if own_day == of_day and source == (of_source or source) then return at end
    end
  end
  local function adjust(at, by)
    local own_day, source, amount = unpack_value(RUN, runs, at)
    local run = amount + by > 0 and pack(RUN, own_day, source, amount + by) or ''
    runs = sub(runs, 1, at - 1) .. run .. sub(runs, at + 16)
  end

  local left = -added
  while left > 0 and #runs >= 16 do
    local at, last_day, last_source, last_amount = find(day) or 1, unpack_value(RUN, runs)
    local _, source, amount = unpack_value(RUN, runs, at)
    local part = math.min(left, amount, source ~= last_source and last_amount or left)
    if source ~= last_source then
      -- Another day's usage stays on that day, and is now paid for by the source that this day has freed.
      local heir = find(last_day, source) and '' or pack(RUN, last_day, source, 0)
      runs = sub(runs, 1, at + 15) .. heir .. sub(runs, at + 16)
      adjust(find(last_day, source), part)
    end
    adjust(at, -part)
    if source ~= last_source then adjust(1, -part) end

    left = left - part
    if last_source == RATE then
      included = math.max(0, included - part)
    elseif last_source == OVERAGE then
      over = math.max(0, over - part)
    else
      spent = math.max(0, spent - part)
      add_lot(last_source, part)
    end
  end
end
if is_changed then
  --> save
end
--> balance
return outcome .. state
