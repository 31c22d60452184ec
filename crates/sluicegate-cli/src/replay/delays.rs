//! How long a policy's `max_wait` would have held requests.

use std::collections::BTreeMap;

use serde::Serialize;
use sluicegate::Decision;

/// How many requests were admitted after each delay, in milliseconds.
#[derive(Default)]
pub(super) struct DelayCounts(BTreeMap<u64, u64>);

/// Of the requests that were admitted after a wait.
#[derive(Serialize)]
pub(super) struct Delays {
    pub(super) requests: u64,
    pub(super) median_ms: u64,
    pub(super) p99_ms: u64,
    pub(super) max_ms: u64,
}

impl DelayCounts {
    pub(super) fn add(&mut self, decision: &Decision) {
        if !decision.waited().is_zero() && decision.allowed() {
            *self.0.entry(decision.waited().as_millis() as u64).or_default() += 1;
        }
    }

    pub(super) fn finish(&self) -> Delays {
        let requests: u64 = self.0.values().sum();
        let percentile = |percent: u64| {
            let mut counted = 0;
            let reaches = |(_, count): &(&u64, &u64)| {
                counted += *count;
                100 * counted >= percent * requests
            };
            self.0.iter().find(reaches).map_or(0, |(ms, _)| *ms)
        };
        Delays { requests, median_ms: percentile(50), p99_ms: percentile(99), max_ms: percentile(100) }
    }
}
