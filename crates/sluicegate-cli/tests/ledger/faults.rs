//! What goes wrong, and for how long. The sleeps here are the lengths of faults, drawn from the seed.

use std::ops::Range;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use test_servers::{Redis, Relay, wait_until};

use crate::fleet::{Fleet, INSTANCES, TIMEOUT};
use crate::ledger::{Ledger, Outage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// Redis stops for about a timeout, so that some replies are in time and some just too late.
    Stall,
    /// It stops for long enough to show a request that waits for it.
    Freeze,
    /// Calls arrive, and their replies do not.
    LostReplies,
    /// The same for a moment, and then the connections close, while the calls still have time to be sent again.
    Cut,
    Kill,
    /// Redis is frozen. When it is back a few replies get through, and the next are lost: often a write-back's.
    Relapse,
}

pub(crate) struct Faults<'a> {
    fleet: &'a Fleet,
    ledger: &'a Ledger,
    rng: Rng,
    edition: usize,
}

impl Fault {
    /// After a freeze, the late replies still come.
    pub(crate) fn loses_replies(self) -> bool {
        !matches!(self, Self::Stall | Self::Freeze)
    }
}

impl<'a> Faults<'a> {
    pub(crate) fn new(fleet: &'a Fleet, ledger: &'a Ledger, rng: Rng) -> Self {
        Self { fleet, ledger, rng, edition: 0 }
    }

    /// One of each, so that even a short run meets them all.
    pub(crate) fn shuffled(&mut self) -> Vec<Fault> {
        let mut deck = vec![Fault::Stall, Fault::Freeze, Fault::LostReplies, Fault::Cut, Fault::Kill, Fault::Relapse];
        self.rng.shuffle(&mut deck);
        deck
    }

    /// Pauses and reloads while Redis is healthy, when no instance may say otherwise.
    pub(crate) fn disturb_the_instances(&mut self) {
        let logs = || self.fleet.instances.each_ref().map(|instance| instance.server.logs());
        let before = logs().map(|log| log.len());
        for _ in 0..2 {
            sleep(self.millis(50..150));
            let length = TIMEOUT + self.millis(0..200);
            self.pause_and_reload(length);
        }
        self.wait_for_redis(Instant::now());
        for (log, before) in logs().iter().zip(before) {
            let blame = log[before..].lines().filter(|line| line.contains("Redis") && !line.contains(" INFO "));
            self.ledger.events().blame.extend(blame.map(str::to_owned));
        }
    }

    /// Returns soon after every instance is back on Redis, with the time from which Redis could serve.
    pub(crate) fn inflict(&mut self, fault: Fault, redis: &mut Redis) -> Instant {
        let length = self.millis(match fault {
            Fault::Stall => 300..550,
            Fault::Freeze => 1300..1700,
            Fault::Cut => 20..120,
            Fault::LostReplies | Fault::Kill | Fault::Relapse => 500..1100,
        });
        let (relays, start) = (&self.fleet.relays, Instant::now());
        match fault {
            Fault::Stall | Fault::Freeze | Fault::Relapse => redis.freeze(),
            Fault::LostReplies | Fault::Cut => relays.iter().for_each(|relay| relay.lose_replies(true)),
            Fault::Kill => {
                // Or a relay would take a new connection, and the calls sent on it would be in doubt too.
                relays.iter().for_each(Relay::close_port);
                redis.kill();
            }
        }
        let mut dark = vec![self.hold(length, fault != Fault::Cut)];
        match fault {
            Fault::Stall | Fault::Freeze => redis.thaw(),
            Fault::LostReplies | Fault::Cut => relays.iter().for_each(mend),
            Fault::Kill => {
                redis.restart();
                relays.iter().for_each(Relay::open_port);
            }
            Fault::Relapse => {
                relays.iter().for_each(|relay| relay.lose_replies_after(self.rng.usize(1..16)));
                redis.thaw();
                wait_until("replies are being lost", || relays.iter().all(Relay::is_losing));
                dark.push(self.hold(TIMEOUT * 3 / 2, false));
                relays.iter().for_each(mend);
            }
        }
        let able = Instant::now();
        self.wait_for_redis(able);
        self.ledger.events().outages.push(Outage { fault, time: start..Instant::now(), dark });
        sleep(self.millis(0..200));
        able
    }

    /// Lets a fault last, perhaps with a pause and a reload in it.
    fn hold(&mut self, length: Duration, may_disturb: bool) -> Range<Instant> {
        let start = Instant::now();
        if may_disturb && self.rng.bool() {
            sleep(length.mul_f64(self.rng.f64() / 2.0));
            self.pause_and_reload(length / 3);
        }
        sleep(length.saturating_sub(start.elapsed()));
        start..Instant::now()
    }

    /// Stops one instance with SIGSTOP, and meanwhile gives the next a new policy.
    fn pause_and_reload(&mut self, length: Duration) {
        let (number, start) = (self.rng.usize(..INSTANCES), Instant::now());
        let [paused, reloaded] = [number, (number + 1) % INSTANCES].map(|number| &self.fleet.instances[number]);
        self.edition += 1;
        thread::scope(|scope| {
            scope.spawn(|| reloaded.reload(self.edition));
            paused.server.process.freeze();
            sleep(length);
            paused.server.process.thaw();
            self.ledger.events().pauses.push((number, start..Instant::now()));
        });
    }

    fn wait_for_redis(&self, since: Instant) {
        wait_until("every instance is on Redis", || (0..INSTANCES).all(|n| self.ledger.is_on_redis(n, since)));
    }

    fn millis(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }
}

/// A connection that has lost a reply is of no more use, so it is closed.
fn mend(relay: &Relay) {
    relay.lose_replies(false);
    relay.cut();
}
