//! The last five minutes of requests, in steps of time that are the same on every instance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::recorder::Sums;

pub(super) const STEP_MS: u64 = 2000;

/// Those admitted and those refused, by the number of the step since the Unix epoch. Empty steps are left out.
pub(crate) type Steps = BTreeMap<u64, [u64; 2]>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub(crate) step_ms: u64,
    pub(crate) requests: Steps,
    /// Requests that were decided without the store.
    pub(crate) degraded: BTreeMap<u64, u64>,
    /// Requests that were admitted after a wait, and their waits together in milliseconds.
    #[serde(default, skip_serializing_if = "Steps::is_empty")]
    pub(crate) delays: Steps,
    /// Under a shadow limit, those refused are those that it would have refused.
    pub(crate) limits: BTreeMap<SmolStr, Steps>,
}

/// Turns the recorder's running totals into steps.
pub(super) struct Counter {
    pub(super) traffic: Traffic,
    before: Sums,
}

impl Counter {
    pub(super) fn starting_from(before: Sums) -> Self {
        Self { traffic: Traffic { step_ms: STEP_MS, ..Traffic::default() }, before }
    }

    /// Puts what was decided since the last call in this step.
    pub(super) fn count_in(&mut self, step: u64, now: Sums) {
        let Self { traffic, before } = self;
        // A total falls when a reload drops one of a limit's tiers.
        let since = |now: [u64; 2], before: [u64; 2]| [0, 1].map(|at| now[at].saturating_sub(before[at]));
        add(&mut traffic.requests, step, since(now.requests, before.requests));
        add(&mut traffic.delays, step, since(now.delays, before.delays));
        if now.degraded > before.degraded {
            *traffic.degraded.entry(step).or_default() += now.degraded - before.degraded;
        }
        for (name, total) in &now.limits {
            let added = since(*total, before.limits.get(name).copied().unwrap_or_default());
            if added != [0; 2] {
                add(traffic.limits.entry(name.clone()).or_default(), step, added);
            }
        }
        keep_up_to(&mut traffic.requests, step);
        keep_up_to(&mut traffic.degraded, step);
        keep_up_to(&mut traffic.delays, step);
        traffic.limits.retain(|_, steps| keep_up_to(steps, step));
        *before = now;
    }
}

impl Traffic {
    pub(crate) const SPAN_MS: u64 = 300_000;

    /// The sum of some, in the longer steps that instances share.
    pub(crate) fn shared<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self { step_ms: 10_000, ..Self::default() };
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    fn add(&mut self, other: &Self) {
        let step_ms = self.step_ms;
        let own = |step: u64| step.saturating_mul(other.step_ms) / step_ms;
        let add_all =
            |to: &mut Steps, from: &Steps| from.iter().for_each(|(step, counts)| add(to, own(*step), *counts));
        add_all(&mut self.requests, &other.requests);
        add_all(&mut self.delays, &other.delays);
        other.limits.iter().for_each(|(name, steps)| add_all(self.limits.entry(name.clone()).or_default(), steps));
        for (step, count) in &other.degraded {
            let sum = self.degraded.entry(own(*step)).or_default();
            *sum = sum.saturating_add(*count);
        }
    }
}

/// Drops the steps that are too old, and any that a clock which was set back has left ahead. Says whether any is left.
fn keep_up_to<T>(steps: &mut BTreeMap<u64, T>, last: u64) -> bool {
    while steps.first_key_value().is_some_and(|(step, _)| step + Traffic::SPAN_MS / STEP_MS < last) {
        steps.pop_first();
    }
    while steps.last_key_value().is_some_and(|(step, _)| *step > last) {
        steps.pop_last();
    }
    !steps.is_empty()
}

fn add(steps: &mut Steps, step: u64, counts: [u64; 2]) {
    if counts != [0; 2] {
        let own = steps.entry(step).or_default();
        *own = [0, 1].map(|at| own[at].saturating_add(counts[at]));
    }
}
