#!lua
-- Marks one instance as live, and counts those that are. It also gives the time, and the limits that any of them waits for.
--
-- KEYS[1]  A sorted set of instances. Each is gone 5 s after its score, a rule that every version shares.
-- KEYS[2]  A sorted set of those limits, each scored by when it is forgotten.
-- ARGV     This instance's name; how much later than usual its next heartbeat comes, which is added to its score;
--          the caller's time, or nothing if Redis's is to be used; and the limits that it has waited for lately.

local LIFETIME, AWAITED_FOR = 5000, 600000
local now = tonumber(ARGV[3])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end
redis.call('ZADD', KEYS[1], string.format('%d', now + ARGV[2]), ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now - LIFETIME))
-- The set lasts as long as its longest-lived member, who need not be this one.
local latest = redis.call('ZRANGE', KEYS[1], '-1', '-1', 'WITHSCORES')[2]
redis.call('PEXPIRE', KEYS[1], string.format('%d', latest + LIFETIME - now))

if ARGV[4] then
  for n = 4, #ARGV do redis.call('ZADD', KEYS[2], string.format('%d', now + AWAITED_FOR), ARGV[n]) end
  redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', string.format('%d', now))
  redis.call('PEXPIRE', KEYS[2], AWAITED_FOR)
end
local awaited = redis.call('ZRANGE', KEYS[2], string.format('(%d', now), '+inf', 'BYSCORE')
return { redis.call('ZCARD', KEYS[1]), now, awaited }
