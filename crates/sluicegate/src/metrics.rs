//! What the limiter counts about itself.

use crate::{Decision, Policy};

/// Lasts as long as the store.
#[derive(Default)]
pub(crate) struct Metrics;

/// The handles of one policy's limits.
pub(crate) struct PolicyMetrics;

pub(crate) struct Timer;

impl Metrics {
    pub(crate) fn for_policy(&self, _: &Policy) -> PolicyMetrics {
        PolicyMetrics
    }

    #[inline]
    pub(crate) fn start(&self) -> Timer {
        Timer
    }

    pub(crate) fn reloaded(&self, _: bool) {}
}

impl PolicyMetrics {
    #[inline]
    pub(crate) fn record(&self, _: &Decision, _: Timer) {}
}
