//! Whether a refused request is to wait, for which counter, and in which lines.

use std::cmp::Reverse;
use std::time::Duration;

use crate::policy::Limit;
use crate::store::{Charge, Key};
use crate::{Decision, LimitDecision, Policy, Reason};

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

/// A refusal, with what is needed to judge it.
#[derive(Clone, Copy)]
pub(super) struct RefusedWaiter<'a> {
    pub(super) decision: &'a Decision,
    pub(super) policy: &'a Policy,
    pub(super) patience: Patience,
    pub(super) waited: Duration,
}

/// What a request that is to wait can expect.
pub(super) struct Prospect<'a> {
    refusal: RefusedWaiter<'a>,
    /// The limit that it waits for now. Under an operator's ban there is none.
    pub(super) awaited: Option<&'a LimitDecision>,
    /// The wait for its turn there, or `None` if nobody can know: a slot must come free, or the store come back.
    pub(super) turn: Option<Duration>,
    /// How much longer it may wait.
    pub(super) left: Duration,
}

impl<'a> RefusedWaiter<'a> {
    /// `None` unless each limit that refuses the request may have room for it in time, and before any stop.
    ///
    /// It goes on waiting for the counter that it `awaits` for as long as that refuses it. If it moved to a slower one, so
    /// would all behind it, and then back. Otherwise it waits for the slowest, or of equals for the narrowest.
    pub(super) fn prospect(self, awaits: Option<Key>, until_stop: Duration) -> Option<Prospect<'a>> {
        if self.decision.block.is_some() {
            return self.within(None, Some(self.decision.retry_after()?), until_stop);
        }
        let of_limit = |limit: &'a LimitDecision| {
            let turn = match limit.reason() {
                Some(Reason::Unavailable) if self.patience == Patience::OfPolicy => return None,
                Some(Reason::Unavailable) => None,
                _ => Some(limit.retry_after()?).filter(|_| !limit.charge.counts_slots()),
            };
            let rank = (Some(limit.charge.key) == awaits, turn, Reverse(self.width(&limit.charge)));
            Some((rank, self.within(Some(limit), turn, until_stop)?))
        };
        let each: Vec<_> = self.decision.limits().filter(|own| !own.allowed()).map(of_limit).collect::<Option<_>>()?;
        each.into_iter().max_by_key(|(rank, _)| *rank).map(|(_, prospect)| prospect)
    }

    fn within(
        self,
        awaited: Option<&'a LimitDecision>,
        turn: Option<Duration>,
        until_stop: Duration,
    ) -> Option<Prospect<'a>> {
        let allowed = self.patience.time_for(awaited.map(|limit| &limit.charge))?;
        let grace = if turn.is_some() { allowed / 10 + GRACE } else { Duration::ZERO };
        let left = allowed.saturating_add(grace).saturating_sub(self.waited).min(until_stop);
        let latest_turn = if self.waited.is_zero() { left.min(allowed) } else { left };
        let is_in_time = !left.is_zero() && turn.is_none_or(|turn| turn <= latest_turn);
        is_in_time.then_some(Prospect { refusal: self, awaited, turn, left })
    }

    fn limit(self, charge: &Charge) -> &'a Limit {
        &self.policy.limits[charge.terms.position]
    }

    /// A counter is wider if more clients share it, or else if it has room for more such requests.
    fn width(self, charge: &Charge) -> (Reverse<usize>, u64) {
        (Reverse(self.limit(charge).per.len()), charge.rule.capacity / charge.cost.max(1))
    }
}

impl<'a> Prospect<'a> {
    /// The charges with which it stands in line. Beside the awaited one, these are to the rates that the requests behind it
    /// would run into next, so that their turns are foreseen. It keeps no room where that could hold up other traffic.
    pub(super) fn lines(&self) -> impl Iterator<Item = &'a Charge> {
        let stands = |charge: &&Charge| {
            let Some(LimitDecision { charge: awaited, .. }) = self.awaited else { return false };
            let is_own = self.refusal.limit(charge).is_within(self.refusal.limit(awaited));
            // A short window that lets nobody wait would refuse a line that passes it easily, one by one.
            let binds = self.refusal.patience.time_for(Some(charge)).is_some()
                || Duration::from_millis(charge.rule.window_ms) > self.left;
            charge.cost > 0 && (charge.key == awaited.key || (is_own && binds && !charge.counts_slots()))
        };
        self.charges().filter(stands)
    }

    /// Whether it gives up a place that it took earlier. It must not keep room in a wide counter while it waits for a narrow
    /// one. The other way round it must, or two limits could pass a large cost back and forth for ever.
    pub(super) fn leaves(&self, place: Key) -> bool {
        let Some((charge, awaited)) = self.charges().find(|own| own.key == place).zip(self.awaited) else {
            return true;
        };
        self.refusal.width(charge) > self.refusal.width(&awaited.charge) && self.lines().all(|own| own.key != place)
    }

    /// Whether all clients share the counter that it waits for.
    pub(super) fn is_shared(&self) -> bool {
        self.awaited.is_some_and(|own| self.refusal.limit(&own.charge).per.is_empty())
    }

    fn charges(&self) -> impl Iterator<Item = &'a Charge> + use<'a> {
        self.refusal.decision.limits().map(|limit| &limit.charge)
    }
}
