//! Counts each decision, at the cost of a few plain additions.

mod counters;
mod waits;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smol_str::SmolStr;

use self::counters::Counters;
pub(crate) use self::waits::WaitEnd;
use crate::histogram::{Buckets, Histogram};
use crate::store::DecidedBy;
use crate::{Decision, Policy, Reason};

/// Two readings of the clock cost half as much as a decision in memory, so one in this many is timed.
/// It is prime, so that it does not keep step with a pattern in the traffic.
const TIMED_ONE_IN: u8 = 61;

#[rustfmt::skip]
const LATENCY_BOUNDS_NS: &[u64] = &[
    250, 1_000, 5_000, 25_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000, 10_000_000, 25_000_000,
    50_000_000, 100_000_000, 250_000_000, 1_000_000_000,
];

const WAIT_BOUNDS_MS: &[u64] = &[10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000];

/// In the order of their declaration.
pub(crate) const REASONS: [Reason; 6] = [
    Reason::OverLimit,
    Reason::Unavailable,
    Reason::Banned,
    Reason::NeverFits,
    Reason::MissingAttribute,
    Reason::Blocked,
];

/// What became of a request under one limit.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Admitted,
    Refused,
    /// A shadow limit had no room.
    WouldRefuse,
    /// This limit had room, but was not charged.
    RefusedByAnother,
}

impl Outcome {
    pub(crate) const LABELS: [&str; 4] = ["admitted", "refused", "would-refuse", "refused-by-another"];
}

type Outcomes = Counters<{ Outcome::LABELS.len() }>;

/// Lasts as long as the store.
#[derive(Default)]
pub(crate) struct Recorder {
    overall: Arc<Overall>,
    /// By limit and tier. Policies own the counters, so those that a reload keeps go on counting and the rest end.
    limits: Mutex<BTreeMap<(SmolStr, SmolStr), Weak<Outcomes>>>,
    /// Those that failed, then those that succeeded.
    swaps: [AtomicU64; 2],
    untrusted_forwards: Counters<1>,
    missing_costs: Counters<1>,
}

struct Overall {
    admitted: Counters<1>,
    refused: Counters<{ REASONS.len() }>,
    degraded: Counters<1>,
    latency: Histogram,
    waits: Counters<{ WaitEnd::LABELS.len() }>,
    /// Of the requests that waited and were admitted.
    delays: Histogram,
}

/// The counters of one policy, by the position of the limit. Its default tier comes first.
pub(crate) struct PolicyRecorder {
    overall: Arc<Overall>,
    limits: Box<[Box<[Arc<Outcomes>]>]>,
}

pub(crate) struct Timer(Option<Instant>);

