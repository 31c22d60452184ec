//! Counters that threads add to without waiting for each other.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use thread_local::ThreadLocal;

/// `N` counters, of which each thread has its own copy. A thread that ends leaves its copy to the next one.
#[derive(Default)]
pub(super) struct Counters<const N: usize>(ThreadLocal<Row<N>>);

/// Aligned so that no two threads write to one cache line, or to a pair that is fetched together.
#[repr(align(128))]
struct Row<const N: usize>([AtomicU64; N]);

impl<const N: usize> Counters<N> {
    #[inline]
    pub(super) fn increment(&self, index: usize) {
        let counter = &self.0.get_or(|| Row([const { AtomicU64::new(0) }; N])).0[index];
        // No other thread writes it, so this need not be a locked addition.
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    pub(super) fn totals(&self) -> [u64; N] {
        self.0.iter().fold([0; N], |sums, row| std::array::from_fn(|index| sums[index] + row.0[index].load(Relaxed)))
    }
}
