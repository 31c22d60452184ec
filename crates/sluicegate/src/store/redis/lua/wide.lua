-- Arithmetic that the sliding window and the token bucket share.

--- helpers
-- The quotient and remainder of a * b / divisor, for numbers up to 2^51 whose product a double cannot hold.
-- A quotient past 2^53 is only close.
local function multiply_divide(a, b, divisor)
  local product = a * b
  if product < 2 ^ 52 then
    local remainder = product % divisor
    return (product - remainder) / divisor, remainder
  end
  local a_remainder = a % divisor
  local a_quotient = (a - a_remainder) / divisor
  local quotient, remainder, bit = 0, 0, 2 ^ 51
  while bit >= 1 do
    quotient, remainder = quotient * 2, remainder * 2
    if b >= bit then
      b, quotient, remainder = b - bit, quotient + a_quotient, remainder + a_remainder
    end
    while remainder >= divisor do
      quotient, remainder = quotient + 1, remainder - divisor
    end
    bit = bit / 2
  end
  return quotient, remainder
end
