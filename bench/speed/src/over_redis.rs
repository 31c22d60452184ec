//! Decisions through Redis: their rate, what they cost Redis, and their latency.

mod bare_script;
mod latency;
pub(crate) mod metering;
mod size;
pub(crate) mod waiting;

use std::process::Command;
use std::slice;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use sluicegate::{Limiter, Request};
use test_servers::{Cluster, Redis};
use tokio::task::JoinSet;

use crate::report::{in_turns, table};
use crate::{ALGORITHMS, key, scaled};

/// Long enough that no bucket refills and, but for a run across midnight UTC, no window ends.
const WINDOW_SECONDS: u64 = 86_400;

#[derive(Clone, Copy)]
struct Work {
    keys: usize,
    /// Each key gets one decision before these are timed.
    decisions: usize,
    amount: usize,
    in_flight: usize,
}

const SPREAD: Work = Work { keys: 10_000, decisions: 200_000, amount: 1000, in_flight: 256 };
const HOT: Work = Work { keys: 1, amount: 1_000_000, ..SPREAD };
const FLOOD: Work = Work { keys: 1, amount: 1, ..SPREAD };
const ALONE: Work = Work { keys: 1000, decisions: 20_000, in_flight: 1, ..SPREAD };

#[derive(Clone, Copy)]
enum Contender {
    /// A limit for each of these algorithms. A fixed window with a meter is `metered`.
    Ours(&'static [&'static str]),
    /// A name that `peers/limiters.mjs` knows, and its number of limits.
    Peer(&'static str, usize),
    BareScript,
}

const FASTEST_PEER: Contender = Contender::Peer("rate-limit-redis", 1);

impl Contender {
    fn each_algorithm() -> Vec<Self> {
        ALGORITHMS.as_slice().chunks(1).map(Self::Ours).collect()
    }

    fn name(self) -> String {
        match self {
            Self::Ours(algorithms) => algorithms.join(", "),
            Self::Peer(name, _) => name.into(),
            Self::BareScript => "A bare fixed-window script".into(),
        }
    }
}

#[derive(Deserialize)]
struct Outcome {
    admitted: usize,
    seconds: f64,
    redis_cpu_seconds: f64,
}

pub(crate) fn alone() -> Result<()> {
    let redis = Redis::start();
    table(&["One request at a time", "Redis CPU us a decision", "Times the bare script"]);
    let contenders = [vec![Contender::BareScript, FASTEST_PEER], Contender::each_algorithm()].concat();
    let figures = in_turns(&contenders, |contender| measure(&redis.url(), slice::from_ref(&redis), ALONE, contender))?;
    for (contender, [cpu, _]) in contenders.iter().zip(&figures) {
        println!("| {} | {cpu:.1} | {:.2} |", contender.name(), cpu / figures[0][0]);
    }
    Ok(())
}

pub(crate) fn spread() -> Result<()> {
    compare("10,000 keys", SPREAD, FASTEST_PEER, &Contender::each_algorithm())
}

pub(crate) fn hot() -> Result<()> {
    compare("One hot key", HOT, FASTEST_PEER, &Contender::each_algorithm())
}

pub(crate) fn three() -> Result<()> {
    let ours =
        [Contender::Ours(&["fixed-window"; 3]), Contender::Ours(&["sliding-log", "token-bucket", "fixed-window"])];
    let work = Work { decisions: 100_000, ..SPREAD };
    compare("Three limits on a request", work, Contender::Peer("rate-limiter-flexible", 3), &ours)
}

pub(crate) fn rest() -> Result<()> {
    let each = Contender::each_algorithm();
    compare("A refused client flooding", FLOOD, FASTEST_PEER, &each)?;

    let cluster = Cluster::start();
    table(&["Three shards, 10,000 keys", "Redis CPU us a decision", "Decisions a second"]);
    let figures = in_turns(&each, |contender| measure(&cluster.url(), &cluster.nodes, SPREAD, contender))?;
    ALGORITHMS.iter().zip(figures).for_each(|(name, [cpu, rate])| println!("| {name} | {cpu:.2} | {rate:.0} |"));
    drop(cluster);

    let redis = Redis::start();
    latency::run(&redis)?;
    size::run(&redis)
}

/// What it adds to a decision if one fixed window is of this `kind`.
fn added_cost(redis: &Redis, kind: &'static str, [without, with]: [&str; 2]) -> Result<()> {
    let one = ["fixed-window", kind].map(|last| &*vec![last].leak());
    let three = ["fixed-window", kind].map(|last| &*vec!["token-bucket", "sliding-log", last].leak());
    table(&["Redis CPU us a decision", without, with, "Times"]);
    for (case, work, policies) in [
        ("One request at a time, three limits", ALONE, three),
        ("One request at a time, one limit", ALONE, one),
        ("256 in flight over 10,000 keys, three limits", Work { decisions: 100_000, ..SPREAD }, three),
        ("256 in flight over 10,000 keys, one limit", SPREAD, one),
        ("256 in flight on one key, one limit", HOT, one),
    ] {
        let run = |limits| measure(&redis.url(), slice::from_ref(redis), work, Contender::Ours(limits));
        let [[plain, _], [other, _]] = in_turns(&policies, run)?[..] else { unreachable!("there are two policies") };
        println!("| {case} | {plain:.2} | {other:.2} | {:.2} |", other / plain);
    }
    Ok(())
}

