//! The limits' arithmetic turned around: from a client's requests to the least amount that admits them all.
//!
//! A property test holds each answer to the engine's: that amount refuses nothing, and one less refuses something.

mod bucket;

use std::collections::VecDeque;

use sluicegate::Algorithm;

use self::bucket::Bucket;

/// Above this amount, the sliding log rounds times up to this fraction of its window.
pub(super) const MAX_EXACT_AMOUNT: u64 = 1000;
/// The peak of a client that no rate would admit, because it overdraws a bucket's `burst` in one instant.
pub(super) const NO_RATE: u64 = u64::MAX;

/// One request, as one limit counts it.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub(super) at_ms: u64,
    pub(super) cost: u64,
    /// A request that is refunded must fit, but leaves nothing behind.
    pub(super) refunded: bool,
    pub(super) window_ms: u64,
    /// A token bucket's capacity, if the policy sets it apart from the rate.
    pub(super) burst: Option<u64>,
}

impl Charge {
    fn kept(self) -> u64 {
        if self.refunded { 0 } else { self.cost }
    }
}

/// The least amount that admits a client. Only for the sliding log do the two differ.
#[derive(Clone, Copy, Default)]
pub(super) struct Peak {
    /// What holds for amounts up to [`MAX_EXACT_AMOUNT`].
    pub(super) exact: u64,
    /// What holds above it.
    pub(super) rounded: u64,
    /// The most that was asked of a token bucket in one instant.
    pub(super) at_once: u64,
}

impl Peak {
    fn of(amount: u64) -> Self {
        Self { exact: amount, rounded: amount, at_once: 0 }
    }

    pub(super) fn raise(&mut self, other: Self) {
        self.exact = self.exact.max(other.exact);
        self.rounded = self.rounded.max(other.rounded);
        self.at_once = self.at_once.max(other.at_once);
    }
}

/// One client's usage under one limit, as if nothing were ever refused.
pub(super) enum Meter {
    /// The exact log is dropped once it has passed [`MAX_EXACT_AMOUNT`], so neither outgrows the engine's.
    Log {
        exact: Option<Log>,
        rounded: Log,
    },
    Sliding {
        window: u64,
        current: u64,
        previous: u64,
    },
    Fixed {
        end_ms: u64,
        count: u64,
    },
    Bucket(Bucket),
}

impl Meter {
    /// `None` for concurrency, which a log cannot measure.
    pub(super) fn new(algorithm: Algorithm) -> Option<Self> {
        match algorithm {
            Algorithm::SlidingLog => Some(Self::Log { exact: Some(Log::default()), rounded: Log::default() }),
            Algorithm::SlidingWindow => Some(Self::Sliding { window: 0, current: 0, previous: 0 }),
            Algorithm::FixedWindow => Some(Self::Fixed { end_ms: 0, count: 0 }),
            Algorithm::TokenBucket => Some(Self::Bucket(Bucket::default())),
            _ => None,
        }
    }

    /// What it takes to admit this charge. `period_end_ms` gives the end of a calendar window.
    pub(super) fn add(&mut self, charge: Charge, period_end_ms: impl FnOnce() -> Option<u64>) -> Peak {
        let Charge { at_ms, cost, window_ms, .. } = charge;
        let left_ms = || window_ms - at_ms % window_ms;
        match self {
            Self::Log { exact: log, rounded } => {
                let rounded = rounded.add(charge, at_ms.next_multiple_of(window_ms.div_ceil(MAX_EXACT_AMOUNT)));
                let exact = log.as_mut().map_or(MAX_EXACT_AMOUNT + 1, |log| log.add(charge, at_ms));
                log.take_if(|_| exact > MAX_EXACT_AMOUNT);
                Peak { exact, rounded, at_once: 0 }
            }
            Self::Sliding { window, current, previous } => {
                (*current, *previous) = match at_ms / window_ms - *window {
                    0 => (*current, *previous),
                    1 => (0, *current),
                    _ => (0, 0),
                };
                *window = at_ms / window_ms;
                let fading = (u128::from(*previous) * u128::from(left_ms())).div_ceil(u128::from(window_ms));
                Peak::of(count(current, charge).saturating_add(fading as u64))
            }
            Self::Fixed { end_ms, count: used } => {
                if at_ms >= *end_ms {
                    (*end_ms, *used) = (period_end_ms().unwrap_or_else(|| at_ms + left_ms()), 0);
                }
                Peak::of(count(used, charge))
            }
            Self::Bucket(bucket) => {
                let at_once = bucket.taken_at(at_ms).saturating_add(cost);
                Peak { at_once, ..Peak::of(bucket.add(charge)) }
            }
        }
    }
}

/// The costs in the last window, by time.
#[derive(Default)]
pub(super) struct Log {
    entries: VecDeque<(u64, u64)>,
    total: u64,
}

impl Log {
    fn add(&mut self, charge: Charge, entry_ms: u64) -> u64 {
        while let Some((_, cost)) = self.entries.pop_front_if(|(at_ms, _)| *at_ms + charge.window_ms <= charge.at_ms) {
            self.total = self.total.saturating_sub(cost);
        }
        match self.entries.back_mut() {
            _ if charge.kept() == 0 => {}
            Some((at_ms, cost)) if *at_ms == entry_ms => *cost = cost.saturating_add(charge.cost),
            _ => self.entries.push_back((entry_ms, charge.cost)),
        }
        count(&mut self.total, charge)
    }
}

/// Adds what the charge leaves to `used`, and returns the room that it needed.
fn count(used: &mut u64, charge: Charge) -> u64 {
    let needed = used.saturating_add(charge.cost);
    *used = used.saturating_add(charge.kept());
    needed
}
