//! What `max_wait` adds to a request that need not wait, and what 10,000 requests that wait cost Redis and their own process.

use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sluicegate::{Limiter, Request};
use test_servers::Redis;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{added_cost, cpu_seconds, runtime};
use crate::proxy::process_cpu_seconds;
use crate::report::{in_turns, table};
use crate::{key, scaled};

/// Nobody's turn comes for this long. The middle half of it is the quiet time that is measured.
const FIRST_TURN: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    instances: usize,
    /// Whether they all wait for one counter, or each for its own.
    is_shared: bool,
}

pub(crate) fn run() -> Result<()> {
    let cases = [
        Case { name: "One line, one instance", instances: 1, is_shared: true },
        Case { name: "One line, four instances", instances: 4, is_shared: true },
        Case { name: "A line each, one instance", instances: 1, is_shared: false },
    ];
    let (redis, runtime) = (Redis::start(), runtime()?);
    added_cost(&redis, "max-wait", ["No max_wait", "max_wait"])?;
    let figures = in_turns(&cases, |case| runtime.block_on(measure(&redis, case)))?;
    let quiet = ["Quiet: operations a second", "Quiet: Redis CPU, %", "Quiet: own CPU, %"];
    table(
        &[&["10,000 waiting", "Operations each", "Redis CPU each, us"][..], &quiet, &["Last turn late by, ms"]]
            .concat(),
    );
    for (case, [each, micros, quiet, redis_cpu, own_cpu, late]) in cases.iter().zip(figures) {
        println!(
            "| {} | {each:.1} | {micros:.0} | {quiet:.0} | {redis_cpu:.2} | {own_cpu:.2} | {late:.0} |",
            case.name
        );
    }
    Ok(())
}

/// A shared bucket starts in debt, and then admits 1,000 a second. One of its own admits each request after the first turn.
async fn measure(redis: &Redis, Case { instances, is_shared, .. }: Case) -> Result<[f64; 6]> {
    redis.run::<()>(&["FLUSHALL"]);
    let (waiters, first_ms) = (scaled(10_000), FIRST_TURN.as_millis() as u64);
    let (rate, debt, last_turn) = match is_shared {
        true => {
            ("rate = '1000/s', burst = 100".into(), first_ms + 100, FIRST_TURN + Duration::from_millis(waiters as u64))
        }
        false => (format!("rate = '1/{first_ms}ms'"), 1, FIRST_TURN),
    };
    let store = format!("store = {{ url = '{}', timeout = '2s' }}", redis.url());
    let policy = format!("{store}\nlimits.api = {{ per = 'user', algorithm = 'token-bucket', {rate} }}");
    let limiters = (0..instances).map(|_| Limiter::new(policy.parse()?)).collect::<Result<Vec<_>, _>>()?;
    let request = move |number| Request::new().with("user", key(if is_shared { 0 } else { number }));
    for limiter in &limiters {
        limiter.ready().await;
    }
    for number in 0..if is_shared { 1 } else { waiters } {
        limiters[0].record(&[request(number).cost(debt)]).await?;
    }

    let read = || {
        anyhow::Ok([
            operations(&limiters)?,
            cpu_seconds(slice::from_ref(redis))?,
            process_cpu_seconds(std::process::id())?,
        ])
    };
    let (began, at_start) = (Instant::now(), read()?);
    let wait = |number: usize| {
        let limiter = limiters[number % instances].clone();
        async move { limiter.wait(&request(number)).await.is_ok_and(|own| own.allowed() && !own.degraded()) }
    };
    let line: JoinSet<_> = (0..waiters).map(wait).collect();
    sleep(FIRST_TURN / 4).await;
    let before = read()?;
    sleep(FIRST_TURN / 2).await;
    let after = read()?;
    ensure!(line.join_all().await.into_iter().all(|is_admitted| is_admitted), "not all were admitted by Redis");

    let (late, at_end) = (began.elapsed().saturating_sub(last_turn), read()?);
    let each = |figure: usize| (at_end[figure] - at_start[figure]) / waiters as f64;
    let quiet = |figure: usize| (after[figure] - before[figure]) / (FIRST_TURN / 2).as_secs_f64();
    Ok([each(0), 1e6 * each(1), quiet(0), 100.0 * quiet(1), 100.0 * quiet(2), 1e3 * late.as_secs_f64()])
}

/// Each is one request's question to Redis. Those that leave together share a script call.
fn operations(limiters: &[Limiter]) -> Result<f64> {
    let of = |limiter: &Limiter| {
        let metrics = limiter.metrics();
        let sum = metrics.lines().find_map(|line| line.strip_prefix("sluicegate_store_batch_size_sum "));
        Ok(sum.context("no sum of batch sizes")?.parse::<f64>()?)
    };
    limiters.iter().map(of).sum()
}
