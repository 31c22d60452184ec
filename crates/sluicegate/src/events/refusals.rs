//! Each minute's most refused clients.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::detail::{Subject, Time};
use crate::bounds::MINUTE_MS;
use crate::tally::Tally;

/// The clients in an event.
const LISTED: usize = 10;
/// The clients that an instance reports. One that is tenth over the fleet is seldom lower than this on any instance.
const REPORTED: usize = 30;

#[derive(Default)]
pub(super) struct Refusals {
    /// The minute that is being counted, since the Unix epoch.
    minute: AtomicU64,
    tally: Tally<Named>,
}

/// One refusal, but for whose it is.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    pub(crate) reason: &'static str,
    /// In the limit's unit, if a limit refused it.
    pub(crate) cost: Option<u64>,
    pub(crate) at: u64,
}

struct Named {
    limit: Option<SmolStr>,
    subject: Subject,
    latest: Refusal,
}

/// What one instance, or several, refused in a minute.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Minute {
    pub(super) period_start: Time,
    pub(super) period_end: Time,
    /// The most refused first.
    clients: Vec<Refused>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(inline))]
struct Refused {
    /// There is none for an operator's ban and the block list.
    limit: Option<SmolStr>,
    #[serde(flatten)]
    subject: Subject,
    count: u64,
    /// Why the last was refused, as a decision says it.
    reason: SmolStr,
    /// What the last would have cost, in the limit's unit.
    cost: Option<u64>,
    last_at: Time,
}

impl Refusals {
    pub(super) fn add(&self, id: u64, refusal: Refusal, name: impl FnOnce() -> (Option<SmolStr>, Subject)) {
        let again = |named: &mut Named| {
            named.latest = refusal;
            true
        };
        self.tally.add(id, again, || {
            let (limit, subject) = name();
            Some(Named { limit, subject, latest: refusal })
        });
    }

    #[inline]
    pub(super) fn is_over(&self, now: u64) -> bool {
        is_over(self.minute.load(Relaxed), now)
    }

    /// Of the threads that find a minute over, one gets it.
    #[cold]
    pub(super) fn take_if_over(&self, now: u64) -> Option<Minute> {
        let next = |minute| is_over(minute, now).then_some(now / MINUTE_MS);
        self.take_as(self.minute.try_update(Relaxed, Relaxed, next).ok()?)
    }

    /// What has been counted, unless nobody was refused.
    pub(super) fn take(&self) -> Option<Minute> {
        self.take_as(self.minute.load(Relaxed))
    }

    fn take_as(&self, minute: u64) -> Option<Minute> {
        let entry = |(Named { limit, subject, latest: Refusal { reason, cost, at } }, count)| Refused {
            limit,
            subject,
            count,
            reason: reason.into(),
            cost,
            last_at: Time(at),
        };
        let clients: Vec<_> = self.tally.take_ranking().into_iter().map(entry).take(REPORTED).collect();
        let (period_start, period_end) = (Time(minute * MINUTE_MS), Time((minute + 1) * MINUTE_MS));
        (!clients.is_empty()).then_some(Minute { period_start, period_end, clients })
    }
}

impl Minute {
    /// With only the clients that an event lists.
    pub(super) fn listed(mut self) -> Self {
        self.clients.truncate(LISTED);
        self
    }

    /// Adds up the reports of one minute. A client's last refusal is the latest of theirs.
    #[cfg(feature = "redis")]
    pub(super) fn sum(reports: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut sum = reports.into_iter().reduce(|mut sum, report| {
            sum.clients.extend(report.clients);
            sum
        })?;
        // An operator's ban and the block list have no limit to tell them apart.
        let whose = |own: &Refused| (own.limit.clone().ok_or_else(|| own.reason.clone()), own.subject.client.clone());
        sum.clients.sort_by_cached_key(|own| (whose(own), std::cmp::Reverse(own.last_at.0)));
        sum.clients.dedup_by(|earlier, latest| {
            let is_same = whose(earlier) == whose(latest);
            latest.count = latest.count.saturating_add(if is_same { earlier.count } else { 0 });
            is_same
        });
        sum.clients.sort_by_key(|own| std::cmp::Reverse(own.count));
        Some(sum)
    }
}

/// A decision that was asked for just before the minute began does not end it, but a clock that is set far back does.
#[inline]
fn is_over(minute: u64, now: u64) -> bool {
    minute.wrapping_sub(now / MINUTE_MS) > 1
}
