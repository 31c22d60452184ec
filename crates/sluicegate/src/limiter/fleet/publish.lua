#!lua
-- Replaces one instance's summary, and drops from the list those that have expired.
--
-- KEYS  The list of summaries, scored by when each was published; and this instance's summary.
-- ARGV  This instance's name in the list, the time on its clock, how long a summary is kept, and the summary.

local name, now, kept_ms = ARGV[1], ARGV[2], ARGV[3]
redis.call('SET', KEYS[2], ARGV[4], 'PX', kept_ms)
redis.call('ZADD', KEYS[1], now, name)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('(%d', now - kept_ms))
redis.call('PEXPIRE', KEYS[1], kept_ms)
