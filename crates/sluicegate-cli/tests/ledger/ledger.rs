//! What each client was told and what was going wrong at the time, as seen from outside the servers.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use serde_json::Value;
use test_servers::Doubt;

use crate::book::Book;
use crate::faults::Fault;
use crate::fleet::{INSTANCES, TIMEOUT};
use crate::plans::{Limit, Plan};

pub(crate) struct Ledger {
    start: Instant,
    entries: Mutex<Vec<Entry>>,
    events: Mutex<Events>,
}

#[derive(Clone, Default)]
pub(crate) struct Events {
    pub(crate) outages: Vec<Outage>,
    /// Which instance was paused, and when.
    pub(crate) pauses: Vec<(usize, Range<Instant>)>,
    /// What was logged against Redis while it was healthy.
    pub(crate) blame: Vec<String>,
}

/// One request.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) instance: usize,
    pub(crate) client: usize,
    pub(crate) cost: u64,
    /// From when it was sent until it was answered.
    pub(crate) time: Range<Instant>,
    pub(crate) admitted: bool,
    pub(crate) degraded: bool,
    pub(crate) banned: bool,
    /// Under each limit of the client's plan.
    pub(crate) remaining: Vec<u64>,
    pub(crate) settle: Option<Settle>,
    /// It may have reached Redis, and lost its reply.
    pub(crate) in_doubt: bool,
}

#[derive(Clone)]
pub(crate) struct Settle {
    pub(crate) instance: usize,
    pub(crate) cost: u64,
    pub(crate) time: Range<Instant>,
    /// What the reply said, unless it was a 503.
    pub(crate) settled: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Outage {
    pub(crate) fault: Fault,
    /// From just before the fault until every instance was back on Redis.
    pub(crate) time: Range<Instant>,
    /// The parts of that in which no reply could come from Redis.
    pub(crate) dark: Vec<Range<Instant>>,
}

impl Ledger {
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), entries: Mutex::default(), events: Mutex::default() }
    }

    /// Returns its place, for [`settle`](Self::settle).
    pub(crate) fn record(&self, entry: Entry) -> usize {
        let mut entries = self.entries.lock().unwrap();
        entries.push(entry);
        entries.len() - 1
    }

    pub(crate) fn settle(&self, place: usize, settle: Settle) {
        self.entries.lock().unwrap()[place].settle = Some(settle);
    }

    pub(crate) fn requests(&self) -> usize {
        self.entries.lock().unwrap().len()
    }

    pub(crate) fn events(&self) -> MutexGuard<'_, Events> {
        self.events.lock().unwrap()
    }

    /// Only an admission shows it, since a refusal may come from the refusal cache.
    pub(crate) fn is_on_redis(&self, instance: usize, since: Instant) -> bool {
        let entries = self.entries.lock().unwrap();
        let mut latest = entries.iter().rev().take_while(|entry| entry.time.end >= since);
        latest.any(|entry| entry.instance == instance && entry.time.start >= since && entry.admitted && !entry.degraded)
    }

    /// The ledger by client, with those who have sent nothing since `since` left out.
    pub(crate) fn close(&self, since: Instant) -> Book {
        let (entries, events) = (self.entries.lock().unwrap(), self.events().clone());
        let doubts: [Doubt; INSTANCES] = std::array::from_fn(|instance| {
            let degraded = entries.iter().filter(|entry| entry.instance == instance && entry.degraded);
            let degraded: Vec<_> = degraded.map(|entry| entry.time.clone()).collect();
            let mut doubt = Doubt::default();
            for outage in events.outages.iter().filter(|outage| outage.fault.loses_replies()) {
                doubt.add(&outage.time, &degraded, TIMEOUT);
            }
            doubt
        });

        let mut book = Book { start: self.start, clients: Default::default(), events };
        for entry in entries.iter().filter(|entry| entry.time.end >= since) {
            book.clients.entry(entry.client).or_default();
        }
        for entry in entries.iter() {
            if let Some(history) = book.clients.get_mut(&entry.client) {
                let in_doubt = entry.degraded && doubts[entry.instance].covers(&entry.time);
                history.push(Entry { in_doubt, ..entry.clone() });
            }
        }
        book
    }
}

impl Entry {
    pub(crate) fn new(instance: usize, client: usize, cost: u64, time: Range<Instant>, reply: &Value) -> Self {
        let remaining = Plan::of(client).limits.iter().map(|limit| limit.figure(reply, "remaining")).collect();
        let [admitted, degraded] = ["allowed", "degraded"].map(|field| reply[field].as_bool().unwrap());
        let banned = reply["reason"] == "banned";
        Self { instance, client, cost, time, admitted, degraded, banned, remaining, settle: None, in_doubt: false }
    }

    /// What the client is to pay for it in the end.
    pub(crate) fn billed(&self) -> u64 {
        if self.admitted { self.settle.as_ref().map_or(self.cost, |settle| settle.cost) } else { 0 }
    }

    /// What it was admitted, less any refund. A cost above the estimate is debt, which no limit bounds.
    pub(crate) fn kept(&self) -> u64 {
        self.billed().min(self.cost)
    }

    pub(crate) fn refund(&self) -> u64 {
        if self.admitted { self.cost - self.kept() } else { 0 }
    }

    pub(crate) fn remaining_under(&self, limit: &Limit) -> u64 {
        self.remaining[Plan::of(self.client).limits.iter().position(|own| own == limit).unwrap()]
    }
}
