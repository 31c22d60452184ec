-- The requests that wait for a counter, in a sorted set. See ../../turn.rs.
--
-- A place is scored by its order. Its member is its instance in 8 bytes, its order in 8 and its cost in 5. Each instance
-- that has places is a member too, scored by the end of its lease, negated so that leases sort before every place.

--- helpers
local function open_line(key, cost)
  local LEAVE, JOIN, STAND, STAND_FIRST = 1, 2, 3, 4
  local stance, lease, order, instance
  stance, lease, order, instance, cursor = unpack_value('<dddc8', argument, cursor)
  local score = order < 0 and '+inf' or format('%d', order)
  local member = order >= 0 and instance .. pack('>I8I5', order, cost)

  local function remove_places(of, below)
    for _, place in ipairs(call('ZRANGE', key, '0', below, 'BYSCORE')) do
      if place:sub(1, 8) == of then call('ZREM', key, place) end
    end
  end

  -- How many are ahead, and the first few. Two instances can give the same order, and then the set's own order decides.
  local function read_ahead()
    local count = call('ZCOUNT', key, '0', score)
    local tied = count > 0 and member and call('ZRANGE', key, score, score, 'BYSCORE') or {}
    for n, place in ipairs(tied) do
      if place == member then count = count - (#tied - n + 1) end
    end
    if count == 0 then return 0, {} end
    return count, call('ZRANGE', key, '0', score, 'BYSCORE', 'LIMIT', '0', format('%d', math.min(count, MOST_READ)))
  end

  local count, front = read_ahead()
  for _, lapsed in ipairs(count > 0 and call('ZRANGE', key, format('%d', -now), '(0', 'BYSCORE') or {}) do
    remove_places(lapsed, '+inf')
    call('ZREM', key, lapsed)
    count, front = read_ahead()
  end
  for _, place in ipairs(stance == STAND_FIRST and front or {}) do
    if place:sub(1, 8) == instance then
      remove_places(instance, '(' .. score)
      count, front = read_ahead()
      break
    end
  end

  local sum, costs = 0, {}
  for n, place in ipairs(front) do
    local one = #place == 21 and unpack_value('>I5', place, 17) or 1
    sum, costs[n] = sum + one, pack('<d', one)
  end
  local ahead = count > 0 and math.min(MAX_USED, sum + (count - #front) * math.floor(sum / #front)) or 0

  -- What is ahead, and a function that keeps the place or gives it up, and replies.
  return ahead, function(must_wait, is_made)
    if stance == LEAVE or stance >= STAND and is_made then
      call('ZREM', key, member)
    elseif stance >= STAND or stance == JOIN and must_wait then
      local expiry = format('%d', origin + lease)
      call('ZADD', key, 'LT', format('%d', -now - lease), instance, score, member)
      if call(EXPIRE, key, expiry, 'NX') == 0 then call(EXPIRE, key, expiry, 'GT') end
    end
    return pack('<dd', count, #front) .. table.concat(costs)
  end
end
