//! The file store: what a decision costs beside the memory store, and how long a million counters take to load.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use sluicegate::{Limiter, Policy, Request};
use tokio::runtime::Builder;

use crate::in_process::Keys;
use crate::report::{in_turns, table};
use crate::{ALGORITHMS, admits, key, one_limit, scaled};

/// Every request is admitted, every counter is saved, and none expires during a run.
const RATE: &str = "1000/30d";

pub(crate) fn run() -> Result<()> {
    table(&["Every key changing", "Threads", "Memory store, ns a decision", "File store", "Ratio"]);
    for (algorithm, key_count, threads) in [
        ("fixed-window", 10_000, 1),
        ("fixed-window", 10_000, 2),
        ("sliding-log", 10_000, 1),
        ("fixed-window", 1_000_000, 1),
        ("fixed-window", 1_000_000, 2),
    ] {
        let keys = Keys::new(key_count);
        let figures = in_turns(&[false, true], |is_saved| {
            let folder = tempfile::tempdir()?;
            let limiter = open(algorithm, is_saved.then(|| folder.path().join("store.db")).as_deref())?;
            keys.time(threads, |key| admits(&limiter, &Request::new().with("user", key.as_str())))
        })?;
        let ([memory], [file]) = (figures[0], figures[1]);
        println!("| {algorithm}, {key_count} keys | {threads} | {memory:.0} | {file:.0} | {:.2} |", file / memory);
    }

    table(&["A million counters", "Load after a stop, s", "After a crash, s", "File, MiB"]);
    for algorithm in ALGORITHMS {
        let folder = tempfile::tempdir()?;
        let files = ["stopped.db", "crashed.db"].map(|name| folder.path().join(name));
        fill(algorithm, &files)?;
        let figures = in_turns(&[&files[0], &files[1]], |file| time_load(algorithm, file))?;
        let size = fs::metadata(&files[0])?.len() >> 20;
        println!("| {algorithm} | {:.2} | {:.2} | {size} |", figures[0][0], figures[1][0]);
    }
    Ok(())
}

fn open(algorithm: &str, file: Option<&Path>) -> Result<Limiter> {
    let policy: Policy = format!("store.max_memory = '4GiB'\n{}", one_limit(algorithm, RATE)).parse()?;
    Ok(Limiter::new(policy.with_store(&file.map_or("memory".into(), |file| format!("file:{}", file.display())))?)?)
}

/// Charges each counter twice, so that the log holds old copies too. A copy of an open file is what a crash leaves.
fn fill(algorithm: &str, [stopped, crashed]: &[impl AsRef<Path>; 2]) -> Result<()> {
    let (limiter, count) = (open(algorithm, Some(stopped.as_ref()))?, scaled(1_000_000));
    let runtime = Builder::new_current_thread().build()?;
    for _ in 0..2 {
        ensure!((0..count).all(|n| admits(&limiter, &Request::new().with("user", key(n)))), "a request was refused");
        runtime.block_on(limiter.flush())?;
    }
    // Enough of these bring a rewrite to its end, so that nothing is written during the copy.
    (0..20).try_for_each(|_| runtime.block_on(limiter.flush()))?;
    fs::copy(stopped, crashed)?;
    Ok(())
}

/// It loads a copy, since a limiter that closes may tidy its file.
fn time_load(algorithm: &str, file: &Path) -> Result<[f64; 1]> {
    let copy = file.with_extension("copy");
    fs::copy(file, &copy)?;
    let start = Instant::now();
    let limiter = open(algorithm, Some(&copy))?;
    let seconds = start.elapsed().as_secs_f64();
    let is_counted = |number| {
        let usage = limiter.usage(&Request::new().with("user", key(number))).now_or_never();
        matches!(usage, Some(Ok(usage)) if usage.limits().map(|limit| limit.used()).eq([2]))
    };
    ensure!((0..scaled(1_000_000)).step_by(97).all(is_counted), "a count was lost");
    Ok([seconds])
}
