//! How long one decision takes: alone, and at half of the peak load.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use test_servers::Redis;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::{SPREAD, admits, connect, drive, runtime};
use crate::report::{in_turns, quantile, table};
use crate::{ALGORITHMS, key, scaled};

const ONE_AT_A_TIME: usize = 20_000;

pub(super) fn run(redis: &Redis) -> Result<()> {
    let keys: Arc<[_]> = (0..SPREAD.keys).map(key).collect();

    table(&["One request at a time", "Median, us", "Times a `PING`"]);
    let contenders: Vec<_> = ["PING"].into_iter().chain(ALGORITHMS).collect();
    let figures = in_turns(&contenders, |contender| runtime()?.block_on(alone(redis, contender, &keys)))?;
    for (name, [median]) in contenders.iter().zip(&figures) {
        println!("| {name} | {median:.1} | {:.2} |", median / figures[0][0]);
    }

    table(&["At half of peak load", "Decisions a second", "Median, us", "p99, us"]);
    let figures = in_turns(&ALGORITHMS, |algorithm| runtime()?.block_on(at_half_load(redis, algorithm, &keys)))?;
    for (name, [rate, median, p99]) in ALGORITHMS.iter().zip(figures) {
        println!("| {name} | {rate:.0} | {median:.0} | {p99:.0} |");
    }
    Ok(())
}

async fn alone(redis: &Redis, contender: &str, keys: &[String]) -> Result<[f64; 1]> {
    redis.run::<()>(&["FLUSHALL"]);
    let mut socket = TcpStream::connect(redis.address()).await?;
    socket.set_nodelay(true)?;
    let limiter =
        if contender == "PING" { None } else { Some(connect(&redis.url(), &[contender], SPREAD.amount).await?) };
    let mut waits = Vec::with_capacity(ONE_AT_A_TIME);
    for key in keys.iter().cycle().take(scaled(ONE_AT_A_TIME)) {
        let start = Instant::now();
        if let Some(limiter) = &limiter {
            ensure!(admits(limiter, key).await?, "a request was refused");
        } else {
            socket.write_all(b"*1\r\n$4\r\nPING\r\n").await?;
            ensure!(socket.read(&mut [0; 16]).await? == b"+PONG\r\n".len());
        }
        waits.push(microseconds(start));
    }
    Ok([quantile(waits, 0.5)])
}

/// Each millisecond, starts the requests that have come due, whether or not the earlier ones are answered.
async fn at_half_load(redis: &Redis, algorithm: &str, keys: &Arc<[String]>) -> Result<[f64; 3]> {
    redis.run::<()>(&["FLUSHALL"]);
    let limiter = connect(&redis.url(), &[algorithm], SPREAD.amount).await?;
    let (start, decisions) = (Instant::now(), scaled(SPREAD.decisions));
    drive(&limiter, keys, decisions, SPREAD.in_flight).await?;
    let rate = decisions as f64 / start.elapsed().as_secs_f64() / 2.0;

    let (start, mut sent, mut running, mut waits) = (Instant::now(), 0, JoinSet::new(), Vec::new());
    let mut ticks = tokio::time::interval(Duration::from_millis(1));
    while sent < decisions {
        ticks.tick().await;
        let due = Instant::now();
        while (sent as f64) < rate * (due - start).as_secs_f64() {
            let (limiter, keys) = (limiter.clone(), keys.clone());
            running.spawn(async move {
                ensure!(admits(&limiter, &keys[sent % keys.len()]).await?, "a request was refused");
                Ok(microseconds(due))
            });
            sent += 1;
        }
        while let Some(wait) = running.try_join_next() {
            waits.push(wait??);
        }
    }
    waits.extend(running.join_all().await.into_iter().collect::<Result<Vec<_>>>()?);
    Ok([rate, quantile(waits.clone(), 0.5), quantile(waits, 0.99)])
}

fn microseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e6
}
