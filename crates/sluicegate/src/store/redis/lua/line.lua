-- The requests that wait for a counter, in a sorted set. See ../../turn.rs.
--
-- A place is scored by its order. Its member is its instance in 8 bytes, its order in 8 and its cost in 5. Each instance
-- that has places is a member too, scored by the end of its lease, negated so that leases sort before every place.

--- helpers
local function open_line(key, cost)
  local LEAVE, JOIN, STAND, STAND_FIRST = 1, 2, 3, 4
  local stance, lease, order, instance
  stance, lease, order, instance, cursor = unpack_value('<dddc8', argument, cursor)
  local before = order < 0 and '+inf' or format('(%d', order)

  local function remove_places(of, below)
    for _, member in ipairs(call('ZRANGE', key, '0', below, 'BYSCORE')) do
      if member:sub(1, 8) == of then call('ZREM', key, member) end
    end
  end

  local function read_front()
    return call('ZRANGE', key, '0', before, 'BYSCORE', 'LIMIT', '0', MOST_READ)
  end

  local front = read_front()
  for _, lapsed in ipairs(front[1] and call('ZRANGE', key, format('%d', -now), '(0', 'BYSCORE') or {}) do
    remove_places(lapsed, '+inf')
    call('ZREM', key, lapsed)
    front = read_front()
  end
  for _, member in ipairs(stance == STAND_FIRST and front or {}) do
    if member:sub(1, 8) == instance then
      remove_places(instance, before)
      front = read_front()
      break
    end
  end

  local count, sum, costs = #front == MOST_READ and call('ZCOUNT', key, '0', before) or #front, 0, {}
  for n, member in ipairs(front) do
    local one = #member == 21 and unpack_value('>I5', member, 17) or 1
    sum, costs[n] = sum + one, pack('<d', one)
  end
  local ahead = count > 0 and math.min(MAX_USED, sum + (count - #front) * math.floor(sum / #front)) or 0

  -- What is ahead, and a function that keeps the place or gives it up, and replies.
  return ahead, function(must_wait, is_made)
    local member = stance > 0 and instance .. pack('>I8I5', order, cost)
    if stance == LEAVE or stance >= STAND and is_made then
      call('ZREM', key, member)
    elseif stance >= STAND or stance == JOIN and must_wait then
      local expiry = format('%d', origin + lease)
      call('ZADD', key, 'LT', format('%d', -now - lease), instance, format('%d', order), member)
      if call(EXPIRE, key, expiry, 'NX') == 0 then call(EXPIRE, key, expiry, 'GT') end
    end
    return pack('<dd', count, #front) .. table.concat(costs)
  end
end
