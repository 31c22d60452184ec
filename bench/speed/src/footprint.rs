//! Memory, allocations and pauses while five million keys arrive. Each run is a process of its own.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sluicegate::Request;

use crate::in_process::{bucket, governor};
use crate::report::{in_turns, table};
use crate::{admits, allocations, key, scaled};

const KEYS: usize = 5_000_000;

pub(crate) fn run() -> Result<()> {
    table(&[
        "Five million token buckets",
        "Peak growth, MiB",
        "Bytes a key",
        "Longest pause, ms",
        "Allocations for a known key",
    ]);
    let contenders = ["4GiB", "16MiB", "governor"];
    let figures = in_turns(&contenders, |contender| {
        let output = Command::new(std::env::current_exe()?).args(["grow", contender]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice::<[f64; 3]>(&output.stdout)?)
    })?;
    for (contender, [bytes, pause_ms, allocations]) in contenders.into_iter().zip(figures) {
        let name =
            if contender == "governor" { contender.into() } else { format!("Sluicegate, `max_memory` {contender}") };
        println!(
            "| {name} | {:.1} | {:.1} | {pause_ms:.2} | {allocations} |",
            bytes / f64::from(1 << 20),
            bytes / scaled(KEYS) as f64
        );
    }
    Ok(())
}

pub(crate) fn grow(contender: &str) -> Result<()> {
    if contender == "governor" {
        let limiter = governor()?;
        return measure(|key| limiter.check_key(key).is_ok());
    }
    // At this cost a bucket is still not full when the run ends, so no key expires.
    let limiter = bucket(contender)?;
    measure(|key| admits(&limiter, &Request::new().with("user", key.as_str()).cost(100)))
}

fn measure(decide: impl Fn(&String) -> bool) -> Result<()> {
    let (before, mut longest) = (peak_resident_bytes()?, Duration::ZERO);
    for key in (0..scaled(KEYS)).map(key) {
        let start = Instant::now();
        ensure!(decide(&key), "a request was refused");
        longest = longest.max(start.elapsed());
    }
    let growth = peak_resident_bytes()? - before;

    let known = key(scaled(KEYS) - 1);
    ensure!(decide(&known), "a request was refused");
    let allocations = allocations::for_each(|| decide(&known))?;
    println!("{:?}", [growth, longest.as_secs_f64() * 1000.0, allocations]);
    Ok(())
}

fn peak_resident_bytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}
