//! Tokens missing from a bucket that refills continuously.
//!
//! Tokens are counted in parts of 1/W, so that a rate of N per W refills exactly N parts each millisecond.

use super::{Count, Rule, div_up, product};
use crate::bounds::{MAX_REFILL_MS, MAX_USED};

/// Packed into 28 bytes, which keeps a key of the memory store under 64.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(Rust, packed(4))]
pub(crate) struct TokenBucket {
    /// The time of the last charge.
    at: u64,
    /// N at the last charge. Refilling at no less than this means that an expired key would have been full anyway.
    amount: u64,
    /// The parts missing at `at`: a 96-bit number.
    missing_low: u64,
    missing_high: u32,
}

impl TokenBucket {
    #[inline]
    pub(crate) fn new(at: u64, amount: u64, missing: u128) -> Self {
        Self { at, amount, missing_low: missing as u64, missing_high: (missing >> 64) as u32 }
    }

    /// What [`new`](Self::new) makes it from.
    #[cfg(feature = "file")]
    pub(crate) fn parts(self) -> (u64, u64, u128) {
        (self.at, self.amount, u128::from(self.missing_high) << 64 | u128::from(self.missing_low))
    }

    /// Parts refilled in a millisecond.
    #[inline]
    fn speed(&self, rule: &Rule) -> u64 {
        rule.amount.max(self.amount).max(1)
    }

    #[inline]
    fn missing(&self, rule: &Rule, now: u64) -> u128 {
        let then = u128::from(self.missing_high) << 64 | u128::from(self.missing_low);
        then.saturating_sub(product(now.saturating_sub(self.at), self.speed(rule)))
    }
}

impl Count for TokenBucket {
    #[inline]
    fn used(&self, rule: &Rule, now: u64) -> u64 {
        div_up(self.missing(rule, now), rule.window_ms)
    }

    #[inline]
    fn wait(&self, rule: &Rule, room: u64, now: u64) -> u64 {
        let to_refill = self.missing(rule, now) - product(room, rule.window_ms);
        self.at.saturating_sub(now) + div_up(to_refill, self.speed(rule))
    }

    fn wait_for_many(&self, rule: &Rule, cost: u64, count: u64, now: u64) -> u64 {
        let needed = self.missing(rule, now) + product(cost.saturating_mul(count), rule.window_ms);
        let to_refill = needed.saturating_sub(product(rule.capacity, rule.window_ms));
        self.at.saturating_sub(now) + div_up(to_refill, self.speed(rule))
    }

    #[inline]
    fn charge(&mut self, rule: &Rule, cost: u64, now: u64) {
        let mut missing = self.missing(rule, now) + product(cost, rule.window_ms);
        if missing > product(rule.capacity, rule.window_ms) {
            missing = missing.min(product(most_debt(rule), rule.window_ms));
        }
        *self = Self::new(now.max(self.at), rule.amount, missing);
    }

    fn refund(&mut self, rule: &Rule, amount: u64, until: u64, now: u64) {
        // Tokens are refilled in the order they were taken, so the charge's own are the last before `until`.
        let at = now.max(self.at);
        let unrefilled = product(until.saturating_sub(at), rule.amount);
        let missing = self.missing(rule, now).saturating_sub(unrefilled.min(product(amount, rule.window_ms)));
        *self = Self::new(at, self.amount, missing);
    }
}

/// Debt stops at what the longest refill could pay off, which keeps every wait in range.
#[cold]
fn most_debt(rule: &Rule) -> u64 {
    MAX_USED.min(rule.amount.saturating_mul(MAX_REFILL_MS.div_ceil(rule.window_ms)))
}
