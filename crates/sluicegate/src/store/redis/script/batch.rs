//! The argument and the reply of `lua/batch.lua`, which charges requests that have no ticket, ban or line.

use std::cmp::Reverse;
use std::collections::HashMap;

use smallvec::SmallVec;

use super::source::{MAX_LEVELS, Shape, number_of};
use super::wire::{Found, Reader, Writer, cost_of};
use crate::store::verdict::Held;
use crate::store::{Charge, Mode, Verdict};

/// Requests in the order in which the script takes them.
pub(super) struct Batch(Vec<Run>);

/// Requests whose charges are all alike.
struct Run {
    /// Their places among the call's jobs.
    jobs: SmallVec<[usize; 2]>,
    /// For each level of the script, the place of its charge among a request's.
    levels: Levels,
    /// How many outer levels it has in common with the run before it. Those counters are not sent again.
    shared: usize,
}

type Levels = SmallVec<[usize; MAX_LEVELS]>;

/// The batch script for these charges, if there is one.
pub(super) fn shape_of(charges: &[Charge]) -> Option<Shape> {
    let meters = charges.iter().filter(|charge| charge.meter.is_some()).count();
    let is_plain = |charge: &Charge| !charge.uses_holds() && charge.turn.is_none();
    if charges.is_empty() || charges.len() + meters > MAX_LEVELS || !charges.iter().all(is_plain) {
        return None;
    }
    let mut numbers = [0; MAX_LEVELS];
    for (number, place) in numbers.iter_mut().zip(levels_of(charges)) {
        *number = number_of(charges[place].rule.algorithm, charges[place].meter.is_some());
    }
    Some(Shape::Batch(numbers))
}

/// The widest limit goes outermost, since it is the one that neighbouring requests are most likely to share.
fn levels_of(charges: &[Charge]) -> Levels {
    let mut levels: Levels = (0..charges.len()).collect();
    levels.sort_by_key(|place| Reverse(charges[*place].rule.capacity));
    levels
}

impl Batch {
    /// A request joins an earlier run only if none of its counters has been charged since, so nobody loses their turn.
    pub(super) fn new(requests: &[&[Charge]]) -> Self {
        let mut runs = Vec::<Run>::with_capacity(requests.len());
        let mut last_run_of = HashMap::<_, usize>::new();
        for (job, charges) in requests.iter().enumerate() {
            let latest = charges.iter().filter_map(|charge| last_run_of.get(charge.identity())).max();
            let is_alike = |run: &&mut Run| requests[run.jobs[0]].iter().zip(*charges).all(|(a, b)| a.is_like(b));
            if let Some(run) = latest.map(|latest| &mut runs[*latest]).filter(is_alike) {
                run.jobs.push(job);
                continue;
            }
            let levels = levels_of(charges);
            let shared = runs.last().map_or(0, |last| {
                let pairs = last.levels.iter().zip(&levels);
                pairs.take_while(|(a, b)| requests[last.jobs[0]][**a].is_like(&charges[**b])).count()
            });
            if job + 1 < requests.len() {
                last_run_of.extend(charges.iter().map(|charge| (charge.identity(), runs.len())));
            }
            runs.push(Run { jobs: SmallVec::from_slice(&[job]), levels, shared });
        }
        Self(runs)
    }

    pub(super) fn write(&self, requests: &[&[Charge]], writer: &mut Writer<'_>) {
        writer.numbers([requests.len() as u64]);
        for (place, run) in self.0.iter().enumerate() {
            for level in run.shared..run.levels.len() {
                let charge @ Charge { terms, rule, key, meter, .. } = &requests[run.jobs[0]][run.levels[level]];
                let later = self.0[place + 1..].iter().take_while(|later| later.shared > level);
                let count = run.jobs.len() + later.map(|later| later.jobs.len()).sum::<usize>();
                writer.counter_keys(&terms.limit, key, meter.as_deref());
                writer.numbers([count as u64, terms.shadow.into(), rule.amount, rule.window_ms, rule.capacity]);
                writer.numbers([cost_of(charge)]).calendar(rule);
                meter.iter().for_each(|meter| writer.meter(meter, charge.counted_overage(meter), None));
            }
        }
    }

    /// Decides each request again, here, on the counters as the script found them.
    pub(super) fn read(&self, requests: &[&[Charge]], reader: &mut Reader<'_>, now: u64) -> Option<Vec<Vec<Verdict>>> {
        let mut verdicts = vec![Vec::new(); requests.len()];
        // Each with its level, in the order of the present run's charges.
        let mut counters = Vec::<(usize, Found)>::new();
        for run in &self.0 {
            let charges = requests[run.jobs[0]];
            counters.retain(|(level, _)| *level < run.shared);
            for level in run.shared..run.levels.len() {
                counters.push((level, reader.state(&charges[run.levels[level]])?));
            }
            counters.sort_unstable_by_key(|(level, _)| run.levels[*level]);
            for job in &run.jobs {
                let found = counters.iter_mut().map(|(_, counter)| (counter, Held::default(), None));
                verdicts[*job] = super::decide(Mode::Charge, charges, found, now);
            }
        }
        Some(verdicts)
    }
}
