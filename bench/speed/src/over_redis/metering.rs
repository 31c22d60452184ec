//! What a meter adds to a decision, and what its report costs.

use std::slice;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use test_servers::{Redis, redis};

use super::{added_cost, connect, cpu_seconds, drive, runtime};
use crate::report::table;
use crate::{key, scaled};

pub(crate) fn run() -> Result<()> {
    let redis = Redis::start();
    added_cost(&redis, "metered", ["Not metered", "Metered"])?;
    report(&redis)
}

fn report(redis: &Redis) -> Result<()> {
    let (clients, runtime) = (scaled(1_000_000), runtime()?);
    redis.run::<()>(&["FLUSHALL"]);
    let limiter = runtime.block_on(connect(&redis.url(), &["metered"], 1000))?;
    let used_memory = || anyhow::Ok(redis.info("used_memory").context("no used_memory")?.parse::<usize>()?);
    let empty = used_memory()?;
    runtime.block_on(drive(&limiter, &(0..clients).map(key).collect::<Arc<[_]>>(), clients, 256))?;
    let bytes = (used_memory()? - empty) / clients;

    redis.run::<()>(&["CONFIG", "SET", "slowlog-log-slower-than", "0", "slowlog-max-len", "100000"]);
    redis.run::<()>(&["SLOWLOG", "RESET"]);
    let (cpu, start) = (cpu_seconds(slice::from_ref(redis))?, Instant::now());
    let used = runtime.block_on(async {
        let (mut report, mut used) = (limiter.report("api0", "current").await?, 0);
        while let Some(row) = report.next_row().await? {
            used += row.used();
        }
        anyhow::Ok(used)
    })?;
    let (seconds, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds(slice::from_ref(redis))? - cpu);
    ensure!(used == clients as u64, "the report has {used} of {clients}");

    type Logged = (u64, u64, u64, redis::Value, redis::Value, redis::Value);
    let micros: Vec<_> = redis.run::<Vec<Logged>>(&["SLOWLOG", "GET", "-1"]).iter().map(|own| own.2 as f64).collect();
    let [median, longest] = [0.5, 1.0].map(|share| crate::report::quantile(micros.clone(), share));
    table(&["Clients", "Bytes in Redis for each", "Report, s", "Redis CPU, s", "Median command, us", "Longest, us"]);
    println!("| {clients} | {bytes} | {seconds:.1} | {cpu:.1} | {median} | {longest} |");
    Ok(())
}
