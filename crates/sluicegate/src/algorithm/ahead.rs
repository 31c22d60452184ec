//! The requests that wait ahead of one, and when its own turn will come.

use smallvec::SmallVec;

use super::{Count, Counter, Rule};
use crate::bounds::MAX_USED;

/// The costs of the first few, in order. Each of the others is taken to cost their mean.
///
/// So a line of any length is read in a bounded time, and the figures are exact if it is short or its costs are alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ahead {
    count: u64,
    first: SmallVec<[u64; 2]>,
}

impl Ahead {
    const MOST_READ: usize = 32;

    /// `costs` start at the front of the line.
    pub(crate) fn new(count: u64, costs: impl IntoIterator<Item = u64>) -> Self {
        let first: SmallVec<_> = costs.into_iter().take(Self::MOST_READ.min(count as usize)).collect();
        Self { count: if first.is_empty() { 0 } else { count }, first }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// What they cost together.
    pub(crate) fn cost(&self) -> u64 {
        let others = (self.count - self.first.len() as u64).saturating_mul(self.mean());
        MAX_USED.min(others.saturating_add(self.first.iter().sum()))
    }

    /// The wait until `cost` fits `counter`, if each of them is admitted as soon as it fits. `cost` is from 1 to the
    /// capacity.
    pub(crate) fn wait(&self, mut counter: Counter, rule: &Rule, cost: u64, now: u64) -> u64 {
        // One that is ahead may have come under a larger rate.
        let within_capacity = |cost: u64| cost.clamp(1, rule.capacity);
        if self.count > self.first.len() as u64 {
            let mean = within_capacity(self.mean());
            return counter.wait_for_many(rule, mean, self.count + cost.div_ceil(mean), now);
        }
        let turn = self.first.iter().chain([&cost]).fold(now, |time, cost| {
            let cost = within_capacity(*cost);
            let turn = time + counter.fit(rule, cost, time).wait_ms().unwrap_or_default();
            counter.charge(rule, cost, turn);
            turn
        });
        turn - now
    }

    fn mean(&self) -> u64 {
        self.first.iter().sum::<u64>().checked_div(self.first.len() as u64).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Algorithm::{FixedWindow, SlidingLog, SlidingWindow, TokenBucket};

    #[test]
    fn the_turn_in_a_long_line_is_the_one_that_admitting_each_request_gives() {
        let mut rng = fastrand::Rng::with_seed(18);
        for algorithm in [SlidingLog, SlidingWindow, TokenBucket, FixedWindow].repeat(300) {
            let amount = rng.u64(1..60);
            // A bucket that refills in whole milliseconds loses nothing to rounding.
            let window_ms = if algorithm == TokenBucket { amount * rng.u64(1..50) } else { rng.u64(1..3000) };
            let rule = Rule { algorithm, amount, window_ms, capacity: amount, calendar: None };
            let (mut counter, mut now) = (Counter::new(algorithm).unwrap(), 1_000_000);
            for _ in 0..rng.u8(..20) {
                counter.charge(&rule, rng.u64(1..=amount.div_ceil(4)), now);
                now += rng.u64(..=window_ms / 4);
            }
            let (cost, count) = (rng.u64(1..=amount).div_ceil(rng.u64(1..9)), rng.u64(1..200));
            let foretold = Ahead::new(count, std::iter::repeat(cost)).wait(counter.clone(), &rule, cost, now);
            let mut turn = now;
            for _ in 0..=count {
                turn += counter.fit(&rule, cost, turn).wait_ms().unwrap();
                counter.charge(&rule, cost, turn);
            }
            assert_eq!(foretold, turn - now, "{rule:?}, {count} ahead at a cost of {cost}");
        }
    }
}
