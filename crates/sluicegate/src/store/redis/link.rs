//! Commands other than decisions: accounts, the count of instances, and `INFO`.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use redis::{Cmd, Value};
use tokio::time::{Instant, sleep, timeout};

use super::address::Redirect;
use super::failure::{Failure, FailureKind};
use super::layout::slot_of;
use super::node::Node;
use super::routes::Routes;
use super::stats::ServerInfo;
use super::{EAGER_REDIRECTS, REDIRECT_PAUSE};
use crate::Error;

const INFO_EVERY: Duration = Duration::from_secs(2);

/// A cheap handle on the store's Redis, which does not keep the store alive.
#[derive(Clone)]
pub(crate) struct Link(Weak<Routes>);

impl Link {
    pub(super) fn new(routes: &Arc<Routes>) -> Self {
        Self(Arc::downgrade(routes))
    }

    /// Whether the store has been dropped.
    pub(crate) fn is_closed(&self) -> bool {
        self.0.strong_count() == 0
    }

    /// Runs a command on the primary that owns `key`, at most once, within a second or `store.timeout` if that is longer.
    pub(crate) async fn query(&self, key: &str, command: Cmd) -> Result<Value, Error> {
        let routes = self.0.upgrade().ok_or_else(|| Error::store("the store is closed"))?;
        let (runtime, patience, slot) = (routes.context.runtime.clone(), routes.context.patience(), slot_of(key));
        let query = async move { timeout(patience, route(&routes, slot, &command)).await };
        match runtime.spawn(query).await {
            Ok(outcome) => {
                outcome.unwrap_or(Err(Failure::timeout())).map_err(|failure| Error::store(format!("Redis: {failure}")))
            }
            Err(_) => Err(Error::store("the runtime that the limiter was made in has shut down")),
        }
    }
}

async fn route(routes: &Routes, slot: u16, command: &Cmd) -> Result<Value, Failure> {
    let (mut redirect, mut redirects) = (None, 0);
    loop {
        let asking = matches!(redirect, Some(Redirect::Ask(_)));
        let node = match redirect {
            Some(Redirect::Moved(address) | Redirect::Ask(address)) => routes.node_at(address, 0),
            _ => {
                let owner = routes.owner(slot, Instant::now() + routes.context.patience()).await;
                owner.ok_or_else(|| Failure::new(FailureKind::Unavailable, "no primary has been found"))?
            }
        };
        redirect = match run(&node, command, asking).await? {
            Value::ServerError(error) => match Redirect::read(&error, &node.server.address) {
                None | Some(Redirect::CrossSlot) => return Err(Failure::from(&error)),
                redirect => redirect.inspect(|redirect| routes.context.learn_from(redirect)),
            },
            value => return Ok(value),
        };
        redirects += 1;
        if redirects > EAGER_REDIRECTS {
            sleep(REDIRECT_PAUSE).await;
        }
    }
}

/// The connection is put back only after a whole reply, so a timeout cannot leave one to be misread.
async fn run(node: &Node, command: &Cmd, asking: bool) -> Result<Value, Failure> {
    let mut spare = node.spare.lock().await;
    let mut connection = match spare.take().and_then(|mut idle| idle.is_open().then_some(idle)) {
        Some(connection) => connection,
        None => node.server.context.connector.connect(&node.server.address).await?,
    };
    if asking {
        connection.ask::<()>(&redis::cmd("ASKING")).await?;
    }
    connection.send(command);
    let reply = connection.reply().await?;
    // The same name may lead to the new primary by now.
    if !matches!(&reply, Value::ServerError(error) if error.code() == "READONLY") {
        *spare = Some(connection);
    }
    Ok(reply)
}

/// Keeps each primary's [`ServerInfo`] fresh, and warns when one turns out to evict keys.
pub(super) async fn poll_info(routes: Arc<Routes>) {
    let mut command = redis::cmd("INFO");
    command.arg(&["memory", "stats", "commandstats"]);
    let poll = async |node: Arc<Node>| {
        let reply = timeout(routes.context.patience(), run(&node, &command, false)).await;
        let Ok(Ok(Value::BulkString(text))) = reply else { return };
        let info = ServerInfo::parse(&String::from_utf8_lossy(&text));
        let before = node.info.lock().replace(info.clone());
        if info.may_evict() && !before.is_some_and(|before| before.may_evict()) {
            tracing::warn!(
                redis = node.server.breaker.name(),
                policy = info.eviction_policy,
                "Redis evicts keys when it is full, which resets clients' limits; set `maxmemory-policy noeviction`"
            );
        }
    };
    loop {
        let primaries = routes.primaries();
        let pause = if primaries.is_empty() { INFO_EVERY / 20 } else { INFO_EVERY };
        join_all(primaries.into_iter().filter(|node| !node.server.breaker.is_open()).map(&poll)).await;
        sleep(pause).await;
    }
}
