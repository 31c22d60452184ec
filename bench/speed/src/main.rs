//! Runs Sluicegate and each peer in turn, several times, and prints medians and ratios. Start it with `bench/run`.

mod accuracy;
mod footprint;
mod in_process;
mod over_redis;
mod proxy;
mod report;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use sluicegate::{Limiter, Request};

const ALGORITHMS: [&str; 4] = ["sliding-log", "sliding-window", "token-bucket", "fixed-window"];

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["in-process"] => in_process::run(),
        ["footprint"] => footprint::run(),
        ["grow", contender] => footprint::grow(contender),
        ["scaling"] => in_process::scaling(),
        ["redis"] => over_redis::run(),
        ["proxy", binary] => proxy::run(binary),
        ["accuracy", plot] => accuracy::run(plot),
        _ => bail!("run this through bench/run"),
    }
}

/// Decides on the memory store, whose futures are ready at once.
#[inline]
fn admits(limiter: &Limiter, request: &Request<'_>) -> bool {
    matches!(limiter.check(request).now_or_never(), Some(Ok(decision)) if decision.allowed())
}

fn one_limit(algorithm: &str, rate: &str) -> String {
    format!("limits.api = {{ per = 'user', algorithm = '{algorithm}', rate = '{rate}' }}")
}

fn key(number: usize) -> String {
    format!("user-{number:08}")
}
