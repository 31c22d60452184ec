-- The value is the time of the last charge in 6 bytes, its amount in 5, and what was then missing: whole tokens in 7,
-- and parts of a token in 5. A token has as many parts as the window has milliseconds.

--- read
local size = 23
--> get
local at, last_amount, tokens, parts = unpack_value('>I6I5I7I5', state)
if now > at then
  if tokens + parts > 0 then
    local refilled, refilled_parts = multiply_divide(now - at, amount > last_amount and amount or last_amount, window)
    tokens, parts = tokens - refilled, parts - refilled_parts
    if parts < 0 then tokens, parts = tokens - 1, parts + window end
    if tokens < 0 then tokens, parts = 0, 0 end
  end
  at = now
end
local used = parts > 0 and tokens + 1 or tokens

--- charge
tokens = tokens + added
if tokens >= capacity then
  -- Debt stops at what ten years of refilling could pay off.
  local most_debt = math.min(MAX_USED, amount * math.ceil(3653 * 86400000 / window))
  if tokens >= most_debt then tokens, parts = most_debt, 0 end
end
local ms, remainder = multiply_divide(tokens, window, amount)
remainder = remainder + parts + amount - 1
reset = at - now + ms + (remainder - remainder % amount) / amount
local value, keep_ms = pack('>I6I5I7I5', at, amount, tokens, parts), reset
--> put

--- refund
local unrefilled, unrefilled_parts = multiply_divide(math.max(0, until_ms - at), amount, window)
if unrefilled >= refunded then unrefilled, unrefilled_parts = refunded, 0 end
tokens, parts = tokens - unrefilled, parts - unrefilled_parts
if parts < 0 then tokens, parts = tokens - 1, parts + window end
if tokens < 0 then tokens, parts = 0, 0 end
if last_amount > 0 then
  local value, keep_ms = pack('>I6I5I7I5', at, last_amount, tokens, parts), false
  --> put
end
