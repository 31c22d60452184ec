//! How many values fell under each of a few bounds.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Shared by all threads, so it suits what is sampled, or happens once for each call to the store.
pub(crate) struct Histogram {
    bounds: &'static [u64],
    /// One for each bound, and one for what is above them all.
    counts: Box<[AtomicU64]>,
    sum: AtomicU64,
}

/// A histogram at one moment.
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
pub(crate) struct Buckets {
    pub(crate) bounds: &'static [u64],
    /// Not cumulative. The last is of the values above every bound.
    pub(crate) counts: Vec<u64>,
    pub(crate) sum: u64,
}

impl Histogram {
    /// `bounds` ascend, and are inclusive.
    pub(crate) fn new(bounds: &'static [u64]) -> Self {
        Self { bounds, counts: (0..=bounds.len()).map(|_| AtomicU64::new(0)).collect(), sum: AtomicU64::new(0) }
    }

    pub(crate) fn observe(&self, value: u64) {
        self.counts[self.bounds.partition_point(|bound| *bound < value)].fetch_add(1, Relaxed);
        self.sum.fetch_add(value, Relaxed);
    }

    pub(crate) fn read(&self) -> Buckets {
        let counts = self.counts.iter().map(|count| count.load(Relaxed)).collect();
        Buckets { bounds: self.bounds, counts, sum: self.sum.load(Relaxed) }
    }
}
