-- Amendments to a meter: the twin of store/memory/judge/metering.rs. Only the general script needs them.

--- helpers
local MAX_EXPIRIES = 64
local DONE, GRANTED, REPEATED, OTHER_AMOUNT, TOO_MUCH = '\1', '\2', '\3', '\4', '\5'

-- Adds credit, and gives how many other expiries the client has.
local function add_lot(meter, expires, amount)
  local lots, before, after = meter.lots, 0, #meter.lots + 1
  if expires <= now then return #lots / 13 end
  meter.credit = meter.credit + amount
  for at = #lots - 12, 1, -13 do
    local own_expiry, own_amount = unpack_value(LOT, lots, at)
    if own_expiry < expires then
      before = at + 12
      break
    end
    if own_expiry == expires then amount = amount + own_amount else after = at end
  end
  meter.lots = sub(lots, 1, before) .. pack(LOT, expires, amount) .. sub(lots, after)
  return #meter.lots / 13 - 1
end

local function refund(meter, amount)
  for _, takes_any_day in ipairs({ false, true }) do
    local runs, at = meter.runs, 1
    while amount > 0 and at + 15 <= #runs do
      local day, source, before = unpack_value(RUN, runs, at)
      local part = (takes_any_day or day == meter.day) and math.min(amount, before) or 0
      if part > 0 then
        local rest = part < before and pack(RUN, day, source, before - part) or ''
        runs, at, amount = sub(runs, 1, at - 1) .. rest .. sub(runs, at + 16), at + #rest, amount - part
        local field = source == RATE and 'included' or source == OVERAGE and 'over' or 'spent'
        meter[field] = math.max(0, meter[field] - part)
        if field == 'spent' then add_lot(meter, source, part) end
      else
        at = at + 16
      end
    end
    meter.runs = runs
  end
end

local function with_balance(outcome, meter)
  return outcome .. pack('<dddddd', meter.start, meter.ends, meter.included, meter.spent, meter.over, meter.credit)
end

-- `grants` is the hash of the amounts that the client has been granted, by id.
local function grant(meter, grants, digest, amount, expires)
  local id = format('%08x%08x%08x%08x', unpack_value('>I4I4I4I4', digest))
  local before = call('HGET', grants, id)
  if before then return with_balance(tonumber(before) == amount and REPEATED or OTHER_AMOUNT, meter) end
  if meter.credit + amount > MAX_USED or add_lot(meter, expires, amount) >= MAX_EXPIRIES then
    return with_balance(TOO_MUCH, meter)
  end
  call('HSET', grants, id, format('%d', amount))
  save_meter(meter)
  return with_balance(GRANTED, meter)
end

local function correct(meter, difference)
  if difference > 0 then spend(meter, difference) else refund(meter, -difference) end
  if difference ~= 0 then save_meter(meter) end
  return with_balance(DONE, meter)
end

local function reset_meter(meter)
  if meter.included + meter.spent + meter.over > 0 then
    meter.included, meter.spent, meter.over = 0, 0, 0
    save_meter(meter)
  end
  return with_balance(DONE, meter)
end
