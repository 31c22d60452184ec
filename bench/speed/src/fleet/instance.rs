//! One process of the fleet, from outside and from inside. `peers/instance.mjs` is the inside of a peer's.
//!
//! It reads its [`Plan`] as a line of JSON, warms up, and prints an empty list. At the next line it starts each request
//! at its time, whether or not the earlier ones are answered, and prints their waits. It then stays connected until it
//! is stopped, so that no process is ending while another is measured.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sluicegate::{Limiter, Request};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use crate::over_redis::runtime;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) contender: String,
    pub(super) url: String,
    pub(super) limits: Vec<Limit>,
    pub(super) warm_up: Vec<Client>,
    pub(super) arrivals: Vec<Arrival>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Limit {
    pub(super) per: String,
    pub(super) amount: u64,
    pub(super) seconds: u64,
    pub(super) algorithm: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Arrival {
    pub(super) at_seconds: f64,
    pub(super) client: Client,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) user: String,
    pub(super) tenant: String,
}

/// A running instance, which ends when this is dropped.
pub(super) struct Instance {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Instance {
    pub(super) fn start(is_peer: bool, plan: &Plan) -> Result<Self> {
        let (program, argument) = if is_peer {
            ("node".into(), concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/instance.mjs"))
        } else {
            (std::env::current_exe()?, "instance")
        };
        Self::spawn(Command::new(program).arg(argument), plan)
    }

    pub(super) fn spawn(command: &mut Command, plan: &Plan) -> Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).context("an instance has no pipes")?;
        let mut instance = Self { process, input, output: BufReader::new(output) };
        writeln!(instance.input, "{}", serde_json::to_string(plan)?)?;
        Ok(instance)
    }

    pub(super) fn wait_until_warm(&mut self) -> Result<()> {
        self.waits().map(drop)
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    /// Lets it end by itself, as a profiler needs.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.go()?;
        Ok(self.process.wait().map(drop)?)
    }

    pub(super) fn go(&mut self) -> Result<()> {
        Ok(writeln!(self.input)?)
    }

    /// Blocks until all its requests are answered, and gives each one's wait in microseconds.
    pub(super) fn waits(&mut self) -> Result<Vec<f64>> {
        let line = (&mut self.output).lines().next().context("an instance failed")??;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The inside of one of ours.
pub(crate) fn run() -> Result<()> {
    runtime()?.block_on(async {
        let plan: Plan = serde_json::from_str(&next_line().await?)?;
        let limiter = Limiter::new(policy(&plan).parse()?)?;
        limiter.ready().await;
        for client in plan.warm_up {
            decide(limiter.clone(), client).await?;
        }
        println!("[]");
        next_line().await?;

        let (start, mut running) = (Instant::now(), JoinSet::new());
        for Arrival { at_seconds, client } in plan.arrivals {
            sleep_until(start + Duration::from_secs_f64(at_seconds)).await;
            running.spawn(decide(limiter.clone(), client));
        }
        println!("{:?}", running.join_all().await.into_iter().collect::<Result<Vec<_>>>()?);
        next_line().await.map(drop)
    })
}

fn policy(plan: &Plan) -> String {
    let limit = |(n, Limit { per, amount, seconds, algorithm }): (usize, &Limit)| {
        format!("limits.l{n} = {{ per = '{per}', rate = '{amount}/{seconds}s', algorithm = '{algorithm}' }}\n")
    };
    let limits: String = plan.limits.iter().enumerate().map(limit).collect();
    format!("store = {{ url = '{}', timeout = '2s' }}\n{limits}", plan.url)
}

/// The wait runs from the call, and not from the planned time, which timers on both sides miss by up to a millisecond.
async fn decide(limiter: Limiter, Client { user, tenant }: Client) -> Result<f64> {
    let start = Instant::now();
    let decision = limiter.check(&Request::new().with("user", user).with("tenant", tenant)).await?;
    ensure!(decision.allowed() && !decision.degraded(), "a request was refused or degraded: {decision:?}");
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// Reads on another thread, so that the limiter's background work goes on meanwhile.
async fn next_line() -> Result<String> {
    Ok(spawn_blocking(|| io::stdin().lines().next().transpose()).await??.unwrap_or_default())
}
