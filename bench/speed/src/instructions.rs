//! Instructions for a check in memory, by Callgrind. Unlike a time, the count hardly depends on what else is running.
//!
//! Each case runs twice, for two numbers of passes over its clients. The difference leaves out the start of the
//! process, the loading of the policy and each client's first check. To see where the instructions go, run
//! `valgrind --tool=callgrind sluicegate-bench checks CASE 40`, and then `callgrind_annotate`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sluicegate::{Limiter, Policy, Request};

use crate::report::table;
use crate::{ALGORITHMS, admits, key, one_limit, scaled};

const CLIENTS: usize = 1000;
/// The longer run stays within the plans recipe's burst, so that every request is admitted.
const PASSES: [usize; 2] = [10, 40];
/// Slow enough that a bucket is not full again between passes, even under Callgrind.
const RATE: &str = "100/hour";

const OTHER_CASES: [&str; 6] =
    ["unless", "monthly-quota", "quota-in-a-file", "three-buckets", "three-algorithms", "plans-recipe"];

pub(crate) fn run() -> Result<()> {
    table(&["A check in memory", "Instructions"]);
    for case in ALGORITHMS.into_iter().chain(OTHER_CASES) {
        let [short, long] = PASSES;
        let checks = (long - short) * scaled(CLIENTS);
        println!("| {case} | {:.0} |", (count(case, long)? - count(case, short)?) / checks as f64);
    }
    Ok(())
}

/// All the instructions of a process that runs [`make_checks`].
fn count(case: &str, passes: usize) -> Result<f64> {
    let profile = tempfile::NamedTempFile::new()?;
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", &format!("--callgrind-out-file={}", profile.path().display())]);
    let output = valgrind.arg(std::env::current_exe()?).args(["checks", case, &passes.to_string()]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let profile = fs::read_to_string(profile)?;
    Ok(profile.lines().find_map(|line| line.strip_prefix("totals: ")).context("the profile has no total")?.parse()?)
}

/// Each check builds its request and drops its decision, as a caller's does.
pub(crate) fn make_checks(case: &str, passes: usize) -> Result<()> {
    let clients: Vec<_> = (0..scaled(CLIENTS)).map(key).collect();
    let mut turns = clients.iter().map(String::as_str).cycle().take(passes * clients.len());
    let all_admitted = if case == "plans-recipe" {
        let limiter = plans_recipe(&clients)?;
        let request = |key| Request::new().with("api_key", key).with("ip", "192.0.2.1").with("path", "/api/items");
        turns.all(|key| admits(&limiter, &request(key)))
    } else {
        let folder = tempfile::tempdir()?;
        let file = format!("file:{}", folder.path().join("store.db").display());
        let store = if case == "quota-in-a-file" { &file } else { "memory" };
        let limiter = Limiter::new(policy(case)?.parse::<Policy>()?.with_store(store)?)?;
        turns.all(|user| admits(&limiter, &Request::new().with("user", user)))
    };
    ensure!(all_admitted, "a request was refused");
    Ok(())
}

fn policy(case: &str) -> Result<String> {
    let several = |algorithms: [&str; 3]| {
        let limit = |(n, algorithm)| one_limit(algorithm, RATE).replace(".api", &format!(".l{n}")) + "\n";
        algorithms.into_iter().enumerate().map(limit).collect()
    };
    Ok(match case {
        algorithm if ALGORITHMS.contains(&algorithm) => one_limit(algorithm, RATE),
        "unless" => one_limit("token-bucket", RATE).replace('}', ", unless.tier = 'enterprise' }"),
        "monthly-quota" | "quota-in-a-file" => {
            one_limit("fixed-window", "1000/month").replace('}', ", time_zone = 'America/New_York' }")
        }
        "three-buckets" => several(["token-bucket"; 3]),
        "three-algorithms" => several(["sliding-log", "token-bucket", "fixed-window"]),
        _ => bail!("there is no case called {case}; the cases are {ALGORITHMS:?} and {OTHER_CASES:?}"),
    })
}

/// The recipe as it is, with account files in which each key has a tenant of its own on the pro plan. The recipe's own
/// files have three tenants, who would be refused nearly every time.
fn plans_recipe(keys: &[String]) -> Result<Limiter> {
    let folder = tempfile::tempdir()?;
    let rows = |row: fn(&String) -> String| keys.iter().map(row).collect::<String>();
    for (name, text) in [
        ("plans.toml", include_str!("../../../examples/recipes/plans.toml").into()),
        ("keys.csv", format!("api_key,tenant\n{}", rows(|key| format!("{key},of-{key}\n")))),
        ("plans.csv", format!("tenant,tier\n{}", rows(|key| format!("of-{key},pro\n")))),
    ] {
        fs::write(folder.path().join(name), text)?;
    }
    Ok(Limiter::new(Policy::from_file(folder.path().join("plans.toml"))?)?)
}
