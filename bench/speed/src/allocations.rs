//! Allocations for a check in memory, once its key is known.

use std::alloc::System;

use anyhow::{Result, ensure};
use sluicegate::{Clock, Limiter, Request};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

use crate::report::table;
use crate::{ALGORITHMS, admits};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CHECKS: u32 = 1000;
/// The checks then span more than a window, so that a sliding log has stopped growing before they are counted.
const STEP_MS: u64 = 100;

pub(crate) fn run() -> Result<()> {
    table(&["Allocations for a known key", "One limit", "Two", "Three", "Four"]);
    let alike = ALGORITHMS.map(|algorithm| (algorithm, [algorithm; 4]));
    for (name, algorithms) in alike.into_iter().chain([("One of each, in that order", ALGORITHMS)]) {
        let counts = (1..=4).map(|limits| Ok(measure(&algorithms[..limits])?.to_string()));
        println!("| {name} | {} |", counts.collect::<Result<Vec<_>>>()?.join(" | "));
    }
    Ok(())
}

fn measure(algorithms: &[&str]) -> Result<f64> {
    let limit = |(n, &algorithm)| {
        // A bucket that refilled between checks could be forgotten, and its key would no longer be known.
        let rate = if algorithm == "token-bucket" { "'1/min', burst = 10000" } else { "'1000/min'" };
        format!("limits.l{n} = {{ per = 'user', algorithm = '{algorithm}', rate = {rate} }}\n")
    };
    let clock = Clock::manual(1_800_000_000_000);
    let policy = algorithms.iter().enumerate().map(limit).collect::<String>().parse()?;
    let limiter = Limiter::with_clock(policy, clock.clone())?;
    let check = || {
        clock.set(clock.now_ms() + STEP_MS);
        admits(&limiter, &Request::new().with("user", "ann"))
    };
    for_each(check)?;
    for_each(check)
}

/// The mean number of allocations and reallocations in a call of `admits`.
pub(crate) fn for_each(admits: impl Fn() -> bool) -> Result<f64> {
    let region = Region::new(ALLOCATOR);
    ensure!((0..CHECKS).all(|_| admits()), "a request was refused");
    let made = region.change();
    Ok((made.allocations + made.reallocations) as f64 / f64::from(CHECKS))
}
