//! What Redis last said of each counter, which is where this instance's share starts from in an outage.

use parking_lot::{Mutex, MutexGuard};

use super::table::{Table, Worth};
use crate::algorithm::Fit;
use crate::store::{Amendment, Change, Charge, Key, Verdict};

/// With this many, growing one takes about a millisecond.
const MAX_SHARDS: usize = 64;
const MIN_SHARD_BYTES: usize = 256 << 10;

pub(super) struct HeardCounts(Box<[Mutex<Table<Heard>>]>);

/// Its times are on the limiter's clock.
#[derive(Clone, Copy, Default)]
pub(super) struct Heard {
    /// For a meter, of the [window](Charge::as_window) that would judge as it does.
    pub(super) used: u64,
    credit: u64,
    /// When some of that expires, or the period ends. A share starts again then, and must not have the credit again.
    credit_until: u64,
    pub(super) at: u64,
    /// When nothing will be used any more.
    pub(super) until: u64,
    pub(super) banned_until: u64,
    /// The low bits of Redis's time, which puts replies in order whichever caller wakes first.
    stamp: u32,
    /// The logarithm of the window or of the ban, whichever is longer.
    span: u8,
    /// Whether no share has started from it yet.
    pub(super) is_news: bool,
}

impl HeardCounts {
    pub(super) fn new(max_bytes: usize) -> Self {
        let shards = (max_bytes / MIN_SHARD_BYTES).clamp(1, MAX_SHARDS);
        Self((0..shards).map(|_| Table::new(max_bytes / shards).into()).collect())
    }

    pub(super) fn hear(&self, charge: &Charge, verdict: &Verdict, now: u64) {
        let ban_ms = match verdict.fit {
            _ if !verdict.banned => 0,
            Fit::After(ms) => ms,
            // A cost that never fits has no wait to show the ban's end, so assume a whole ban.
            Fit::Now | Fit::Never => charge.terms.ban_ms,
        };
        let heard = Heard {
            used: verdict.usage.used,
            credit: verdict.balance.map_or(0, |balance| balance.credit),
            credit_until: verdict
                .balance
                .map_or(0, |own| now + own.credit_until.min(own.end).saturating_sub(verdict.at)),
            at: now,
            until: now + verdict.usage.reset_ms,
            banned_until: if ban_ms > 0 { now + ban_ms.min(charge.terms.ban_ms) } else { 0 },
            stamp: verdict.at as u32,
            span: charge.rule.window_ms.max(ban_ms).ilog2() as u8,
            is_news: true,
        };
        let mut shard = self.shard(&charge.key);
        match shard.entries.get_mut(&charge.key) {
            Some(known) if heard.is_older_than(known) => {}
            Some(known) => *known = heard,
            None => drop(shard.insert(charge.key, heard, now)),
        }
    }

    /// Follows an amendment that Redis has made, since its reply gives no figures.
    pub(super) fn amend(&self, amendment: &Amendment) {
        let entries = &mut self.shard(&amendment.key).entries;
        match (amendment.change, entries.get_mut(&amendment.key)) {
            (Change::Reset, _) => drop(entries.swap_remove(&amendment.key)),
            (Change::Unban, Some(heard)) => heard.banned_until = 0,
            (Change::Grant { lot, .. }, Some(heard)) => {
                (heard.credit, heard.credit_until) = (heard.credit + lot.amount, heard.credit_until.min(lot.expires));
            }
            (change, Some(heard)) => heard.used = heard.used.saturating_add_signed(change.difference()),
            (_, None) => {}
        }
    }

    /// What was last heard of a counter, which is then no longer news.
    pub(super) fn recall(&self, key: &Key) -> Option<Heard> {
        self.shard(key).entries.get_mut(key).map(|heard| std::mem::replace(heard, Heard { is_news: false, ..*heard }))
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|shard| shard.lock().bytes()).sum()
    }

    fn shard(&self, key: &Key) -> MutexGuard<'_, Table<Heard>> {
        self.0[usize::from(key.digest[0]) % self.0.len()].lock()
    }
}

impl Heard {
    /// The credit that the client can still be trusted to have.
    pub(super) fn credit(&self, now: u64) -> u64 {
        if now < self.credit_until { self.credit } else { 0 }
    }

    /// Whether this would undo newer knowledge. The other way round is harmless: the count is only too high for a while.
    fn is_older_than(&self, other: &Self) -> bool {
        const LONGEST_OVERTAKING_MS: u32 = 1000;
        let is_less =
            self.used < other.used || self.credit > other.credit || self.banned_until == 0 && other.banned_until > 0;
        is_less && other.stamp.wrapping_sub(self.stamp) < LONGEST_OVERTAKING_MS
    }
}

impl Worth for Heard {
    /// Long windows stay first, since they are the ones that an outage would renew for longest.
    fn worth(&self, now: u64) -> Option<(u64, u64)> {
        (self.until.max(self.banned_until) > now || self.credit(now) > 0).then_some((self.span.into(), self.used))
    }
}
