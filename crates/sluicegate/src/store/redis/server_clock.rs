//! What time it is on a server, so that a call can carry its deadline on that server's clock.

use tokio::time::Instant;

/// Follows the times that replies report. The two machines' clocks need not agree.
pub(super) struct ServerClock {
    origin: Instant,
    /// The server's time at `origin`, in microseconds.
    origin_us: Option<i64>,
}

impl ServerClock {
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), origin_us: None }
    }

    /// The server read its clock at some moment between `sent` and `received`. The estimate moves only as far as it
    /// must to agree, so a slow reply does not spoil it, and a clock that steps is followed at once.
    pub(super) fn observe(&mut self, server_ms: u64, sent: Instant, received: Instant) {
        let server_us = (server_ms as i64).saturating_mul(1000);
        let earliest = server_us - self.since_origin(received);
        let latest = (server_us - self.since_origin(sent)).saturating_add(1000);
        self.origin_us = Some(self.origin_us.map_or(latest, |estimate| estimate.clamp(earliest, latest)));
    }

    /// In milliseconds, rounded up. `None` before the first reply.
    pub(super) fn at(&self, moment: Instant) -> Option<u64> {
        let server_us = self.origin_us?.saturating_add(self.since_origin(moment));
        Some(u64::try_from(server_us).ok()?.div_ceil(1000))
    }

    fn since_origin(&self, moment: Instant) -> i64 {
        moment.saturating_duration_since(self.origin).as_micros() as i64
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_slow_reply_leaves_the_estimate_and_a_step_moves_it() {
        let mut clock = ServerClock::new();
        let origin = clock.origin;
        let after = |ms| origin + Duration::from_millis(ms);
        assert_eq!(clock.at(after(0)), None);

        clock.observe(5_000, after(0), after(1));
        assert_eq!(clock.at(after(100)), Some(5_101));
        clock.observe(5_150, after(100), after(900));
        assert_eq!(clock.at(after(100)), Some(5_101));

        clock.observe(66_000, after(1_000), after(1_001));
        assert_eq!(clock.at(after(1_100)), Some(66_099));
        clock.observe(2_000, after(2_000), after(2_001));
        assert_eq!(clock.at(after(2_100)), Some(2_101));
    }
}
