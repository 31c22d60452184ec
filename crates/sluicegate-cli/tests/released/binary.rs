//! Written against release 0.1.0, and never edited to pass: if it fails, mend the binary.
//!
//! Each test asks today's binary what it has, a fact a line, and looks there for every line that the released binary
//! gave. Those are in `binary/0.1.0/`. More facts are welcome, and a missing one is a break.

mod commands;
mod metrics;
mod policy_keys;
mod replies;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use test_servers::{Redis, wait_until};

use crate::support::{Launch, Sluicegate};

type Facts = BTreeSet<String>;

/// Also leaves today's facts in `target/tmp`, from where a later release can take its own list.
#[track_caller]
fn assert_kept(list: &str, today: &Facts) {
    let lines: String = today.iter().map(|fact| format!("{fact}\n")).collect();
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(list);
    fs::write(&copy, lines).unwrap();

    let released = fs::read_to_string(Path::new(FOLDER).join(list)).unwrap();
    let released: Vec<_> = released.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(!released.is_empty(), "{list} is empty");
    let lost: Vec<_> = released.into_iter().filter(|fact| !today.contains(*fact)).collect();
    assert!(lost.is_empty(), "the release had these, and {} lacks them:\n{}", copy.display(), lost.join("\n"));
}

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/binary/0.1.0");

/// What a command that must succeed prints.
#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.current_dir(FOLDER).output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Serves `served.toml`, and waits until Redis's own figures have been read.
fn serve(redis: &Redis, more: impl FnOnce(Launch) -> Launch) -> Sluicegate {
    let launch = Sluicegate::serve().args(["--config", &format!("{FOLDER}/served.toml"), "--store", &redis.url()]);
    let server = more(launch).start();
    wait_until("the metrics tell of Redis's memory", || {
        server.control("GET", "/metrics").send().body.contains("\nsluicegate_redis_memory_used_bytes{")
    });
    server
}
