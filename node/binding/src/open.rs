//! Opening a limiter, on a connection that is already there if one has the same settings.

use std::env;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sluicegate::http::HttpLimiter;
use sluicegate::{Limiter, Policy};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::answer::Failure;
use crate::outlet::Outlet;
use crate::runtime;

/// The process's limiters on Redis or a file. Those in memory have a store each, so that equal names share nothing.
static ON_REDIS: Mutex<Vec<Weak<HttpLimiter>>> = Mutex::new(Vec::new());
/// Opened by the first limiter.
pub(crate) static LOG: OnceLock<Arc<Outlet>> = OnceLock::new();

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    policy: Document,
    store_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Document {
    File(String),
    Json(String),
}

/// What the wrapper has to know about a policy.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Traits {
    store: String,
    has_trusted_proxies: bool,
    reads_headers: bool,
    reads_bodies: bool,
    reads_forms: bool,
    prices_bodies: bool,
    has_max_wait: bool,
    cost_headers: Vec<String>,
}

impl Traits {
    pub(crate) fn of(front: &HttpLimiter) -> Self {
        let policy = front.policy();
        Self {
            store: front.limiter().policy().describe_store(),
            has_trusted_proxies: policy.has_trusted_proxies(),
            reads_headers: !policy.request_headers().is_empty(),
            reads_bodies: policy.reads_bodies(),
            reads_forms: policy.reads_forms(),
            prices_bodies: policy.prices_bodies(),
            has_max_wait: front.limiter().policy().longest_wait().is_some(),
            cost_headers: policy.cost_headers().map(ToString::to_string).collect(),
        }
    }
}

pub(crate) fn open(source: &str) -> Result<Arc<HttpLimiter>, Failure> {
    let Source { policy, store_url } = serde_json::from_str(source)?;
    let mut policy = match policy {
        Document::File(path) => Policy::from_file(path)?,
        Document::Json(text) => Policy::from_json(&text)?,
    };
    if let Some(url) = store_url {
        policy = policy.with_store(&url)?;
    }
    start_logging()?;
    let _context = runtime::get().map_err(|error| Failure::internal(&error.reason))?.enter();
    if policy.describe_store() == "memory" {
        return Ok(Arc::new(HttpLimiter::new(Limiter::new(policy)?)?));
    }

    let mut on_redis = ON_REDIS.lock();
    on_redis.retain(|front| front.strong_count() > 0);
    let sharer = on_redis.iter().filter_map(Weak::upgrade).find(|front| front.limiter().policy().same_store(&policy));
    let limiter = match sharer {
        Some(front) => front.limiter().sharing_store(policy)?,
        None => Limiter::new(policy)?,
    };
    let front = Arc::new(HttpLimiter::new(limiter)?);
    on_redis.push(Arc::downgrade(&front));
    Ok(front)
}

/// Has every file store save what it has counted, since an exit drops no limiter.
pub(crate) fn flush_all() {
    let fronts: Vec<_> = ON_REDIS.lock().iter().filter_map(Weak::upgrade).collect();
    fronts.iter().for_each(|front| flush(front));
}

/// Blocks until a file store has saved what it has counted.
pub(crate) fn flush(front: &HttpLimiter) {
    if let Ok(Err(error)) = runtime::get().map(|runtime| runtime.block_on(front.limiter().flush())) {
        tracing::error!("the last counts are lost: {error}");
    }
}

/// The engine's warnings, such as that Redis is away, go to standard error.
fn start_logging() -> Result<(), Failure> {
    let level = match env::var("SLUICEGATE_LOG_LEVEL").unwrap_or_default().to_ascii_lowercase().as_str() {
        "" | "warning" => Ok(LevelFilter::WARN),
        level => level.parse(),
    };
    let level = level.map_err(|error| Failure::input(format!("SLUICEGATE_LOG_LEVEL: {error}")).at_set_up())?;
    if LOG.get().is_some() {
        return Ok(());
    }
    let log = Outlet::open().map_err(|error| Failure::internal(format!("cannot start the log: {error}")))?;
    let log = LOG.get_or_init(|| Arc::new(log)).clone();
    // At their lower levels, libraries print what they send and receive, credentials included.
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("sluicegate", level);
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(log).log_internal_errors(false);
    // It fails only when a limiter on another thread has just started it.
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    Ok(())
}
