//! Whether a refused request is to wait, for which counter, and in which lines.

use std::cmp::Reverse;
use std::time::Duration;

use crate::decision::Block;
use crate::store::Charge;
use crate::{Decision, LimitDecision, Reason};

/// Timers run a little late, and those ahead pass that on. So a request that was let into the line may overstay by a
/// tenth of its time and this much, rather than be refused just before its turn.
const GRACE: Duration = Duration::from_millis(20);

/// How long a request may wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    /// For each limit, its `max_wait`. A client is not kept waiting through an outage or an operator's ban.
    OfPolicy,
    /// This time or, with none, each limit's `max_wait`. Under a limit that has none either, there is no end to it.
    InCode(Option<Duration>),
}

impl Patience {
    /// How long a request may wait for this charge, or for an operator's ban if there is none, if it may at all.
    pub(super) fn time_for(self, charge: Option<&Charge>) -> Option<Duration> {
        let max_wait = charge.and_then(|charge| charge.terms.max_wait);
        match self {
            Self::OfPolicy => max_wait,
            Self::InCode(time) => Some(time.or(max_wait).unwrap_or(Duration::MAX)).filter(|time| !time.is_zero()),
        }
    }
}

/// Where a waiter stands in time.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) patience: Patience,
    pub(super) waited: Duration,
    /// Until the process stops, if it is about to.
    pub(super) until_stop: Option<Duration>,
}

/// What a request that is to wait can expect.
pub(super) struct Prospect<'a> {
    /// The limit that holds it longest. Under an operator's ban there is none.
    pub(super) slowest: Option<&'a LimitDecision>,
    /// The wait for its turn, or `None` if nobody can know: a slot must come free, or the store come back.
    pub(super) turn: Option<Duration>,
    /// How much longer it may wait.
    pub(super) left: Duration,
}

impl<'a> Prospect<'a> {
    /// `None` if the request is admitted, or is refused for good.
    pub(super) fn of(decision: &'a Decision, timing: Timing) -> Option<Self> {
        if let Some(block) = decision.block {
            let Block::Banned { wait_ms } = block else { return None };
            let turn = decision.retry_after().map(|_| Duration::from_millis(wait_ms))?;
            return Self::within(timing, None, Some(turn));
        }
        let of_limit = |limit: &'a LimitDecision| match (limit.reason(), timing.patience) {
            (Some(Reason::Unavailable), Patience::OfPolicy) => None,
            (Some(Reason::Unavailable), _) => Self::within(timing, Some(limit), None),
            _ => Self::within(timing, Some(limit), Some(limit.retry_after()?).filter(|_| !limit.charge.counts_slots())),
        };
        let each: Vec<_> = decision.limits().filter(|limit| !limit.allowed()).map(of_limit).collect::<Option<_>>()?;
        each.into_iter().rev().max_by_key(|prospect| prospect.turn)
    }

    /// The charges with which it stands in line: to the slowest limit, and to each with a rate as low, which the requests
    /// behind it would run into next. It keeps no room under a higher rate, where that would hold up other clients.
    pub(super) fn lines(&self, decision: &'a Decision) -> impl Iterator<Item = &'a Charge> {
        let slowest = self.slowest.map(|limit| &limit.charge);
        let stands = move |charge: &&Charge| {
            slowest.is_some_and(|slowest| charge.key == slowest.key || is_slower(charge, slowest))
        };
        decision.limits().map(|limit| &limit.charge).filter(|charge| charge.cost > 0).filter(stands)
    }

    /// Whether it gives up a place that it took earlier. It must not keep room under a wide limit while it waits for a narrow
    /// one. The other way round it must, or two limits could pass a large cost back and forth for ever.
    pub(super) fn leaves(&self, place: &Charge) -> bool {
        let Some(LimitDecision { charge: slowest, .. }) = self.slowest else { return true };
        let width = |own: &Charge| (Reverse(own.terms.per_count), own.rule.capacity / own.cost.max(1));
        match place.counts_slots() || slowest.counts_slots() {
            _ if place.key == slowest.key => false,
            true => width(place) > width(slowest),
            false => !is_slower(place, slowest),
        }
    }

    fn within(timing: Timing, limit: Option<&'a LimitDecision>, turn: Option<Duration>) -> Option<Self> {
        let allowed = timing.patience.time_for(limit.map(|limit| &limit.charge))?;
        let has_grace = turn.is_some() && !timing.waited.is_zero();
        let allowed = if has_grace { allowed.saturating_add(allowed / 10 + GRACE) } else { allowed };
        let left = allowed.saturating_sub(timing.waited).min(timing.until_stop.unwrap_or(Duration::MAX));
        (!left.is_zero() && turn.is_none_or(|turn| turn <= left)).then_some(Self { slowest: limit, turn, left })
    }
}

/// Whether requests like this one use up more of one rate than of another. Slots have no rate to compare.
fn is_slower(one: &Charge, other: &Charge) -> bool {
    let ms_each = |Charge { cost, rule, .. }: &Charge| *cost as f64 * rule.window_ms as f64 / rule.amount as f64;
    !one.counts_slots() && !other.counts_slots() && ms_each(one) >= ms_each(other)
}
