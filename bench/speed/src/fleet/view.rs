//! What the fleet view costs an instance and Redis: ranking clients at each decision, and publishing a summary.
//!
//! It cannot be turned off, so it is found in a profile. Callgrind counts one instance's instructions and says which
//! were the view's, and Redis's slow log says how long the summaries took. The kernel's work for a decision is in
//! neither figure's numerator, and only in Redis's denominator, so the instance's share is at most what is shown.

use std::process::Command;
use std::slice;

use anyhow::{Context, Result, ensure};
use test_servers::Redis;

use super::instance::Instance;
use super::{OURS, plan};
use crate::over_redis::cpu_seconds;
use crate::report::table;
use crate::scaled;

/// Six minutes' worth, so that summaries reach their full size and clients are named again.
const REQUESTS: usize = 36_000;
/// The view's two entry points: one is never inlined, and the other is a task.
const RANKING: &str = "Limiter>::note_activity";
const SUMMARY: &str = "Board::start::{{closure}}";

pub(crate) fn run() -> Result<()> {
    let (redis, profile) = (Redis::start_with(&["--slowlog-max-len", "1000000"]), tempfile::NamedTempFile::new()?);
    let (contender, algorithms) = OURS[1];
    let plan = plan(&redis, contender, algorithms, 0, scaled(REQUESTS));
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--tool=callgrind", &format!("--callgrind-out-file={}", profile.path().display())]);
    let mut instance = Instance::spawn(valgrind.arg(std::env::current_exe()?).arg("instance"), &plan)?;
    instance.wait_until_warm()?;
    let zeroed = Command::new("callgrind_control").args(["--zero", &instance.id().to_string()]).output()?;
    ensure!(zeroed.status.success(), "{}", String::from_utf8_lossy(&zeroed.stderr));

    redis.run::<()>(&["CONFIG", "SET", "slowlog-log-slower-than", "0"]);
    let cpu_before = cpu_seconds(slice::from_ref(&redis))?;
    instance.go()?;
    let requests = instance.waits()?.len() as f64;
    let redis_us = (cpu_seconds(slice::from_ref(&redis))? - cpu_before) * 1e6;
    instance.finish()?;

    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let log: Vec<Logged> = redis.run(&["SLOWLOG", "GET", "-1"]);
    let is_summary = |words: &[Vec<u8>]| words[0] == b"EVAL" && words[3].ends_with(b":summaries");
    let summaries: Vec<_> = log.iter().filter(|own| is_summary(&own.3)).map(|own| own.2 as f64).collect();
    // Carrying a summary to Redis and back is taken to cost as much as a whole decision, on both sides.
    let carrying = summaries.len() as f64 / requests;

    let annotated =
        Command::new("callgrind_annotate").args(["--inclusive=yes", "--threshold=100"]).arg(profile.path()).output()?;
    let annotated = String::from_utf8(annotated.stdout)?;
    let count = |name: &str| {
        let line =
            annotated.lines().find(|line| line.contains(name)).with_context(|| format!("no {name} in the profile"))?;
        anyhow::Ok(line.split_whitespace().next().unwrap_or_default().replace(',', "").parse::<f64>()? / requests)
    };
    let (all, view) = (count("PROGRAM TOTALS")?, count(RANKING)? + count(SUMMARY)?);
    let (in_redis, view_in_redis) = (redis_us / requests, summaries.iter().sum::<f64>() / requests);

    table(&["For each decision", "In all", "The fleet view", "Share"]);
    let row = |what: &str, all: f64, view: f64, digits: usize| {
        let view = view + carrying * all;
        println!("| {what} | {all:.digits$} | {view:.digits$} | {:.1}% |", 100.0 * view / all);
    };
    row("The instance's instructions", all, view, 0);
    row("Redis CPU, us", in_redis, view_in_redis, 1);
    println!("\nRanking takes {:.0} of those instructions. There were {} summaries.", count(RANKING)?, summaries.len());
    Ok(())
}
