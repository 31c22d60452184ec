-- Puts one event in the place of the reports that it adds up, unless another instance has taken any of them. It follows
-- `log.lua`.
--
-- KEYS     After the log: the reports.
-- ARGV     From the third: the event's JSON, or '' for reports that cannot be read; then the reports' fields.
-- Returns  1 if it did.

for at = 4, #ARGV do
  if not redis.call('HGET', KEYS[2], ARGV[at]) then return 0 end
end
if ARGV[3] ~= '' then append(ARGV[3]) end
redis.call('HDEL', KEYS[2], unpack(ARGV, 4))
return 1
