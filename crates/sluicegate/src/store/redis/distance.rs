//! How long a round trip to a server takes, and what `store.timeout` that calls for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::failure::{Failure, FailureKind};

/// A server's recent round trip. It falls at once and rises slowly, so that one pause does not look like distance.
#[derive(Default)]
pub(super) struct RoundTrip {
    /// 0 before the first reply.
    micros: AtomicU64,
}

/// What a decision has to fit into `store.timeout`.
#[derive(Clone, Copy)]
pub(super) struct Distance {
    pub(super) round_trip: Duration,
    /// How many calls a request may need, one after another.
    pub(super) calls: u32,
}

impl RoundTrip {
    pub(super) fn get(&self) -> Duration {
        Duration::from_micros(self.micros.load(Relaxed))
    }

    /// Only the server's session calls this.
    pub(super) fn observe(&self, took: Duration) {
        let (known, took) = (self.micros.load(Relaxed), took.as_micros() as u64);
        self.micros.store(if known == 0 { took } else { took.min((7 * known + took) / 8) }, Relaxed);
    }
}

impl Distance {
    /// No shorter timeout can work.
    pub(super) fn least_timeout(self) -> Duration {
        self.round_trip * self.calls
    }

    /// Leaves time to send a script that Redis has lost, for the two calls that give a charge back after a refusal
    /// in another slot, and for a quarter of jitter.
    pub(super) fn safe_timeout(self) -> Duration {
        let to_give_back = if self.calls > 1 { 2 } else { 0 };
        self.round_trip * (self.calls + to_give_back + 1) * 5 / 4
    }

    /// The figures, in words.
    pub(super) fn against(self, timeout: Duration) -> String {
        let in_turn = match self.calls {
            1 => String::new(),
            calls => format!(", a request whose limits are in several slots needs up to {calls} in turn,"),
        };
        format!("a round trip takes {:.1?}{in_turn} and the timeout is {timeout:?}", self.round_trip)
    }

    pub(super) fn too_far_for(self, timeout: Duration) -> Failure {
        let advised_ms = self.safe_timeout().as_millis().max(1).next_multiple_of(50);
        let cause = format_args!("{}; set `store.timeout = \"{advised_ms}ms\"`", self.against(timeout));
        Failure::new(FailureKind::Timeout, cause).with_cure("or else use a Redis that is nearer or less busy")
    }
}
