//! Which of a client's periods an operation concerns. `redis/lua/meter_turn.lua` is its twin.

use crate::algorithm::{FixedWindow, Rule, Totals, period_at};
use crate::store::meter::{Meter, PeriodId};

#[derive(Clone, Copy)]
pub(in crate::store::memory) struct PeriodChoice<'a> {
    pub(in crate::store::memory) meter: &'a Meter,
    pub(in crate::store::memory) rule: &'a Rule,
    /// Whether it is an amendment, whose rule may be older than the period's.
    pub(in crate::store::memory) amends: bool,
    /// The end of the period, if that is over. Otherwise it is the current one.
    pub(in crate::store::memory) ended: Option<u64>,
    /// The limit's plain counter, if its window is open. What it counted before the limit was metered is taken over.
    pub(in crate::store::memory) counter: Option<FixedWindow>,
    pub(in crate::store::memory) now: u64,
}

impl PeriodChoice<'_> {
    /// A period that has begun keeps its end, whatever the time zone or the billing day has since become.
    pub(super) fn period(&self, latest: Option<PeriodId>) -> PeriodId {
        let Meter { digest, window_ms, .. } = *self.meter;
        let latest = latest.filter(|own| own.window_ms == window_ms && self.now < own.end);
        let known = self.ended.or(latest.map(|own| own.end)).or(self.counter.map(|counter| counter.end));
        PeriodId { digest, end: known.unwrap_or_else(|| period_at(self.rule, self.now)[1]), window_ms }
    }

    /// A period with nothing used. It starts no earlier than the client's `latest` ended.
    pub(super) fn open(&self, PeriodId { end, window_ms, .. }: PeriodId, latest: Option<PeriodId>) -> Totals {
        let [start, next_end] = match period_at(self.rule, self.now.min(end.saturating_sub(1))) {
            [start, own_end, next_end] if own_end == end => [start, next_end],
            _ => [end.saturating_sub(self.rule.window_ms), end + self.rule.window_ms],
        };
        let before = latest.filter(|latest| latest.window_ms == window_ms && latest.end < end);
        Totals { start: before.map_or(start, |before| start.max(before.end)), end, next_end, ..Totals::default() }
    }

    pub(super) fn rate(&self, totals: &Totals) -> u64 {
        self.rule.capacity.max(if self.amends { totals.rate } else { 0 })
    }

    pub(super) fn unmetered(&self, totals: &Totals) -> u64 {
        let counter = self.counter.filter(|counter| counter.end == totals.end);
        counter.map_or(0, |counter| counter.count.saturating_sub(totals.used.included))
    }
}
