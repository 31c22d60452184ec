//! The traffic: clients come, use up their limits, and go, and a few return much later.
//!
//! One sender makes all of a client's calls to an instance, one at a time, so the ledger knows the order in which that
//! instance heard things. Its calls to different instances overlap.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use crate::fleet::{Fleet, INSTANCES};
use crate::ledger::{Entry, Ledger, Settle};
use crate::plans::{self, Plan};

/// Senders for each instance. A client belongs to one lane.
const LANES: usize = 3;
const PACE: Duration = Duration::from_millis(8);
/// How many clients of a lane are active at once.
const ACTIVE: usize = 10;
/// About how many requests a client sends before it is replaced, which is more than its limit admits.
const LIFE: usize = 36;

pub(crate) struct Clients<'a> {
    fleet: &'a Fleet,
    ledger: &'a Ledger,
    rng: Rng,
}

/// An open ticket, and its place in the ledger.
struct Ticket {
    text: String,
    place: usize,
    entry: Entry,
}

struct Sender<'a> {
    fleet: &'a Fleet,
    ledger: &'a Ledger,
    rng: Rng,
    instance: usize,
    lane: usize,
    /// The tickets that each instance's sender in this lane is to settle.
    tickets: &'a [Mutex<Vec<Ticket>>; INSTANCES],
}

/// Ends the traffic even if the work beside it panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<'a> Clients<'a> {
    pub(crate) fn new(fleet: &'a Fleet, ledger: &'a Ledger, rng: Rng) -> Self {
        Self { fleet, ledger, rng }
    }

    /// Sends for as long as `work` takes, and then settles every ticket.
    pub(crate) fn send_during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (fleet, ledger, stopped) = (self.fleet, self.ledger, &AtomicBool::new(false));
        let tickets: [[Mutex<Vec<Ticket>>; INSTANCES]; LANES] = Default::default();
        let mut senders = Vec::new();
        for (lane, tickets) in tickets.iter().enumerate() {
            let sender = |instance| Sender { fleet, ledger, rng: self.rng.fork(), instance, lane, tickets };
            senders.extend((0..INSTANCES).map(sender));
        }
        let result = thread::scope(|scope| {
            let _stop = Stop(stopped);
            for sender in &mut senders {
                scope.spawn(move || {
                    while !stopped.load(Relaxed) {
                        sender.step();
                    }
                });
            }
            work()
        });
        for sender in &mut senders {
            while sender.settle_one() {}
        }
        result
    }
}

impl Sender<'_> {
    fn step(&mut self) {
        let open = self.tickets[self.instance].lock().unwrap().len();
        if self.rng.usize(..30) < open {
            self.settle_one();
        }
        let oldest = self.ledger.requests() / (LANES * LIFE);
        let from = if self.rng.u8(..10) == 0 { 0 } else { oldest };
        let turn = self.rng.usize(from..oldest + ACTIVE);
        // A quarter of the clients reach only one instance, as they would behind a sticky balancer.
        if !turn.is_multiple_of(4) || turn / 4 % INSTANCES == self.instance {
            self.check(turn * LANES + self.lane);
            thread::sleep(PACE);
        }
    }

    fn check(&mut self, client: usize) {
        let plan = Plan::of(client);
        let cost = match self.rng.u8(..50) {
            0 => plan.rates().map(|limit| limit.amount).min().unwrap() - self.rng.u64(..2),
            1..4 => self.rng.u64(10..=45),
            _ => self.rng.u64(1..=4),
        };
        let body = json!({"attributes": plans::attributes(client), "cost": cost, "reserve": plan.reserves});
        let sent = Instant::now();
        let (status, reply) = self.fleet.instances[self.instance].post("check", &body);
        assert_eq!(status, 200, "{reply}");
        let entry = Entry::new(self.instance, client, cost, sent..Instant::now(), &reply);
        let place = self.ledger.record(entry.clone());
        assert_eq!(reply["ticket"].is_string(), plan.reserves && entry.admitted, "{reply}");
        if let Some(text) = reply["ticket"].as_str() {
            let settler = if entry.degraded { self.instance } else { self.rng.usize(..INSTANCES) };
            self.tickets[settler].lock().unwrap().push(Ticket { text: text.to_owned(), place, entry });
        }
    }

    /// Each ticket is sent once. After a 503, the instance is the one to try again.
    fn settle_one(&mut self) -> bool {
        let mut tickets = self.tickets[self.instance].lock().unwrap();
        let Some(number) = self.rng.choice(0..tickets.len()) else { return false };
        let Ticket { text, place, entry } = tickets.swap_remove(number);
        drop(tickets);
        let cost = match self.rng.u8(..4) {
            0 if !entry.degraded || Plan::of(entry.client).refunds_exactly() => self.rng.u64(1..=entry.cost),
            1 => entry.cost + self.rng.u64(1..=3),
            _ => entry.cost,
        };
        let sent = Instant::now();
        let (status, reply) =
            self.fleet.instances[self.instance].post("settle", &json!({"ticket": text, "cost": cost}));
        assert!(matches!(status, 200 | 503), "{reply}");
        let settled = reply["settled"].as_bool();
        self.ledger.settle(place, Settle { instance: self.instance, cost, time: sent..Instant::now(), settled });
        true
    }
}
