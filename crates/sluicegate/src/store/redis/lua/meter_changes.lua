-- Amendments to a meter: the twin of store/memory/judge/metering.rs. It is a part of general.lua's `amend`, and replies
-- with what was done and the balance.

--- amend_meter
local DONE, GRANTED, REPEATED, OTHER_AMOUNT, TOO_MUCH = '\1', '\2', '\3', '\4', '\5'
local key, added, outcome, is_changed = KEYS[place], cost - charged, DONE, cost ~= charged
--> read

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
  local left = -added
  for _, takes_any_day in ipairs({ false, true }) do
    local at = 1
    while left > 0 and at + 15 <= #runs do
      local own_day, source, before = unpack_value(RUN, runs, at)
      local part = (takes_any_day or own_day == day) and math.min(left, before) or 0
      local rest = part < before and pack(RUN, own_day, source, before - part) or ''
      runs, at, left = sub(runs, 1, at - 1) .. rest .. sub(runs, at + 16), at + #rest, left - part
      if source == RATE then
        included = math.max(0, included - part)
      elseif source == OVERAGE then
        over = math.max(0, over - part)
      elseif part > 0 then
        spent = math.max(0, spent - part)
        add_lot(source, part)
      end
    end
  end
end
if is_changed then
  --> save
end
return outcome .. pack('<dddddd', start, ends, included, spent, over, credit)
