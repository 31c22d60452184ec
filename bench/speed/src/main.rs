//! Runs Sluicegate and each peer in turn, several times, and prints medians and ratios. Start it with `bench/run`.

mod accuracy;
mod allocations;
mod file_store;
mod fleet;
mod footprint;
mod in_process;
mod instructions;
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
        ["file-store"] => file_store::run(),
        ["footprint"] => footprint::run(),
        ["grow", contender] => footprint::grow(contender),
        ["scaling"] => in_process::scaling(),
        ["instructions"] => instructions::run(),
        ["checks", case, passes] => instructions::make_checks(case, passes.parse()?),
        ["allocations"] => allocations::run(),
        ["fleet"] => fleet::run(),
        ["fleet-view"] => fleet::view::run(),
        ["instance"] => fleet::instance::run(),
        ["redis-alone"] => over_redis::alone(),
        ["redis-spread"] => over_redis::spread(),
        ["redis-hot"] => over_redis::hot(),
        ["redis-three"] => over_redis::three(),
        ["redis-metered"] => over_redis::metering::run(),
        ["redis-waiting"] => over_redis::waiting::run(),
        ["redis-rest"] => over_redis::rest(),
        ["proxy", binary] => proxy::run(binary),
        ["accuracy", plot] => accuracy::run(plot),
        _ => bail!("run this through bench/run"),
    }
}

/// A count as it is, or a hundredth of it under `QUICK=1`.
fn scaled(count: usize) -> usize {
    let quick = std::env::var_os("QUICK").is_some_and(|value| !value.is_empty());
    if quick { count.div_ceil(100) } else { count }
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
