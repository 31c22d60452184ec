#!lua
-- Marks one instance as live, and counts those that are.
--
-- KEYS[1]  A sorted set of instances. Each is gone 5 s after its score, a rule that every version shares.
-- ARGV     This instance's name; how much later than usual its next heartbeat comes, which is added to its score;
--          and the caller's time if Redis's is not to be used.

local LIFETIME = 5000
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
return redis.call('ZCARD', KEYS[1])
