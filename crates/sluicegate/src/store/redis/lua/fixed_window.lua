
-- The value is the window's end in 6 bytes, and its count in 7.
local function fixed_window()
  local FORMAT, SIZE, algorithm = '>I6I7', 13, {}

  local function window_end(terms)
    if terms.calendar then
      for _, boundary in ipairs(terms.calendar) do
        if boundary > now then return boundary end
      end
    end
    return now - now % terms.window + terms.window
  end

  function algorithm.load(key, value)
    local ends, count = 0, 0
    if value and #value == SIZE then ends, count = unpack_value(FORMAT, value) end
    return { key = key, ends = ends, count = count, changed = false, keep_ms = false }
  end

  function algorithm.usage(counter)
    if now < counter.ends and counter.count > 0 then return counter.count, counter.ends - now end
    return 0, 0
  end

  function algorithm.wait(counter)
    return counter.ends - now
  end

  function algorithm.charge(counter, terms, cost, room)
    local ends, count = counter.ends, counter.count
    if now >= ends or count == 0 then ends, count = window_end(terms), 0 end
    if count > room then return end
    count = count + cost
    if count > MAX_USED then count = MAX_USED end
    counter.ends, counter.count = ends, count
    return count, ends - now
  end

  function algorithm.refund(counter, _, amount, until_ms)
    if until_ms == counter.ends then counter.count = math.max(0, counter.count - amount) end
  end

  function algorithm.save(counter)
    save_string(counter, pack(FORMAT, counter.ends, counter.count))
  end

  return algorithm
end
