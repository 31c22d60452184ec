//! The recorder's place in a build without the `metrics` feature.

#[path = "waits.rs"]
mod waits;

pub(crate) use self::waits::WaitEnd;
use crate::{Decision, Policy};

#[derive(Default)]
pub(crate) struct Recorder {}

pub(crate) struct PolicyRecorder;

pub(crate) struct Timer;

impl Recorder {
    pub(crate) fn for_policy(&self, _: &Policy) -> PolicyRecorder {
        PolicyRecorder
    }

    #[inline]
    pub(crate) fn start(&self) -> Timer {
        Timer
    }

    pub(crate) fn reloaded(&self, _: bool) {}

    pub(crate) fn count_wait(&self, _: WaitEnd, _: std::time::Duration) {}
}

impl PolicyRecorder {
    #[inline]
    pub(crate) fn record(&self, _: &Decision, _: Timer) {}
}
