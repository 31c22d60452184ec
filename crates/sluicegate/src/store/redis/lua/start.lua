#!lua
-- Applies a batch of jobs in order. The files of this folder are joined into one script: see ../script.rs.
-- The first line makes Redis refuse the whole script at maxmemory, rather than stop it half way.
--
-- KEYS     The counters that are strings, then the sorted sets.
-- ARGV[1]  MessagePack: the deadline or 0, the caller's time or -1, how many KEYS are strings, the terms, the jobs.
-- Returns  MessagePack: the time and then, unless the deadline has passed, the verdicts as one list of numbers.

local KEYS, call, pack, unpack_value = KEYS, redis.call, struct.pack, struct.unpack
local deadline, now, string_count, all_terms, jobs = cmsgpack.unpack(ARGV[1])

local on_redis_clock = now < 0
if on_redis_clock then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end
if deadline > 0 and now > deadline then
  return cmsgpack.pack(now)
end

local MAX_USED = 2 ^ 50

-- Whole numbers as command arguments. Left to Redis, some versions would write an exponent.
local texts = {}
local function text(number)
  local digits = texts[number]
  if not digits then
    digits = string.format('%d', number)
    texts[number] = digits
  end
  return digits
end

-- A key that is needed for `ms` more gets the expiry `origin + ms`. Callers' clocks may differ, so they get a minute more.
local SET_EXPIRY, EXPIRE, origin = 'PXAT', 'PEXPIREAT', now
if not on_redis_clock then
  SET_EXPIRY, EXPIRE, origin = 'PX', 'PEXPIRE', 60000
end

-- A counter that only had a refund has no `keep_ms`, and keeps its expiry.
local function save_string(counter, value)
  if counter.keep_ms then
    call('SET', counter.key, value, SET_EXPIRY, text(origin + counter.keep_ms))
  else
    call('SET', counter.key, value, 'XX', 'KEEPTTL')
  end
end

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

-- Each algorithm is built only when a batch needs it. It has `load`, `save` and the functions of `Count` in
-- algorithm.rs. Its `charge` is `charge_if_fits` there, and a `room` of ANY charges even past the capacity.
local ANY = math.huge

