//! The last minutes of this instance's traffic, so that the dashboard opens with its charts drawn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;

use crate::metrics::{Counts, Snapshot};

pub(super) const STEP: Duration = Duration::from_secs(2);
const STEPS: usize = 150;

#[derive(Clone, Serialize)]
pub(super) struct Traffic {
    step_ms: u128,
    steps: usize,
    #[serde(flatten)]
    requests: Series,
    limits: BTreeMap<String, Series>,
}

/// What each step added, oldest first.
#[derive(Clone, Default, Serialize)]
struct Series {
    admitted: VecDeque<u64>,
    refused: VecDeque<u64>,
    #[serde(skip)]
    total: Counts,
}

impl Default for Traffic {
    fn default() -> Self {
        Self { step_ms: STEP.as_millis(), steps: STEPS, requests: Series::default(), limits: BTreeMap::new() }
    }
}

impl Traffic {
    /// Ends a step.
    pub(super) fn sample(&mut self, snapshot: Snapshot) {
        self.requests.sample(snapshot.requests);
        self.limits.retain(|name, _| snapshot.limits.contains_key(name));
        for (name, total) in snapshot.limits {
            self.limits.entry(name).or_default().sample(total);
        }
    }
}

impl Series {
    fn sample(&mut self, total: Counts) {
        if self.admitted.len() == STEPS {
            self.admitted.pop_front();
            self.refused.pop_front();
        }
        // A total falls when a reload drops one of the limit's tiers.
        self.admitted.push_back(total.admitted.saturating_sub(self.total.admitted));
        self.refused.push_back(total.refused.saturating_sub(self.total.refused));
        self.total = total;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_steps_are_kept() {
        let (mut series, mut total) = (Series::default(), Counts::default());
        for step in 0..STEPS as u64 + 20 {
            total.admitted += step;
            series.sample(total);
        }
        assert!(series.admitted.iter().copied().eq(20..STEPS as u64 + 20));
        assert_eq!(series.refused, [0; STEPS]);
    }
}
