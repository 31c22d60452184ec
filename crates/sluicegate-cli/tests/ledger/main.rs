//! Three servers on one Redis, under random faults, held to a ledger of what each client was admitted.
//!
//! A run is made of rounds. In each, Redis is first healthy while instances are paused and reloaded, and then fails
//! twice. Then the traffic stops, and Redis's counts must come to equal the ledger's.
//!
//! `SLUICEGATE_TEST_ROUND` is the seed, and `SLUICEGATE_TEST_SECONDS` makes the run longer than its three rounds. A seed repeats the faults and
//! the kind of traffic, but not the timing, so a rare failure may take a few runs to show again.
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper reports")]

mod audit;
mod book;
mod bounds;
mod clients;
mod faults;
mod fleet;
mod ledger;
mod plans;
#[path = "../support/mod.rs"]
mod support;

use std::env;
use std::time::{Duration, Instant};

use test_servers::{Redis, seeded};

use crate::clients::Clients;
use crate::faults::{Fault, Faults};
use crate::fleet::Fleet;
use crate::ledger::Ledger;

/// A busy machine takes more rounds to send these, which a run needs if it is to meet every case.
const LEAST_REQUESTS: usize = 1500;

#[test]
fn every_client_is_counted_through_freezes_lost_replies_kills_pauses_and_reloads() {
    println!("{}", seed());
    let seconds = env::var("SLUICEGATE_TEST_SECONDS").map_or(0, |text| text.parse().expect("a number of seconds"));
    let length = Duration::from_secs(seconds);

    let mut redis = Redis::start_durable();
    let fleet = Fleet::start(&redis);
    fleet.avoid_the_end_of_the_month(length);
    let ledger = Ledger::new();
    let mut clients = Clients::new(&fleet, &ledger, seeded(1));
    let mut faults = Faults::new(&fleet, &ledger, seeded(2));

    let start = Instant::now();
    let mut deck = faults.shuffled();
    while !deck.is_empty() || start.elapsed() < length || ledger.requests() < LEAST_REQUESTS {
        if deck.is_empty() {
            deck = faults.shuffled();
        }
        let round = Instant::now();
        let storm: Vec<Fault> = deck.drain(..2).collect();
        let recovered = clients.send_during(|| {
            faults.disturb_the_instances();
            storm.iter().map(|&fault| faults.inflict(fault, &mut redis)).max().unwrap()
        });
        let book = ledger.close(round);
        book.assert_none(&[audit::breaches(&book, &redis, recovered), bounds::breaches(&book)].concat());
    }

    // A count that was right for a moment, and was then written again, shows here.
    clients.send_during(|| faults.disturb_the_instances());
    let book = ledger.close(start);
    book.assert_none(&[audit::breaches(&book, &redis, start), bounds::breaches(&book)].concat());
    book.summarize();
}

/// The setting that repeats this run.
fn seed() -> String {
    format!("SLUICEGATE_TEST_ROUND={}", env::var("SLUICEGATE_TEST_ROUND").as_deref().unwrap_or("0"))
}
