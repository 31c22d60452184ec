//! Decisions through Redis: their rate, what they cost Redis, and their latency.

mod latency;
mod size;

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use sluicegate::{Limiter, Request};
use test_servers::{Cluster, Redis};
use tokio::task::JoinSet;

use crate::report::{in_turns, table};
use crate::{ALGORITHMS, key};

const IN_FLIGHT: usize = 256;
/// Long enough that no bucket refills and, but for a run across midnight UTC, no window ends.
const WINDOW_SECONDS: u64 = 86_400;

#[derive(Clone, Copy)]
struct Work {
    keys: usize,
    /// Each key gets one decision before these are timed.
    decisions: usize,
    amount: usize,
}

const SPREAD: Work = Work { keys: 10_000, decisions: 200_000, amount: 1000 };
const HOT: Work = Work { keys: 1, decisions: 200_000, amount: 1_000_000 };
const FLOOD: Work = Work { keys: 1, decisions: 200_000, amount: 1 };

#[derive(Clone, Copy)]
enum Contender {
    /// A limit for each of these algorithms.
    Ours(&'static [&'static str]),
    /// A name that `peers/run.mjs` knows.
    Peer(&'static str),
}

#[derive(Deserialize)]
struct Outcome {
    admitted: usize,
    seconds: f64,
    redis_cpu_seconds: f64,
}

pub(crate) fn run() -> Result<()> {
    let redis = Redis::start();
    let each: Vec<_> = ALGORITHMS.as_slice().chunks(1).map(Contender::Ours).collect();
    for (title, work) in [("10,000 keys", SPREAD), ("One hot key", HOT), ("A refused client flooding", FLOOD)] {
        compare(&redis, title, work, &each, "rate-limit-redis")?;
    }
    let three =
        [Contender::Ours(&["fixed-window"; 3]), Contender::Ours(&["sliding-log", "token-bucket", "fixed-window"])];
    compare(
        &redis,
        "Three limits on a request",
        Work { decisions: 100_000, ..SPREAD },
        &three,
        "rate-limiter-flexible, three calls",
    )?;

    let cluster = Cluster::start();
    table(&["Three shards, 10,000 keys", "Redis CPU us a decision", "Decisions a second"]);
    let figures = in_turns(&each, |contender| measure(&cluster.url(), &cluster.nodes, SPREAD, contender))?;
    ALGORITHMS.iter().zip(figures).for_each(|(name, [cpu, rate])| println!("| {name} | {cpu:.2} | {rate:.0} |"));
    drop(cluster);

    latency::run(&redis)?;
    size::run(&redis)
}

fn compare(redis: &Redis, title: &str, work: Work, ours: &[Contender], peer: &'static str) -> Result<()> {
    table(&[title, "Redis CPU us a decision", "Times less", "Decisions a second", "Times more"]);
    let contenders: Vec<_> = [Contender::Peer(peer)].into_iter().chain(ours.iter().copied()).collect();
    let figures =
        in_turns(&contenders, |contender| measure(&redis.url(), std::slice::from_ref(redis), work, contender))?;
    let [peer_cpu, peer_rate] = figures[0];
    for (contender, [cpu, rate]) in contenders.into_iter().zip(figures) {
        let name = match contender {
            Contender::Ours(algorithms) => algorithms.join(", "),
            Contender::Peer(name) => name.into(),
        };
        println!("| {name} | {cpu:.3} | {:.2} | {rate:.0} | {:.2} |", peer_cpu / cpu, rate / peer_rate);
    }
    Ok(())
}

/// Redis's CPU microseconds a decision, and decisions a second.
fn measure(url: &str, nodes: &[Redis], work: Work, contender: Contender) -> Result<[f64; 2]> {
    nodes.iter().for_each(|node| node.run::<()>(&["FLUSHALL"]));
    let outcome = match contender {
        Contender::Ours(algorithms) => runtime()?.block_on(async {
            let limiter = connect(url, algorithms, work.amount).await?;
            let keys: Arc<[_]> = (0..work.keys).map(key).collect();
            drive(&limiter, &keys, work.keys).await?;
            let (cpu_before, start) = (cpu_seconds(nodes)?, Instant::now());
            let admitted = drive(&limiter, &keys, work.decisions).await?;
            let seconds = start.elapsed().as_secs_f64();
            anyhow::Ok(Outcome { admitted, seconds, redis_cpu_seconds: cpu_seconds(nodes)? - cpu_before })
        })?,
        Contender::Peer(name) => {
            let numbers =
                [work.keys, work.decisions, work.amount, IN_FLIGHT, WINDOW_SECONDS as usize].map(|n| n.to_string());
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/run.mjs");
            let output = Command::new("node").args([script, name, url]).args(numbers).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            serde_json::from_slice(&output.stdout)?
        }
    };
    let expected = work.decisions.min(work.keys * (work.amount - 1));
    ensure!(outcome.admitted == expected, "{} were admitted, not {expected}", outcome.admitted);
    Ok([outcome.redis_cpu_seconds * 1e6 / work.decisions as f64, work.decisions as f64 / outcome.seconds])
}

/// One thread, as the peers have.
fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

async fn connect(url: &str, algorithms: &[&str], amount: usize) -> Result<Limiter> {
    let limit = |(n, algorithm)| {
        format!("limits.api{n} = {{ per = 'user', algorithm = '{algorithm}', rate = '{amount}/{WINDOW_SECONDS}s' }}\n")
    };
    let limits: String = algorithms.iter().enumerate().map(limit).collect();
    let limiter = Limiter::new(format!("store = {{ url = '{url}', timeout = '2s' }}\n{limits}").parse()?)?;
    limiter.ready().await;
    Ok(limiter)
}

async fn admits(limiter: &Limiter, key: &str) -> Result<bool> {
    let decision = limiter.check(&Request::new().with("user", key)).await?;
    ensure!(!decision.degraded(), "a decision was degraded");
    Ok(decision.allowed())
}

/// Makes `decisions` over the keys in turn, and counts those admitted.
async fn drive(limiter: &Limiter, keys: &Arc<[String]>, decisions: usize) -> Result<usize> {
    let caller = |first| {
        let (limiter, keys) = (limiter.clone(), keys.clone());
        async move {
            let mut admitted = 0;
            for n in (first..decisions).step_by(IN_FLIGHT) {
                admitted += usize::from(admits(&limiter, &keys[n % keys.len()]).await?);
            }
            Ok(admitted)
        }
    };
    (0..IN_FLIGHT).map(caller).collect::<JoinSet<_>>().join_all().await.into_iter().sum()
}

fn cpu_seconds(nodes: &[Redis]) -> Result<f64> {
    let of = |node: &Redis| {
        let info: String = node.run(&["INFO", "cpu"]);
        let field =
            |name| anyhow::Ok(info.lines().find_map(|line| line.strip_prefix(name)).context(name)?.parse::<f64>()?);
        Ok(field("used_cpu_sys:")? + field("used_cpu_user:")?)
    };
    nodes.iter().map(of).sum()
}
