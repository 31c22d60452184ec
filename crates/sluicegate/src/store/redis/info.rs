//! Keeping up with what each primary is like: its memory, its eviction policy, and whether it is still one server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::Value;
use tokio::time::{sleep, timeout};

use super::node::Node;
use super::routes::Routes;
use super::stats::ServerInfo;

const INFO_EVERY: Duration = Duration::from_secs(2);
/// A proxy may gain shards while our connections stay open. Testing for that takes 34 commands, so it waits until
/// this many operations have been answered.
const OPERATIONS_PER_TEST: u64 = 1000;

pub(super) const EVICTS: &str = "Redis evicts keys when it is full, which resets clients' limits and loses \
    metered usage; set `maxmemory-policy noeviction`";

pub(super) async fn poll(routes: Arc<Routes>) {
    let (context, mut tested_at) = (&routes.context, 0);
    loop {
        let mut primaries = routes.primaries();
        if primaries.is_empty() {
            sleep(INFO_EVERY / 20).await;
            continue;
        }
        primaries.retain(|node| !node.server.breaker.is_open());
        join_all(primaries.iter().map(|node| timeout(context.patience(), read_info(node)))).await;

        let answered = context.counters.answered();
        let due = if context.grouping.found().is_some() { OPERATIONS_PER_TEST } else { 1 };
        if let Some(node) = primaries.first().filter(|_| context.may_be_proxy() && answered - tested_at >= due) {
            tested_at = answered;
            let test = node.with_spare(async |connection| node.server.test_grouping(connection).await);
            // What was found before stands.
            let _ = timeout(context.patience(), test).await;
        }
        drop(primaries);
        context.rest(context.interval_for_each_primary(INFO_EVERY)).await;
    }
}

/// Warns when a primary turns out to evict keys.
async fn read_info(node: &Node) {
    let mut command = redis::cmd("INFO");
    command.arg(&["memory", "stats", "commandstats"]);
    let Ok(Value::BulkString(text)) = node.run(&command, false).await else { return };
    let info = ServerInfo::parse(&String::from_utf8_lossy(&text));
    let before = node.info.lock().replace(info.clone());
    if info.may_evict() && !before.is_some_and(|before| before.may_evict()) {
        tracing::warn!(redis = node.server.breaker.name(), policy = info.eviction_policy, "{EVICTS}");
    }
}
