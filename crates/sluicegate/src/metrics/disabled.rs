//! The recorder's place in a build without the `metrics` feature.

use crate::{Decision, Policy};

#[derive(Default)]
pub(crate) struct Metrics {}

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
