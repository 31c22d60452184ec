//! Each minute's most refused clients.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smol_str::SmolStr;

use super::detail::{Detail, Labels, Refused, Time};
use crate::tally::Tally;

const MINUTE_MS: u64 = 60_000;
const LISTED: usize = 10;

#[derive(Default)]
pub(super) struct Refusals {
    /// The minute that is being counted, since the Unix epoch.
    minute: AtomicU64,
    /// Each counter is named by its limit and client.
    tally: Tally<(SmolStr, Labels)>,
}

impl Refusals {
    pub(super) fn add(&self, counter: u64, name: impl FnOnce() -> Option<(SmolStr, Labels)>) {
        self.tally.add(counter, name);
    }

    #[inline]
    pub(super) fn is_over(&self, now: u64) -> bool {
        is_over(self.minute.load(Relaxed), now)
    }

    /// Of the threads that find a minute over, one gets its event.
    #[cold]
    pub(super) fn take_if_over(&self, now: u64) -> Option<(u64, Detail)> {
        let next = |minute| is_over(minute, now).then_some(now / MINUTE_MS);
        self.event(self.minute.try_update(Relaxed, Relaxed, next).ok()?, u64::MAX)
    }

    /// The event of what has been counted, and its time, unless nobody was refused.
    pub(super) fn take(&self, now: u64) -> Option<(u64, Detail)> {
        self.event(self.minute.load(Relaxed), now)
    }

    fn event(&self, minute: u64, at_latest: u64) -> Option<(u64, Detail)> {
        let ranking = self.tally.take_ranking().into_iter().take(LISTED);
        let clients: Vec<_> = ranking.map(|((limit, client), count)| Refused { limit, client, count }).collect();
        let (period_start, period_end) = (Time(minute * MINUTE_MS), Time((minute + 1) * MINUTE_MS));
        let at = period_end.0.min(at_latest);
        (!clients.is_empty()).then_some((at, Detail::Refusals { period_start, period_end, clients }))
    }
}

/// A decision that was asked for just before the minute began does not end it, but a clock that is set far back does.
#[inline]
fn is_over(minute: u64, now: u64) -> bool {
    minute.wrapping_sub(now / MINUTE_MS) > 1
}
