
-- A counter's open tickets and its ban, in a sorted set scored by when each is over. A hold's member is its name in
-- 16 bytes, when its charge stops counting in 6, and its cost in 5. The ban's member is `ban`.
local function make_holds()
  local holds, after_now = {}, '(' .. text(now)

  local function add(key, member, ms)
    call('ZADD', key, text(now + ms), member)
    call('ZREMRANGEBYSCORE', key, '-inf', text(now))
    if call(EXPIRE, key, text(origin + ms), 'NX') == 0 then call(EXPIRE, key, text(origin + ms), 'GT') end
  end

  local function ms_left(score)
    return score and math.max(0, score - now) or 0
  end

  function holds.put(charge, until_ms)
    add(charge.holds, charge.name .. pack('>I6I5', until_ms, charge.terms.cost), charge.terms.lease)
  end

  -- Removes a charge's hold, and says whether it was still open.
  function holds.take(charge)
    local member = charge.name .. pack('>I6I5', charge.until_ms, charge.terms.cost)
    local score = call('ZSCORE', charge.holds, member)
    if score then call('ZREM', charge.holds, member) end
    return ms_left(score) > 0
  end

  -- The usage of a concurrency limit.
  function holds.usage(key)
    local count = call('ZCOUNT', key, after_now, '+inf')
    return count, count > 0 and ms_left(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2]) or 0
  end

  -- The cost that settling could still give back. It is asked only when there is no ban.
  function holds.reserved(key)
    local sum = 0
    for _, member in ipairs(call('ZRANGE', key, after_now, '+inf', 'BYSCORE')) do
      if #member == 27 then sum = sum + unpack_value('>I5', member, 23) end
    end
    return sum
  end

  function holds.ban(key, ms) add(key, 'ban', ms) end
  function holds.unban(key) call('ZREM', key, 'ban') end
  function holds.ban_left(key) return ms_left(call('ZSCORE', key, 'ban')) end

  return holds
end
