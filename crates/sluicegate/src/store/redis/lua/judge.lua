
-- What each op does to a list of charges: the twin of store/memory/judge.rs.
local function make_judge()
  local CHARGE, PEEK, SETTLE, RENEW, RESET, RETRY_SLOT_MS = 1, 2, 3, 4, 5, 1000

  local function counter_of(charge)
    return counters[charge.index] or load_counter(charge.index, charge.terms)
  end

  local function add(charge, cost)
    local algorithm, counter = charge.terms.algorithm, counter_of(charge)
    local used, reset = algorithm.charge(counter, charge.terms, cost, ANY)
    counter.changed, counter.keep_ms = algorithm, reset
    return used, reset
  end

  local function look(charge)
    local terms = charge.terms
    local algorithm, room, used, reset, wait = terms.algorithm, terms.room, 0, 0, 0
    if algorithm then
      local counter = counter_of(charge)
      used, reset = algorithm.usage(counter, terms)
      if room >= 0 and used > room then wait = algorithm.wait(counter, terms, room) end
    else
      used, reset = holds.usage(charge.holds)
      if used > room then wait = math.min(RETRY_SLOT_MS, reset) end
    end
    if terms.ban > 0 then
      local ban_left = holds.ban_left(charge.holds)
      charge.banned, wait = ban_left > 0, math.max(wait, ban_left)
    end
    charge.used, charge.reset, charge.wait = used, reset, room < 0 and -1 or wait
  end

  local function admit(charge)
    local terms = charge.terms
    if not terms.algorithm then
      if charge.name then charge.used, charge.reset = charge.used + 1, math.max(charge.reset, terms.lease) end
    elseif terms.cost > 0 then
      charge.used, charge.reset = add(charge, terms.cost)
    end
    if charge.name then holds.put(charge, now + charge.reset) end
  end

  local function turn_away(charge)
    local terms = charge.terms
    if terms.ban == 0 or charge.banned or terms.room < 0 or not terms.algorithm then return end
    if charge.used <= terms.room + holds.reserved(charge.holds) then return end
    holds.ban(charge.holds, terms.ban)
    charge.banned, charge.wait = true, math.max(charge.wait, terms.ban)
  end

  local function decide(op, charges)
    local admitted = true
    for i = 1, #charges do
      local charge = charges[i]
      look(charge)
      admitted = admitted and (charge.wait == 0 or charge.terms.shadow)
    end
    for i = 1, #charges do
      local charge = charges[i]
      if op == CHARGE and charge.wait ~= 0 then
        turn_away(charge)
      elseif op == CHARGE and admitted then
        admit(charge)
      end
      verdicts[verdict_end + 1] = charge.wait
      verdicts[verdict_end + 2] = charge.banned and -1 - charge.used or charge.used
      verdicts[verdict_end + 3] = charge.reset
      verdict_end = verdict_end + 3
    end
  end

  local function settle(charge)
    if charge.name and not holds.take(charge) then return false end
    local algorithm, extra = charge.terms.algorithm, charge.settled_cost - charge.terms.cost
    if algorithm and extra > 0 then
      add(charge, extra)
    elseif algorithm and extra < 0 and charge.until_ms > now then
      local counter = counter_of(charge)
      counter.changed = algorithm
      if algorithm.refund(counter, charge.terms, -extra, charge.until_ms) then counters[charge.index] = nil end
    end
    return true
  end

  local function amend(op, charge)
    if op == SETTLE then
      return settle(charge)
    elseif op == RENEW then
      if not (charge.name and holds.take(charge)) then return false end
      holds.put(charge, charge.until_ms)
    elseif op == RESET then
      call('DEL', KEYS[charge.index], charge.holds)
      counters[charge.index], values[charge.index] = nil, nil
    else
      holds.unban(charge.holds)
    end
    return true
  end

  -- Each charge comes as a list: its counter's place in KEYS, its terms' number, and if they matter its holds'
  -- place in KEYS, its hold's name or false, when it stops counting, and its settled cost.
  return function(op, charges)
    for i = 1, #charges do
      local fields = charges[i]
      if fields[3] and not holds then holds = make_holds() end
      charges[i] = {
        index = fields[1], terms = all_terms[fields[2]], wait = 0, used = 0, reset = 0, holds = KEYS[fields[3] or 0],
        name = fields[4] or nil, until_ms = fields[5], settled_cost = fields[6],
      }
    end
    if op == CHARGE or op == PEEK then return decide(op, charges) end
    for _, charge in ipairs(charges) do
      verdict_end = verdict_end + 1
      verdicts[verdict_end] = amend(op, charge) and 1 or 0
    end
  end
end
