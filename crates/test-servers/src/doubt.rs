//! Which degraded requests may have reached Redis and lost their reply, judged from outside the limiter.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The spells in which one instance may have sent calls whose replies never came.
///
/// An instance sends decisions only until it knows that Redis is away, and shows that it knows by giving a degraded
/// answer without waiting out the timeout. So a spell runs from the start of a fault to the first such answer. A later
/// request that does wait shows that the instance has been sending again, and starts another.
#[derive(Debug, Default)]
pub struct Doubt {
    spells: Vec<Range<Instant>>,
}

impl Doubt {
    /// Takes in a fault that loses replies, from its start until the instance was back on Redis. `degraded` has the
    /// time that each of the instance's degraded requests was under way, and `timeout` is its `store.timeout`.
    pub fn add(&mut self, fault: &Range<Instant>, degraded: &[Range<Instant>], timeout: Duration) {
        let during = degraded.iter().filter(|request| fault.contains(&request.end));
        let (waited, prompt): (Vec<_>, Vec<_>) = during.partition(|request| request.end - request.start >= timeout / 2);
        for start in waited.iter().map(|request| request.end).chain([fault.start]) {
            let known = prompt.iter().map(|request| request.end).filter(|&answered| answered >= start).min();
            self.spells.push(start..known.unwrap_or(fault.end));
        }
    }

    /// Takes in one more round of calls. An instance whose connection closes tries a new one before it calls that an
    /// outage, and a server that is being killed may still accept it.
    pub fn add_reconnection(&mut self, fault: &Range<Instant>, degraded: &[Range<Instant>]) {
        let first_answer = |from| degraded.iter().filter(|sent| sent.start >= from).map(|sent| sent.end).min();
        let closed = degraded.iter().map(|request| request.end).filter(|answered| fault.contains(answered)).min();
        self.spells.extend(closed.and_then(first_answer).map(|closed_again| closed_again..closed_again));
    }

    /// Whether a degraded request that was under way for this time is in doubt.
    pub fn covers(&self, request: &Range<Instant>) -> bool {
        self.spells.iter().any(|spell| request.start <= spell.end && spell.start <= request.end)
    }
}
