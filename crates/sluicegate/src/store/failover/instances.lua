#!lua
-- Marks one instance as live, and counts those that are.
--
-- KEYS[1]  A sorted set of instances, each scored by the time of its last heartbeat.
-- ARGV     This instance's name, how long a heartbeat lasts, and the caller's time if Redis's is not to be used.

local now = tonumber(ARGV[3])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end
redis.call('ZADD', KEYS[1], string.format('%d', now), ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now - ARGV[2]))
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return redis.call('ZCARD', KEYS[1])
