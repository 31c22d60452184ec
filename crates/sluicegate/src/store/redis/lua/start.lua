#!lua
-- How every script starts. The files of this folder are put together by ../script/source.rs, which says how.
-- The first line makes Redis refuse the whole script at maxmemory, rather than stop it half way.
--
-- ARGV[1]  Doubles: the deadline or 0, the caller's time or -1, and then what batch.lua or general.lua reads.
-- Returns  The time as a double and then, unless the deadline has passed, each counter's state before the call.
--          Rust works out the verdicts from those, so a script does no more than decide what to write.

local KEYS, call, pack, unpack_value, format = KEYS, redis.call, struct.pack, struct.unpack, string.format
local argument = ARGV[1]
local deadline, now, cursor = unpack_value('<dd', argument)

-- A key that is needed for `ms` more gets the expiry `origin + ms`. Callers' clocks may differ, so they get a minute more.
local on_redis_clock, SET_EXPIRY, EXPIRE, origin = now < 0, 'PX', 'PEXPIRE', 60000
if on_redis_clock then
  local time = call('TIME')
  local micros = time[2] + 0
  now = time[1] * 1000 + (micros - micros % 1000) / 1000
  SET_EXPIRY, EXPIRE, origin = 'PXAT', 'PEXPIREAT', now
end
if deadline > 0 and now > deadline then return pack('<d', now) end

-- Numbers go to commands through format('%d'). Left to Redis, some versions would write an exponent.
local MAX_USED = 2 ^ 50
local reply, replied = { pack('<d', now), false, false, false }, 1
--> helpers
--> work
return table.concat(reply, '', 1, replied)
