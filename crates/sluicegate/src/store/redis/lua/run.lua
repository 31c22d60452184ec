
-- Several charges with no ticket, ban or shadow, each as its counter's place in KEYS and its terms' number.
local function charge_plainly(list)
  local first, admitted = verdict_end, true
  for i = 1, #list, 2 do
    local index, terms = list[i], all_terms[list[i + 1]]
    local counter, algorithm, wait = counters[index] or load_counter(index, terms), terms.algorithm, 0
    local used, reset = algorithm.usage(counter, terms)
    if used > terms.room then wait, admitted = algorithm.wait(counter, terms, terms.room), false end
    verdicts[verdict_end + 1], verdicts[verdict_end + 2], verdicts[verdict_end + 3] = wait, used, reset
    verdict_end = verdict_end + 3
  end
  if not admitted then return end
  for i = 1, #list, 2 do
    local counter, terms = counters[list[i]], all_terms[list[i + 1]]
    local used, reset = terms.algorithm.charge(counter, terms, terms.cost, ANY)
    counter.changed, counter.keep_ms = terms.algorithm, reset
    verdicts[first + 2], verdicts[first + 3], first = used, reset, first + 3
  end
end

-- A job is two items: an op's number, negated, and a list of charges; or 0 and a list for `charge_plainly`. The usual
-- job, one such charge, is just its two numbers.
local judge
for at = 1, #jobs, 2 do
  local index = jobs[at]
  if index < 0 then
    judge = judge or make_judge()
    judge(-index, jobs[at + 1])
  elseif index == 0 then
    charge_plainly(jobs[at + 1])
  else
    local terms = all_terms[jobs[at + 1]]
    local counter, algorithm, wait = counters[index] or load_counter(index, terms), terms.algorithm, 0
    local used, reset = algorithm.charge(counter, terms, terms.cost, terms.room)
    if used then
      counter.changed, counter.keep_ms = algorithm, reset
    else
      wait, used, reset = algorithm.wait(counter, terms, terms.room), algorithm.usage(counter, terms)
    end
    verdicts[verdict_end + 1], verdicts[verdict_end + 2], verdicts[verdict_end + 3] = wait, used, reset
    verdict_end = verdict_end + 3
  end
end
save_counters()
return cmsgpack.pack(now, verdicts)