fn compare(title: &str, work: Work, peer: Contender, ours: &[Contender]) -> Result<()> {
    let redis = Redis::start();
    table(&[title, "Redis CPU us a decision", "Times less", "Decisions a second", "Times more"]);
    let contenders = [&[peer], ours].concat();
    let figures = in_turns(&contenders, |contender| measure(&redis.url(), slice::from_ref(&redis), work, contender))?;
    let [peer_cpu, peer_rate] = figures[0];
    for (name, [cpu, rate]) in contenders.into_iter().map(Contender::name).zip(figures) {
        println!("| {name} | {cpu:.3} | {:.2} | {rate:.0} | {:.2} |", peer_cpu / cpu, rate / peer_rate);
    }
    Ok(())
}

/// Redis's CPU microseconds a decision, and decisions a second.
fn measure(url: &str, nodes: &[Redis], work: Work, contender: Contender) -> Result<[f64; 2]> {
    nodes.iter().for_each(|node| node.run::<()>(&["FLUSHALL"]));
    let work = Work { keys: scaled(work.keys), decisions: scaled(work.decisions), ..work };
    let keys: Arc<[_]> = (0..work.keys).map(key).collect();
    let outcome = match contender {
        Contender::Ours(algorithms) => {
            let runtime = runtime()?;
            let limiter = runtime.block_on(connect(url, algorithms, work.amount))?;
            time(nodes, work, |decisions| runtime.block_on(drive(&limiter, &keys, decisions, work.in_flight)))?
        }
        Contender::BareScript => time(nodes, work, bare_script::driver(&nodes[0], &keys, work.amount))?,
        Contender::Peer(name, limits) => {
            let numbers = [limits, work.keys, work.decisions, work.amount, work.in_flight, WINDOW_SECONDS as usize];
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/run.mjs");
            let output =
                Command::new("node").args([script, name, url]).args(numbers.map(|n| n.to_string())).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            serde_json::from_slice(&output.stdout)?
        }
    };
    let expected = work.decisions.min(work.keys * (work.amount - 1));
    ensure!(outcome.admitted == expected, "{} were admitted, not {expected}", outcome.admitted);
    Ok([outcome.redis_cpu_seconds * 1e6 / work.decisions as f64, work.decisions as f64 / outcome.seconds])
}

/// `drive` makes a number of decisions over the keys in turn, and counts those admitted.
fn time(nodes: &[Redis], work: Work, mut drive: impl FnMut(usize) -> Result<usize>) -> Result<Outcome> {
    drive(work.keys)?;
    let (cpu_before, start) = (cpu_seconds(nodes)?, Instant::now());
    let admitted = drive(work.decisions)?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Outcome { admitted, seconds, redis_cpu_seconds: cpu_seconds(nodes)? - cpu_before })
}

/// One thread, as the peers have.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

async fn connect(url: &str, algorithms: &[&str], amount: usize) -> Result<Limiter> {
    let limit = |(n, &algorithm)| {
        let kind = match algorithm {
            "metered" => "'fixed-window', metered = true".into(),
            "max-wait" => "'fixed-window', max_wait = '1s'".into(),
            _ => format!("'{algorithm}'"),
        };
        format!("limits.api{n} = {{ per = 'user', algorithm = {kind}, rate = '{amount}/{WINDOW_SECONDS}s' }}\n")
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
async fn drive(limiter: &Limiter, keys: &Arc<[String]>, decisions: usize, in_flight: usize) -> Result<usize> {
    let caller = |first| {
        let (limiter, keys) = (limiter.clone(), keys.clone());
        async move {
            let mut admitted = 0;
            for n in (first..decisions).step_by(in_flight) {
                admitted += usize::from(admits(&limiter, &keys[n % keys.len()]).await?);
            }
            Ok(admitted)
        }
    };
    (0..in_flight).map(caller).collect::<JoinSet<_>>().join_all().await.into_iter().sum()
}

/// All that the servers have used, in the kernel too.
pub(crate) fn cpu_seconds(nodes: &[Redis]) -> Result<f64> {
    let of = |node: &Redis| {
        let info: String = node.run(&["INFO", "cpu"]);
        let field =
            |name| anyhow::Ok(info.lines().find_map(|line| line.strip_prefix(name)).context(name)?.parse::<f64>()?);
        Ok(field("used_cpu_sys:")? + field("used_cpu_user:")?)
    };
    nodes.iter().map(of).sum()
}
