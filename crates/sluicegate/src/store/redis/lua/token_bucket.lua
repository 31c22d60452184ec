
-- The value is the time of the last charge in 6 bytes, its amount in 5, and what was then missing: whole tokens in 7,
-- and parts of a token in 5. A token has as many parts as the window has milliseconds.
local function token_bucket()
  local FORMAT, SIZE, MAX_REFILL_MS, algorithm = '>I6I5I7I5', 23, 3653 * 86400000, {}

  local function subtract(tokens, parts, fewer_tokens, fewer_parts, window)
    tokens, parts = tokens - fewer_tokens, parts - fewer_parts
    if parts < 0 then tokens, parts = tokens - 1, parts + window end
    if tokens < 0 then return 0, 0 end
    return tokens, parts
  end

  -- The tokens and parts missing now, and the parts refilled in a millisecond.
  local function missing(counter, terms)
    local speed, tokens, parts = counter.amount, counter.tokens, counter.parts
    if terms.amount > speed then speed = terms.amount end
    if now > counter.at and tokens + parts > 0 then
      local refilled, refilled_parts = multiply_divide(now - counter.at, speed, terms.window)
      tokens, parts = subtract(tokens, parts, refilled, refilled_parts, terms.window)
    end
    return tokens, parts, speed
  end

  local function refill_ms(at, window, tokens, parts, speed)
    local ms, remainder = multiply_divide(tokens, window, speed)
    remainder = remainder + parts + speed - 1
    return ms + (remainder - remainder % speed) / speed + (at > now and at - now or 0)
  end

  function algorithm.load(key, value)
    local at, amount, tokens, parts = 0, 0, 0, 0
    if value and #value == SIZE then at, amount, tokens, parts = unpack_value(FORMAT, value) end
    return { key = key, at = at, amount = amount, tokens = tokens, parts = parts, changed = false, keep_ms = false }
  end

  function algorithm.usage(counter, terms)
    local tokens, parts, speed = missing(counter, terms)
    if tokens + parts == 0 then return 0, 0 end
    return parts > 0 and tokens + 1 or tokens, refill_ms(counter.at, terms.window, tokens, parts, speed)
  end

  function algorithm.wait(counter, terms, room)
    local tokens, parts, speed = missing(counter, terms)
    return refill_ms(counter.at, terms.window, tokens - room, parts, speed)
  end

  function algorithm.charge(counter, terms, cost, room)
    local tokens, parts = missing(counter, terms)
    if tokens > room or tokens == room and parts > 0 then return end
    local at, amount = counter.at, terms.amount
    tokens = tokens + cost
    if tokens >= terms.capacity then
      local most_debt = math.min(MAX_USED, amount * math.ceil(MAX_REFILL_MS / terms.window))
      if tokens >= most_debt then tokens, parts = most_debt, 0 end
    end
    if now > at then at = now end
    counter.at, counter.amount, counter.tokens, counter.parts = at, amount, tokens, parts
    return parts > 0 and tokens + 1 or tokens, refill_ms(at, terms.window, tokens, parts, amount)
  end

  function algorithm.refund(counter, terms, amount, until_ms)
    local at, tokens, parts = math.max(now, counter.at), missing(counter, terms)
    local unrefilled, unrefilled_parts = multiply_divide(math.max(0, until_ms - at), terms.amount, terms.window)
    if unrefilled >= amount then unrefilled, unrefilled_parts = amount, 0 end
    counter.at, counter.tokens, counter.parts = at, subtract(tokens, parts, unrefilled, unrefilled_parts, terms.window)
  end

  function algorithm.save(counter)
    save_string(counter, pack(FORMAT, counter.at, counter.amount, counter.tokens, counter.parts))
  end

  return algorithm
end
