//! The server's log, and a cap on the lines that traffic can cause.

mod outlet;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sluicegate::{Decision, Limiter, Request};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::outlet::Outlet;

const PERIOD: Duration = Duration::from_secs(10);
const LINES_A_PERIOD: u64 = 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Level {
    Off,
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

/// Sends the log to standard error.
pub(crate) fn start(format: Format, level: Level) -> io::Result<Arc<Outlet>> {
    let outlet = Arc::new(Outlet::open()?);
    let level = match level {
        Level::Off => LevelFilter::OFF,
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // At their lower levels, libraries print what they send and receive, credentials included.
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("sluicegate", level);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(outlet.clone()).with_target(false).log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    Ok(outlet)
}

/// A kind of line that a client can cause at will. Each has an allowance of its own, so that none hides another.
#[derive(Clone, Copy)]
pub(crate) enum Sampled {
    Refusals,
    ShadowRefusals,
    UpstreamFailures,
    Connections,
    Gateways,
}

/// How many lines of each kind were due in this period.
static DUE: [AtomicU64; Sampled::ALL.len()] = [const { AtomicU64::new(0) }; Sampled::ALL.len()];

impl Sampled {
    const ALL: [(Self, &str); 5] = [
        (Self::Refusals, "refusals"),
        (Self::ShadowRefusals, "shadow refusals"),
        (Self::UpstreamFailures, "upstream failures"),
        (Self::Connections, "connection warnings"),
        (Self::Gateways, "gateway errors"),
    ];

    /// Whether to write this line. If not, it is counted.
    pub(crate) fn admit(self) -> bool {
        DUE[self as usize].fetch_add(1, Ordering::Relaxed) < LINES_A_PERIOD
    }
}

/// Renews the allowances each period.
pub(crate) async fn keep_sampling() {
    loop {
        tokio::time::sleep(PERIOD).await;
        end_period();
    }
}

/// Says how many lines were left out.
pub(crate) fn end_period() {
    for (kind, name) in Sampled::ALL {
        let count = DUE[kind as usize].swap(0, Ordering::Relaxed).saturating_sub(LINES_A_PERIOD);
        if count > 0 {
            tracing::info!(count, "more {name} were not logged");
        }
    }
}

/// Logs a sample of what was refused, and of what a shadow limit would have refused.
#[inline]
pub(crate) fn decision(limiter: &Limiter, requests: &[Request<'_>], decision: &Decision) {
    if !decision.allowed() {
        if Sampled::Refusals.admit() {
            let limit = decision.limits().find(|limit| !limit.allowed()).map(|limit| limit.name());
            let reason = serde_json::json!(decision.reason());
            tracing::info!(
                limit,
                client = client(limiter, requests, limit),
                reason = reason.as_str(),
                retry_after_ms = decision.retry_after().map(|wait| wait.as_millis() as u64),
                degraded = decision.degraded().then_some(true),
                "refused"
            );
        }
    } else if let Some(shadow) = decision.shadows().find(|shadow| !shadow.allowed())
        && Sampled::ShadowRefusals.admit()
    {
        let limit = Some(shadow.name());
        tracing::info!(limit, client = client(limiter, requests, limit), "a shadow limit would have refused");
    }
}

/// Whom `limit` counts, with credentials masked. A block or a ban has no limit, and gets the address.
#[cold]
fn client(limiter: &Limiter, requests: &[Request<'_>], limit: Option<&str>) -> Option<String> {
    let mut clients = requests.iter().flat_map(|request| limiter.clients(request));
    let counted = clients.find(|client| Some(client.limit()) == limit).map(|client| client.label().to_string());
    counted.or_else(|| Some(format!("ip={}", limiter.label("ip", requests.first()?.get("ip")?))))
}
