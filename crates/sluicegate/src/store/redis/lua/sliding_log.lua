
-- A sorted set scored by time. A member is its time in 6 bytes, its cost, and the set's total when it was written:
-- one byte each if the total is under 256, or else 7. Only the newest member's total is kept true, so a decision reads
-- that member and those that have left the window, and no others.
local function sliding_log()
  local SHORT, LONG, MAX_ENTRIES, algorithm = '>I6BB', '>I6I7I7', 1000, {}

  -- A member that is not ours counts as long gone. An error would fail the whole batch.
  local function decode(member)
    if #member == 8 then return unpack_value(SHORT, member) end
    if #member == 20 then return unpack_value(LONG, member) end
    return 0, 0, 0
  end

  local function encode(at, cost, total)
    return pack(total < 256 and SHORT or LONG, at, cost, total)
  end

  -- The nth oldest member, unless it is the newest. Callers count up from 1, and each read is longer than the last.
  local function older(log, n)
    local members = log.members
    if not members then
      members = call('ZRANGE', log.key, '0', '0')
      log.members = members
    elseif n > #members then
      for _, member in ipairs(call('ZRANGE', log.key, text(n - 1), text(4 * n))) do members[#members + 1] = member end
    end
    if members[n] ~= log.newest then return members[n] end
  end

  -- `recent` has times and costs in turn: the newest member's if it still counts, then this batch's entries.
  function algorithm.load(key, _, terms)
    local gone, newest = now - terms.window, call('ZRANGE', key, '-1', '-1')[1]
    local log = { key = key, newest = newest, gone = gone, expired = 0, used = 0, changed = false, keep_ms = false }
    if not newest then
      log.recent = {}
      return log
    end
    local newest_at, newest_cost, used = decode(newest)
    if newest_at <= gone then
      log.recent, log.expired, log.newest = {}, 1, nil
      return log
    end
    while used > newest_cost do
      local at, cost = decode(older(log, log.expired + 1) or newest)
      if at > gone then break end
      used, log.expired = used - cost, log.expired + 1
    end
    log.recent, log.used = { newest_at, newest_cost }, used
    return log
  end

  function algorithm.usage(log, terms)
    local at = log.recent[#log.recent - 1]
    return log.used, at and at + terms.window - now or 0
  end

  function algorithm.wait(log, terms, room)
    local left, recent, n = log.used, log.recent, log.expired + 1
    while log.members and older(log, n) do
      local at, cost = decode(log.members[n])
      left, n = left - cost, n + 1
      if left <= room then return at + terms.window - now end
    end
    for i = 1, #recent, 2 do
      left = left - recent[i + 1]
      if left <= room then return recent[i] + terms.window - now end
    end
    return 0
  end

  function algorithm.charge(log, terms, cost, room)
    local recent, used, at = log.recent, log.used, now
    if used > room then return end
    if terms.amount > MAX_ENTRIES or used > MAX_ENTRIES then
      at = now + -now % math.ceil(terms.window / MAX_ENTRIES)
    end
    if cost > MAX_USED - used then cost = MAX_USED - used end
    local last = #recent
    if last > 0 and (recent[last - 1] >= at or cost == 0) then
      at, recent[last] = recent[last - 1], recent[last] + cost
    else
      recent[last + 1], recent[last + 2] = at, cost
    end
    log.used = used + cost
    return used + cost, at + terms.window - now
  end

  -- Adding before removing keeps the key, and so its expiry.
  local function replace(key, old, at, cost, total)
    local new = cost > 0 and encode(at, cost, total)
    if new == old then return end
    if new then call('ZADD', key, text(at), new) end
    if old then call('ZREM', key, old) end
  end

  function algorithm.save(log)
    local key, recent, first = log.key, log.recent, 1
    if not log.keep_ms then return end
    if log.newest then
      local _, stored_cost = decode(log.newest)
      if #recent == 2 or recent[2] ~= stored_cost then replace(key, log.newest, recent[1], recent[2], log.used) end
      first = 3
    end
    for i = first, #recent, 2 do replace(key, nil, recent[i], recent[i + 1], log.used) end
    if log.expired > 0 then call('ZREMRANGEBYSCORE', key, '-inf', text(log.gone)) end
    if first < #recent or not on_redis_clock then call(EXPIRE, key, text(origin + log.keep_ms)) end
  end

  -- A refund may reach any member, so it works on Redis directly. Returning true has the log read again.
  function algorithm.refund(log, terms, amount, until_ms)
    algorithm.save(log)
    local key, score = log.key, text(until_ms - terms.window)
    local member = call('ZRANGE', key, score, score, 'BYSCORE')[1]
    if not member then return true end
    local at, cost = decode(member)
    local _, _, total = decode(call('ZRANGE', key, '-1', '-1')[1])
    amount = math.min(amount, cost)
    replace(key, member, at, cost - amount, total - amount)
    local newest = call('ZRANGE', key, '-1', '-1')[1]
    if newest then
      at, cost = decode(newest)
      replace(key, newest, at, cost, total - amount)
    end
    return true
  end

  return algorithm
end
