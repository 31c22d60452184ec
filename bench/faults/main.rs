//! Puts each fault to three instances under steady traffic, measures backlogs and what a decision costs Redis, and
//! prints the tables in `docs/redis.md`. Start it with `bench/run faults`.
#![allow(clippy::unwrap_used, reason = "a panic is how the tests' helpers report")]

mod backlog;
#[path = "../../crates/sluicegate/tests/redis/scenarios.rs"]
mod scenarios;
mod sizing;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../crates/sluicegate/tests/redis/support.rs"]
mod support;
#[path = "../../crates/sluicegate/tests/redis/traffic.rs"]
mod traffic;

use std::time::Duration;

use crate::traffic::{LIMIT, Report};

/// The default of `store.timeout`.
const TIMEOUT: Duration = Duration::from_millis(100);
const RUNS: usize = 3;

type Scenario = fn(Duration) -> Report;

const FAULTS: [(&str, Scenario); 10] = [
    ("Freeze (SIGSTOP)", scenarios::freeze),
    ("Replies lost", scenarios::lost_replies),
    ("Connections cut", scenarios::cut_connections),
    ("At `maxmemory`", scenarios::full_memory),
    ("Kill, restart with `appendonly`", scenarios::restart_with_data),
    ("Kill, restart with no data", scenarios::restart_with_no_data),
    ("Sentinel failover", scenarios::sentinel_failover),
    ("Cluster primary lost", scenarios::cluster_primary_lost),
    ("Resharding", scenarios::resharding),
    ("`SCRIPT FLUSH`", scenarios::script_flush),
];

fn main() {
    print_faults();
    println!();
    backlog::print();
    println!();
    sizing::print();
}

fn print_faults() {
    println!(
        "| Fault | Worst wait | Time to recover | Admitted beyond a limit of {LIMIT} | Charged twice \
         | Not written back | Lost in doubt | Lost by Redis | Degraded |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (name, scenario) in FAULTS {
        let reports = [TIMEOUT; RUNS].map(scenario);
        let worst = |figure: fn(&Report) -> usize| reports.iter().map(figure).max().unwrap();
        println!(
            "| {name} | {} ms | {} ms | {} | {} | {} | {} | {} | {}% |",
            worst(|report| report.worst_wait.as_millis() as usize),
            worst(|report| report.recovery.as_millis() as usize),
            worst(|report| report.beyond_limit),
            worst(|report| report.charged_twice),
            worst(|report| report.not_written_back),
            worst(|report| report.lost_in_doubt),
            worst(|report| report.forgotten),
            worst(|report| (100 * report.degraded).div_ceil(report.requests)),
        );
    }
}
