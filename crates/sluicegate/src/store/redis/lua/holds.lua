-- A counter's open tickets and its ban, in a sorted set scored by when each is over. A hold's member is its name in
-- 16 bytes, when its charge stops counting in 6, and its cost in 5. The ban's member is `ban`.

--- helpers
-- A decision reads or removes no more members than this, so that a client cannot slow it by keeping tickets open.
local MOST_READ = 32

local function ms_left(score)
  return score and math.max(0, score - now) or 0
end

local function add_hold(key, member, ms)
  local expiry = format('%d', origin + ms)
  call('ZADD', key, format('%d', now + ms), member)
  local lapsed = call('ZRANGE', key, '-inf', format('%d', now), 'BYSCORE', 'LIMIT', '0', MOST_READ)
  if lapsed[1] then call('ZREM', key, unpack(lapsed)) end
  if call(EXPIRE, key, expiry, 'NX') == 0 then call(EXPIRE, key, expiry, 'GT') end
end

-- Removes a hold, and says whether it was still open.
local function take_hold(key, member)
  local score = call('ZSCORE', key, member)
  if score then call('ZREM', key, member) end
  return ms_left(score) > 0
end

-- The slots in use under a concurrency limit, and the wait until the last lease ends.
local function slots_in_use(key)
  local count = call('ZCOUNT', key, format('(%d', now), '+inf')
  return count, count > 0 and ms_left(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2]) or 0
end

-- The cost that settling could still give back. With too many holds to add up, that is taken to be everything. It is
-- asked only when there is no ban.
local function reserved(key)
  local open, sum = call('ZRANGE', key, format('(%d', now), '+inf', 'BYSCORE', 'LIMIT', '0', MOST_READ + 1), 0
  if #open > MOST_READ then return MAX_USED end
  for _, member in ipairs(open) do
    if #member == 27 then sum = sum + unpack_value('>I5', member, 23) end
  end
  return sum
end
