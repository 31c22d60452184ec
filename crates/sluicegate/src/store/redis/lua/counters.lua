
-- Each counter is read once, kept here for the whole batch, and written once at the end.

local holds, algorithms, builders = nil, {}, { sliding_log, sliding_window, token_bucket, fixed_window }
for i = 1, #all_terms do
  local code, amount, window, capacity, cost, room, shadow, ban, lease, calendar = unpack(all_terms[i], 1, 10)
  -- Concurrency has no algorithm: it counts holds.
  if builders[code] and not algorithms[code] then algorithms[code] = builders[code]() end
  all_terms[i] = {
    algorithm = algorithms[code], amount = amount, window = window, capacity = capacity, cost = cost,
    room = room, shadow = shadow, ban = ban, lease = lease, calendar = calendar,
  }
end

local values = string_count > 0 and call('MGET', unpack(KEYS, 1, string_count)) or {}
local counters = {}

local function load_counter(index, terms)
  local counter = terms.algorithm.load(KEYS[index], values[index], terms)
  counters[index] = counter
  return counter
end

local function save_counters()
  for index = 1, #KEYS do
    local counter = counters[index]
    if counter and counter.changed then counter.changed.save(counter) end
  end
end

-- Each verdict of a charge or a peek is three numbers: the wait or -1 for never, what is used (negated, less one,
-- during a ban) and the wait until nothing is. Any other verdict is 1 or 0.
local verdicts, verdict_end = {}, 0
