//! The arithmetic of limits, as pure functions of a counter's state and the time.
//!
//! Each file here has a twin in `store/redis/lua/`, and a differential test holds the two together.

mod ahead;
mod fixed_window;
mod holds;
mod meter;
mod sliding_log;
mod sliding_window;
mod token_bucket;

use serde::{Deserialize, Serialize};

pub(crate) use self::ahead::Ahead;
pub(crate) use self::fixed_window::FixedWindow;
pub(crate) use self::holds::{Hold, HoldName, Holds};
pub(crate) use self::meter::{Balance, Credit, Lot, Run, Source, Totals, Used, period_at};
pub(crate) use self::sliding_log::SlidingLog;
pub(crate) use self::sliding_window::SlidingWindow;
pub(crate) use self::token_bucket::TokenBucket;
use crate::bounds::LAST_STORED_MS;

/// As the `until` of a refund, it stands for the newest charges. It is the latest time that the scripts can hold.
pub(crate) const NEWEST: u64 = LAST_STORED_MS;

/// How a limit counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Algorithm {
    // Tickets hold a variant's position, so new ones go last.
    /// Remembers when each cost was admitted, so that no window ever holds more than the amount.
    #[default]
    SlidingLog,
    /// Estimates the last window from two counts.
    SlidingWindow,
    /// Allows a burst, then refills continuously.
    TokenBucket,
    /// Counts in windows aligned to the epoch or the calendar.
    FixedWindow,
    /// Counts requests in flight.
    Concurrency,
}

impl Algorithm {
    /// The name that a policy file uses. It is also part of every stored key's digest.
    pub fn name(self) -> &'static str {
        match self {
            Self::SlidingLog => "sliding-log",
            Self::SlidingWindow => "sliding-window",
            Self::TokenBucket => "token-bucket",
            Self::FixedWindow => "fixed-window",
            Self::Concurrency => "concurrency",
        }
    }
}

/// The numbers that one counter is held to, once the tier has picked a rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub(crate) algorithm: Algorithm,
    /// N, the amount in each window.
    pub(crate) amount: u64,
    /// W. For a calendar window it is the current period's length; for concurrency, the lease.
    pub(crate) window_ms: u64,
    /// N, or a token bucket's burst.
    pub(crate) capacity: u64,
    /// A calendar window's boundaries around the caller's time: this period's start, its end and the next one's end.
    /// The store's own clock chooses among them.
    pub(crate) calendar: Option<[u64; 3]>,
}

impl Rule {
    /// The most that may be used for `cost` still to fit, or `None` if it never can.
    #[inline]
    pub(crate) fn room_for(&self, cost: u64) -> Option<u64> {
        self.capacity.checked_sub(cost).filter(|_| self.capacity > 0)
    }
}

/// When a cost fits a counter. The later it does, the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Now,
    /// After this many milliseconds, if nothing else is charged meanwhile.
    After(u64),
    Never,
}

impl Fit {
    /// After `ms`, which may be now.
    #[cfg(feature = "redis")]
    pub(crate) fn after(ms: u64) -> Self {
        if ms == 0 { Self::Now } else { Self::After(ms) }
    }

    /// The wait, unless it is endless.
    pub(crate) fn wait_ms(self) -> Option<u64> {
        match self {
            Self::Now => Some(0),
            Self::After(ms) => Some(ms),
            Self::Never => None,
        }
    }
}

/// What a counter shows at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) used: u64,
    /// The wait until more is left than now, or 0 if there is no such time that we know of.
    pub(crate) refill_ms: u64,
    /// The wait until nothing is used.
    pub(crate) reset_ms: u64,
}

/// The state of one rate limit for one client. An algorithm is one implementation of this.
pub(crate) trait Count {
    /// What is used at `now`. It is rounded up, which keeps `used + cost <= capacity` exact for whole costs.
    fn used(&self, rule: &Rule, now: u64) -> u64;

    /// The shortest wait until at most `room` is used, given that more is used at `now`.
    fn wait(&self, rule: &Rule, room: u64, now: u64) -> u64;

    /// The wait until the last of `count` requests is admitted, if each is as soon as it fits. `cost` is what each costs,
    /// from 1 to the capacity.
    fn wait_for_many(&self, rule: &Rule, cost: u64, count: u64, now: u64) -> u64;

