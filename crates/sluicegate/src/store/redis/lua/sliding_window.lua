
-- The value is the time of the last charge in 6 bytes, then that window's count and the previous window's in 7 each.
local function sliding_window()
  local FORMAT, SIZE, algorithm = '>I6I7I7', 20, {}

  -- The time, the end of its window and the two counts, as seen from now or from the last charge if that is later.
  local function advanced(counter, window)
    local at = counter.at
    local ends = at - at % window + window
    if now < ends then return now > at and now or at, ends, counter.current, counter.previous end
    if now < ends + window then return now, ends + window, 0, counter.current end
    return now, now - now % window + window, 0, 0
  end

  local function usage(window, at, ends, current, previous)
    if previous == 0 then return current, current > 0 and ends + window - now or 0 end
    local share, remainder = multiply_divide(previous, ends - at, window)
    return current + share + (remainder > 0 and 1 or 0), (current > 0 and ends + window or ends) - now
  end

  function algorithm.load(key, value)
    local at, current, previous = 0, 0, 0
    if value and #value == SIZE then at, current, previous = unpack_value(FORMAT, value) end
    return { key = key, at = at, current = current, previous = previous, changed = false, keep_ms = false }
  end

  function algorithm.usage(counter, terms)
    return usage(terms.window, advanced(counter, terms.window))
  end

  function algorithm.wait(counter, terms, room)
    local window = terms.window
    local _, ends, current, previous = advanced(counter, window)
    if room >= current then return ends - multiply_divide(room - current, window, previous) - now end
    return ends + window - multiply_divide(room, window, current) - now
  end

  function algorithm.charge(counter, terms, cost, room)
    local at, ends, current, previous = advanced(counter, terms.window)
    current = current + cost
    if current > MAX_USED then current = MAX_USED end
    local used, reset = usage(terms.window, at, ends, current, previous)
    if used - cost > room then return end
    counter.at, counter.current, counter.previous = at, current, previous
    return used, reset
  end

  function algorithm.refund(counter, terms, amount, until_ms)
    local ends = counter.at - counter.at % terms.window + terms.window
    if until_ms == ends + terms.window then
      counter.current = math.max(0, counter.current - amount)
    elseif until_ms == ends then
      counter.previous = math.max(0, counter.previous - amount)
    end
  end

  function algorithm.save(counter)
    save_string(counter, pack(FORMAT, counter.at, counter.current, counter.previous))
  end

  return algorithm
end
