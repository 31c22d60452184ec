//! Probes: calls that belong to no request, and show whether a server could decide one in time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::Session;
use crate::algorithm::{Algorithm, Rule};
use crate::store::redis::distance::Distance;
use crate::store::redis::failure::Failure;
use crate::store::redis::grouping::Grouping;
use crate::store::redis::script::{Call, Shape, Work};
use crate::store::redis::stopwatch::Listened;
use crate::store::{Charge, Key, Mode, Terms};

/// Probes find a failure before a request does, and keep an idle connection open.
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// A server is too far away once this many probes in a row take longer than a decision may. One could be a pause.
const SLOW_PROBES: u32 = 3;

impl Session<'_> {
    pub(super) fn probe_if_due(&mut self, now: Instant) {
        if self.contact.next_probe <= now {
            self.contact.next_probe = now + self.server.context.interval_for_each_primary(PROBE_EVERY);
            self.probe();
        }
        self.queue.stopwatch.wake_at(self.contact.next_probe);
    }

    /// A probe is a real call, so whatever would fail a decision fails it.
    pub(super) fn probe(&mut self) {
        let charge = [probe_charge(self.server.home.load(Relaxed))];
        self.send(Call::new(Shape::General, vec![Work::Decide(Mode::Peek, charge.into())]), Vec::new(), None);
    }

    /// An answer that would have been too late for a decision does not close the breaker.
    pub(super) fn probe_answered(&mut self, sent: Listened) -> Result<(), Failure> {
        let (context, round_trip) = (&self.server.context, self.queue.stopwatch.now() - sent);
        if self.contact.proven || round_trip <= context.timeout {
            self.contact.proven = true;
            if self.server.breaker.close() {
                context.recovered.send_replace(());
            }
            return Ok(());
        }
        self.slow_probes += 1;
        if self.slow_probes < SLOW_PROBES {
            self.probe();
            return Ok(());
        }
        // There may have been no request yet, and the advice should still do for one with two limits.
        let at_least = if context.grouping.in_force() == Grouping::Any { 1 } else { 2 };
        Err(Distance { round_trip, calls: context.most_calls.load(Relaxed).max(at_least) }.too_far_for(context.timeout))
    }
}

/// A counter that no client has, in a slot that the server owns.
pub(in crate::store::redis) fn probe_charge(partition: u16) -> Charge {
    Charge {
        terms: Terms { limit: "probe".into(), ..Terms::default() }.into(),
        key: Key { digest: [0; 16], partition },
        rule: Rule { algorithm: Algorithm::FixedWindow, amount: 1, window_ms: 1, capacity: 1, calendar: None },
        cost: 0,
        hold: None,
        meter: None,
        turn: None,
    }
}
