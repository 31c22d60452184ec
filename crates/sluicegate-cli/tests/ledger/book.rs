//! The ledger arranged by client, and how it is shown.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use crate::ledger::{Entry, Events};
use crate::plans::Plan;

pub(crate) struct Book {
    pub(crate) start: Instant,
    /// Each client's requests, in the order of their answers.
    pub(crate) clients: BTreeMap<usize, Vec<Entry>>,
    pub(crate) events: Events,
}

/// What went wrong, and the figures of this case.
pub(crate) type Finding = (&'static str, String);
/// A finding about a client.
pub(crate) type Breach = (usize, Finding);

pub(crate) fn overlap(one: &Range<Instant>, other: &Range<Instant>) -> bool {
    one.start <= other.end && other.start <= one.end
}

impl Book {
    pub(crate) fn is_in_an_outage(&self, time: &Range<Instant>) -> bool {
        self.events.outages.iter().any(|outage| overlap(&outage.time, time))
    }

    /// The start of the stretch with no replies from Redis that this moment is in.
    pub(crate) fn darkness_at(&self, moment: Instant) -> Option<Instant> {
        self.events
            .outages
            .iter()
            .flat_map(|outage| &outage.dark)
            .find(|dark| dark.contains(&moment))
            .map(|dark| dark.start)
    }

    /// Fails with an example of each broken promise, after printing the faults and all that one client was told.
    #[track_caller]
    pub(crate) fn assert_none(&self, breaches: &[Breach]) {
        let Events { outages, pauses, blame } = &self.events;
        let mut report = Vec::from_iter(blame.first().map(|line| format!("Redis was blamed while healthy: {line}")));
        let mut by_promise = BTreeMap::<_, Vec<_>>::new();
        for (client, (what, example)) in breaches {
            by_promise.entry(what).or_default().push(format!("client {client}: {example}"));
        }
        report
            .extend(by_promise.iter().map(|(what, cases)| format!("{what} ({} cases), as {}", cases.len(), cases[0])));
        if report.is_empty() {
            return;
        }
        outages.iter().for_each(|outage| println!("{} {:?}", self.span(&outage.time), outage.fault));
        pauses.iter().for_each(|(instance, time)| println!("{} instance {instance} paused", self.span(time)));
        if let Some((client, _)) = breaches.first() {
            let limits: Vec<_> = Plan::of(*client).limits.iter().map(|limit| limit.name).collect();
            println!("Client {client}, under {limits:?}:");
            self.clients[client].iter().for_each(|entry| println!("{}", self.line(entry)));
        }
        panic!("with {}:\n{}", crate::seed(), report.join("\n"));
    }

    pub(crate) fn line(&self, entry: &Entry) -> String {
        let Entry { instance, cost, remaining, .. } = entry;
        let outcome = if entry.admitted { "admitted" } else { "refused" };
        let mut line =
            format!("{} instance {instance} {outcome} {cost}, leaving {remaining:?}", self.span(&entry.time));
        let notes = [(entry.banned, ", banned"), (entry.degraded, ", degraded"), (entry.in_doubt, ", in doubt")];
        line.extend(notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note));
        if let Some(settle) = &entry.settle {
            let reply = settle.settled.map_or("503".into(), |settled| settled.to_string());
            line +=
                &format!("; {} instance {} settled {}: {reply}", self.span(&settle.time), settle.instance, settle.cost);
        }
        line
    }

    /// Prints what the run met. A run that never met one of these cases has proved too little, and fails.
    pub(crate) fn summarize(&self) {
        let count = |is: fn(&Entry) -> bool| self.clients.values().flatten().filter(|entry| is(entry)).count();
        let (clients, outages, pauses) = (self.clients.len(), self.events.outages.len(), self.events.pauses.len());
        println!("{} requests from {clients} clients, {outages} outages, {pauses} pauses and reloads", count(|_| true));
        println!("{:>7} in doubt", count(|entry| entry.in_doubt));
        for (case, count) in [
            ("admitted in an outage", count(|entry| entry.degraded && entry.admitted)),
            ("refused in an outage", count(|entry| entry.degraded && !entry.admitted)),
            ("refused by Redis", count(|entry| !entry.degraded && !entry.admitted)),
            ("refused for a ban in an outage", count(|entry| entry.degraded && entry.banned)),
            ("tickets issued in an outage", count(|entry| entry.degraded && entry.settle.is_some())),
            (
                "metered in an outage",
                count(|entry| entry.degraded && entry.admitted && !Plan::of(entry.client).meters().is_empty()),
            ),
            ("refunds", count(|entry| entry.refund() > 0)),
        ] {
            println!("{count:>7} {case}");
            assert!(count > 0, "none was {case}");
        }
    }

    /// In seconds since the run began.
    fn span(&self, time: &Range<Instant>) -> String {
        format!("{:.3}-{:.3}", (time.start - self.start).as_secs_f64(), (time.end - self.start).as_secs_f64())
    }
}