/// The counts at one moment.
pub(crate) struct Totals {
    pub(crate) admitted: u64,
    pub(crate) refused: [(&'static str, u64); REASONS.len()],
    pub(crate) degraded: u64,
    pub(crate) latency_ns: Buckets,
    /// By [`WaitEnd`].
    pub(crate) waits: [u64; WaitEnd::LABELS.len()],
    pub(crate) delays_ms: Buckets,
    /// By limit and tier, then by [`Outcome`].
    pub(crate) limits: Vec<((SmolStr, SmolStr), [u64; Outcome::LABELS.len()])>,
    pub(crate) swaps: [(&'static str, u64); 2],
    pub(crate) untrusted_forwards: u64,
    pub(crate) missing_costs: u64,
}

/// The main counts alone. Each pair is those admitted and those refused, or that a shadow would have refused.
pub(crate) struct Sums {
    pub(crate) requests: [u64; 2],
    pub(crate) degraded: u64,
    /// How many requests were admitted after a wait, and their waits together in milliseconds.
    pub(crate) delays: [u64; 2],
    pub(crate) limits: BTreeMap<SmolStr, [u64; 2]>,
}

impl Recorder {
    pub(crate) fn for_policy(&self, policy: &Policy) -> PolicyRecorder {
        let mut known = self.limits.lock();
        known.retain(|_, counters| counters.strong_count() > 0);
        let mut counters_of = |limit: &str, tier: &str| {
            let slot = known.entry((limit.into(), tier.into())).or_default();
            let counters = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&counters);
            counters
        };
        let limits = policy.limits().map(|limit| {
            let tiers = ["default"].into_iter().chain(limit.tiers().map(|(tier, _)| tier));
            tiers.map(|tier| counters_of(limit.name(), tier)).collect()
        });
        PolicyRecorder { overall: self.overall.clone(), limits: limits.collect() }
    }

    #[inline]
    pub(crate) fn start(&self) -> Timer {
        thread_local!(static UNTIL_TIMED: Cell<u8> = const { Cell::new(0) });
        let left = UNTIL_TIMED.get();
        UNTIL_TIMED.set(left.checked_sub(1).unwrap_or(TIMED_ONE_IN - 1));
        Timer((left == 0).then(Instant::now))
    }

    pub(crate) fn reloaded(&self, succeeded: bool) {
        self.swaps[usize::from(succeeded)].fetch_add(1, Relaxed);
    }

    pub(crate) fn count_untrusted_forward(&self) {
        self.untrusted_forwards.increment(0);
    }

    pub(crate) fn count_missing_cost(&self) {
        self.missing_costs.increment(0);
    }

    pub(crate) fn count_wait(&self, end: WaitEnd, waited: Duration) {
        self.overall.waits.increment(end as usize);
        if matches!(end, WaitEnd::Admitted) {
            self.overall.delays.observe(waited.as_millis() as u64);
        }
    }

    /// How many requests have been decided.
    #[cfg(feature = "redis")]
    pub(crate) fn decisions(&self) -> u64 {
        self.requests().iter().sum()
    }

    pub(crate) fn sums(&self) -> Sums {
        let mut limits = BTreeMap::<_, [u64; 2]>::new();
        for ((limit, _), counters) in &*self.limits.lock() {
            let Some(counts) = counters.upgrade().map(|live| live.totals()) else { continue };
            let [admitted, refused] = limits.entry(limit.clone()).or_default();
            *admitted += counts[Outcome::Admitted as usize];
            *refused += counts[Outcome::Refused as usize] + counts[Outcome::WouldRefuse as usize];
        }
        let Buckets { counts, sum, .. } = self.overall.delays.read();
        let (degraded, delays) = (self.overall.degraded.totals()[0], [counts.iter().sum(), sum]);
        Sums { requests: self.requests(), degraded, delays, limits }
    }

    fn requests(&self) -> [u64; 2] {
        [self.overall.admitted.totals()[0], self.overall.refused.totals().iter().sum()]
    }

    pub(crate) fn read(&self) -> Totals {
        let Overall { admitted, refused, degraded, latency, waits, delays } = &*self.overall;
        let refused = refused.totals();
        let limits = self.limits.lock();
        Totals {
            admitted: admitted.totals()[0],
            refused: REASONS.map(|reason| (reason.name(), refused[reason as usize])),
            degraded: degraded.totals()[0],
            latency_ns: latency.read(),
            waits: waits.totals(),
            delays_ms: delays.read(),
            untrusted_forwards: self.untrusted_forwards.totals()[0],
            missing_costs: self.missing_costs.totals()[0],
            limits: limits.iter().filter_map(|(name, live)| Some((name.clone(), live.upgrade()?.totals()))).collect(),
            swaps: [("succeeded", self.swaps[1].load(Relaxed)), ("failed", self.swaps[0].load(Relaxed))],
        }
    }
}

impl PolicyRecorder {
    #[inline(always)]
    pub(crate) fn record(&self, decision: &Decision, timer: Timer) {
        let allowed = decision.allowed();
        let mut degraded = decision.lacks_accounts;
        for limit in decision.limits.iter() {
            let outcome = match (limit.allowed(), limit.charge.terms.shadow) {
                (true, _) if allowed => Outcome::Admitted,
                (true, _) => Outcome::RefusedByAnother,
                (false, false) => Outcome::Refused,
                (false, true) => Outcome::WouldRefuse,
            };
            self.limits[limit.charge.terms.position][limit.charge.terms.tier.map_or(0, |tier| tier + 1)]
                .increment(outcome as usize);
            degraded |= !limit.charge.terms.shadow && limit.verdict.decided_by != DecidedBy::Store;
        }
        match if allowed { None } else { decision.reason() } {
            None => self.overall.admitted.increment(0),
            Some(reason) => self.overall.refused.increment(reason as usize),
        }
        if degraded {
            self.overall.degraded.increment(0);
        }
        if let Some(started) = timer.0 {
            self.overall.latency.observe(started.elapsed().as_nanos() as u64);
        }
    }
}

impl Default for Overall {
    fn default() -> Self {
        Self {
            admitted: Counters::default(),
            refused: Counters::default(),
            degraded: Counters::default(),
            latency: Histogram::new(LATENCY_BOUNDS_NS),
            waits: Counters::default(),
            delays: Histogram::new(WAIT_BOUNDS_MS),
        }
    }
}
