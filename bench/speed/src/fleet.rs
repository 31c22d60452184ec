//! How most users run: eight instances on one Redis, each with light and random traffic, and three limits on a request.
//!
//! An instance seldom has two requests waiting, so batching hardly helps. Every contender runs as eight processes, and
//! gets the same requests at the same times. Redis's CPU is all that it used meanwhile, background commands included.

pub(crate) mod instance;
pub(crate) mod view;

use std::slice;

use anyhow::Result;
use test_servers::Redis;

use self::instance::{Arrival, Client, Instance, Limit, Plan};
use crate::over_redis::cpu_seconds;
use crate::report::{in_turns, quantile, table};
use crate::{key, scaled};

const INSTANCES: u64 = 8;
/// For each instance.
const REQUESTS_A_SECOND: f64 = 100.0;
/// For each instance in each round. Before them come the unmeasured ones, which give Node's compiler its time.
const REQUESTS: usize = 250;
const WARM_UP_REQUESTS: usize = 1000;
const USERS: usize = 1000;
const TENANTS: usize = 100;

/// A burst, a sustained rate and a daily quota, which nobody exceeds: who is counted, how many, in how many seconds.
const LIMITS: [(&str, u64, u64); 3] = [("user", 50, 1), ("user", 600, 60), ("tenant", 100_000, 86_400)];

/// The peers have no other algorithm.
const FIXED: [&str; 3] = ["fixed-window"; 3];
const PEERS: [&str; 3] = ["rate-limit-redis", "rate-limiter-flexible", "rate-limit-redis, pipelined"];
const OURS: [(&str, [&str; 3]); 2] = [
    ("Sluicegate, three fixed windows", FIXED),
    ("Sluicegate, a bucket, a log and a fixed window", ["token-bucket", "sliding-log", "fixed-window"]),
];

pub(crate) fn run() -> Result<()> {
    let redis = Redis::start();
    let contenders = [&PEERS.map(|name| (name, FIXED))[..], &OURS].concat();
    let figures = in_turns(&contenders, |(name, algorithms)| measure(&redis, name, algorithms))?;
    let best_peer = figures[..PEERS.len()].iter().map(|[cpu, ..]| *cpu).fold(f64::INFINITY, f64::min);

    let title = format!("{INSTANCES} instances, {REQUESTS_A_SECOND} requests a second each");
    table(&[&title, "Redis CPU us a request", "Times the best peer", "Median wait, us", "p99, us"]);
    for ((name, _), [cpu, median, p99]) in contenders.into_iter().zip(figures) {
        println!("| {name} | {cpu:.1} | {:.2} | {median:.0} | {p99:.0} |", cpu / best_peer);
    }
    Ok(())
}

/// Redis's CPU a request, and the median and 99th percentile of the waits, all in microseconds.
fn measure(redis: &Redis, contender: &str, algorithms: [&str; 3]) -> Result<[f64; 3]> {
    redis.run::<()>(&["FLUSHALL"]);
    let start =
        |seed| Instance::start(PEERS.contains(&contender), &plan(redis, contender, algorithms, seed, scaled(REQUESTS)));
    let mut instances = (0..INSTANCES).map(start).collect::<Result<Vec<_>>>()?;
    instances.iter_mut().try_for_each(Instance::wait_until_warm)?;

    let cpu_before = cpu_seconds(slice::from_ref(redis))?;
    instances.iter_mut().try_for_each(Instance::go)?;
    let waits = instances.iter_mut().map(Instance::waits).collect::<Result<Vec<_>>>()?.concat();
    let cpu = cpu_seconds(slice::from_ref(redis))? - cpu_before;
    Ok([cpu * 1e6 / waits.len() as f64, quantile(waits.clone(), 0.5), quantile(waits, 0.99)])
}

/// The traffic depends on `seed` alone.
fn plan(redis: &Redis, contender: &str, algorithms: [&str; 3], seed: u64, requests: usize) -> Plan {
    let limit = |((per, amount, seconds), algorithm): ((&str, _, _), &str)| Limit {
        per: per.into(),
        amount,
        seconds,
        algorithm: algorithm.into(),
    };
    let mut random = fastrand::Rng::with_seed(seed);
    let warm_up = (0..scaled(WARM_UP_REQUESTS)).map(|_| any_client(&mut random)).collect();
    let mut at_seconds = 0.0;
    let arrival = |_| {
        // Exponential gaps make a Poisson process: requests that know nothing of each other.
        at_seconds -= (1.0 - random.f64()).ln() / REQUESTS_A_SECOND;
        Arrival { at_seconds, client: any_client(&mut random) }
    };
    Plan {
        contender: contender.into(),
        url: redis.url(),
        limits: LIMITS.into_iter().zip(algorithms).map(limit).collect(),
        warm_up,
        arrivals: (0..requests).map(arrival).collect(),
    }
}

fn any_client(random: &mut fastrand::Rng) -> Client {
    let number = random.usize(..USERS);
    Client { user: key(number), tenant: format!("tenant-{:04}", number % TENANTS) }
}
