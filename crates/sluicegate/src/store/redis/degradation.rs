//! Noticing that decisions keep degrading although no breaker is open.
//!
//! Probes can pass while real calls fail: an ACL lacks one command, a request needs more round trips than its deadline
//! allows, or nobody serves a slot. This watches the outcomes themselves, so that no such cause stays silent.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Context;
use super::failure::{Causes, Failure};

/// Outcomes are judged in periods of this length. A period with no traffic shows nothing either way.
const PERIOD: Duration = Duration::from_millis(500);
/// A period is bad if an operation was missed for every so many that were answered.
const ANSWERED_PER_MISS: u64 = 100;
/// Degradation is lasting after this many bad periods, and over after this many good ones in a row.
const BAD_PERIODS: u32 = 3;
const GOOD_PERIODS: u32 = 10;

#[derive(Default)]
pub(super) struct Degradation(Mutex<State>);

#[derive(Default)]
struct State {
    /// In this period: how many operations were missed, and why the first one was.
    missed: Option<(u64, Failure)>,
    /// Where they have been missed. `None` stands for a slot with no primary.
    primaries: BTreeSet<Option<String>>,
    bad_periods: u32,
    good_periods: u32,
    /// Empty until it is lasting.
    causes: Causes,
}

impl Degradation {
    /// Counts an operation that got no verdicts while its breaker was closed.
    pub(super) fn miss(&self, primary: Option<&str>, cause: impl FnOnce() -> Failure) {
        let mut state = self.0.lock();
        state.missed.get_or_insert_with(|| (0, cause())).0 += 1;
        state.primaries.insert(primary.map(Into::into));
    }

    /// The misses that led up to an outage are explained by it.
    pub(super) fn outage_began(&self) {
        let mut state = self.0.lock();
        if state.causes.latest().is_none() {
            *state = State::default();
        }
    }

    /// Why decisions keep degrading on this primary, if they do.
    pub(super) fn cause_at(&self, primary: &str) -> Option<String> {
        let state = self.0.lock();
        let is_affected = state.primaries.iter().any(|name| name.as_ref().is_none_or(|name| name == primary));
        state.causes.latest().filter(|_| is_affected).map(Failure::to_string)
    }

    fn end_period(&self, answered: u64) {
        let mut state = self.0.lock();
        match state.missed.take() {
            Some((missed, cause)) if missed * ANSWERED_PER_MISS >= answered => {
                (state.bad_periods, state.good_periods) = (state.bad_periods.saturating_add(1), 0);
                if state.bad_periods >= BAD_PERIODS && state.causes.add(&cause) {
                    tracing::warn!(%cause, "Redis answers, but decisions keep degrading; they follow `on_failure`");
                }
            }
            _ if answered > 0 => state.good_periods += 1,
            _ => {}
        }
        if state.good_periods >= GOOD_PERIODS && mem::take(&mut *state).causes.latest().is_some() {
            tracing::info!("decisions are no longer degrading");
        }
    }
}

pub(super) async fn watch(context: Arc<Context>) {
    let mut before = 0;
    loop {
        tokio::time::sleep(PERIOD).await;
        let answered = context.counters.answered();
        context.degradation.end_period(answered - mem::replace(&mut before, answered));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is lasting after these periods, each as its missed and its answered operations.
    fn is_lasting(periods: &[(u64, u64)]) -> bool {
        let degradation = Degradation::default();
        for &(missed, answered) in periods {
            (0..missed).for_each(|_| degradation.miss(Some("a"), Failure::timeout));
            degradation.end_period(answered);
        }
        assert_eq!(degradation.cause_at("b"), None);
        degradation.cause_at("a").is_some()
    }

    #[test]
    fn a_blip_or_a_rare_miss_is_not_lasting_and_a_slow_trickle_of_misses_is() {
        assert!(!is_lasting(&[(50, 0), (50, 0), (0, 50)]));
        assert!(!is_lasting(&[(1, 1000); 20]));
        assert!(!is_lasting(&[&[(5, 5)], &[(0, 10); 10][..]].concat().repeat(5)));
        assert!(is_lasting(&[&[(1, 0)], &[(0, 0); 30][..], &[(0, 1)]].concat().repeat(3)));
    }
}