    /// Adds `cost`, even past the capacity.
    fn charge(&mut self, rule: &Rule, cost: u64, now: u64);

    /// Takes back up to `amount` of an earlier charge that stops counting at `until`, which is after `now`, or of
    /// the [`NEWEST`].
    fn refund(&mut self, rule: &Rule, amount: u64, until: u64, now: u64);

    #[inline]
    fn fit(&self, rule: &Rule, cost: u64, now: u64) -> Fit {
        match rule.room_for(cost) {
            None => Fit::Never,
            Some(room) if self.used(rule, now) <= room => Fit::Now,
            Some(room) => Fit::After(self.wait(rule, room, now)),
        }
    }

    #[inline]
    fn usage(&self, rule: &Rule, now: u64) -> Usage {
        let used @ 1.. = self.used(rule, now) else { return Usage::default() };
        // A client in debt has more left only once it is under the capacity again.
        let refill_ms = used.min(rule.capacity).checked_sub(1).map_or(0, |room| self.wait(rule, room, now));
        Usage { used, refill_ms, reset_ms: self.wait(rule, 0, now) }
    }
}

/// The state of any algorithm that counts over time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Counter {
    Log(Box<SlidingLog>),
    Window(SlidingWindow),
    Bucket(TokenBucket),
    Fixed(FixedWindow),
}

macro_rules! dispatch {
    ($counter:expr, $state:ident => $call:expr) => {
        match $counter {
            Counter::Log($state) => $call,
            Counter::Window($state) => $call,
            Counter::Bucket($state) => $call,
            Counter::Fixed($state) => $call,
        }
    };
}

impl Counter {
    /// An unused counter, or `None` for concurrency, which counts [`Holds`] alone.
    pub(crate) fn new(algorithm: Algorithm) -> Option<Self> {
        match algorithm {
            Algorithm::SlidingLog => Some(Self::Log(Box::default())),
            Algorithm::SlidingWindow => Some(Self::Window(SlidingWindow::default())),
            Algorithm::TokenBucket => Some(Self::Bucket(TokenBucket::default())),
            Algorithm::FixedWindow => Some(Self::Fixed(FixedWindow::default())),
            Algorithm::Concurrency => None,
        }
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Log(log) => log.heap_bytes(),
            Self::Window(_) | Self::Bucket(_) | Self::Fixed(_) => 0,
        }
    }
}

impl Count for Counter {
    #[inline]
    fn used(&self, rule: &Rule, now: u64) -> u64 {
        dispatch!(self, state => state.used(rule, now))
    }

    fn wait(&self, rule: &Rule, room: u64, now: u64) -> u64 {
        dispatch!(self, state => state.wait(rule, room, now))
    }

    fn wait_for_many(&self, rule: &Rule, cost: u64, count: u64, now: u64) -> u64 {
        dispatch!(self, state => state.wait_for_many(rule, cost, count, now))
    }

    #[inline]
    fn charge(&mut self, rule: &Rule, cost: u64, now: u64) {
        dispatch!(self, state => state.charge(rule, cost, now))
    }

    fn refund(&mut self, rule: &Rule, amount: u64, until: u64, now: u64) {
        dispatch!(self, state => state.refund(rule, amount, until, now))
    }

    // These two choose the algorithm once, so that its steps can share their arithmetic.

    #[inline]
    fn fit(&self, rule: &Rule, cost: u64, now: u64) -> Fit {
        dispatch!(self, state => state.fit(rule, cost, now))
    }

    #[inline]
    fn usage(&self, rule: &Rule, now: u64) -> Usage {
        dispatch!(self, state => state.usage(rule, now))
    }
}

/// The exact product of two stored numbers.
#[inline]
fn product(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

/// `value / divisor`, rounded down. Most values fit 64 bits, where division is several times faster.
///
/// Only a counter that was damaged in Redis gives a quotient past 2^53. It stops there, so that sums cannot overflow.
#[inline(always)]
fn div_down(value: u128, divisor: u64) -> u64 {
    const MOST: u64 = 1 << 53;
    match u64::try_from(value) {
        Ok(small) => MOST.min(small / divisor),
        Err(_) => u128::from(MOST).min(value / u128::from(divisor)) as u64,
    }
}

/// The same, rounded up.
#[inline(always)]
fn div_up(value: u128, divisor: u64) -> u64 {
    div_down(value + u128::from(divisor - 1), divisor)
}
