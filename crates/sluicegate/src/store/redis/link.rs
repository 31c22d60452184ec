//! Commands other than decisions: those for accounts, and for the count of instances.

mod primaries;

use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::{Arg, Cmd, FromRedisValue, Value};
use tokio::time::sleep;

use super::address::Redirect;
use super::failure::{Failure, FailureKind};
use super::grouping::Grouping;
use super::layout::slot_of;
use super::routes::Routes;
use super::stopwatch::listen_for;
use super::{EAGER_REDIRECTS, REDIRECT_PAUSE};
use crate::Error;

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

    /// The time between two questions to Redis: the `usual` one, unless `store.poll` is longer.
    pub(crate) fn interval(&self, usual: Duration) -> Duration {
        self.0.upgrade().map_or(usual, |routes| routes.context.interval(usual))
    }

    /// Waits until it is time to ask again. A question that got no answer is repeated after the `usual` time,
    /// whatever `store.poll` is, and the end of an outage cuts any wait short.
    pub(crate) async fn next_poll(&self, usual: Duration, was_answered: bool) {
        let pause = if was_answered { self.interval(usual) } else { usual };
        if let Some(rest) = self.0.upgrade().map(|routes| routes.context.rest(pause)) {
            rest.await;
        }
    }

    /// How long a [query](Self::query) is waited for, if scripts may read Redis's clock and so keep a deadline.
    pub(crate) fn allowance_on_redis_clock(&self) -> Option<Duration> {
        let context = &self.0.upgrade()?.context;
        context.callers_time().is_none().then(|| context.patience())
    }

    /// Runs a command on the primary that owns `key`, at most once, within the time that background work is given.
    ///
    /// The command's keys have the hash tag of `key`, and a script's first key is `key` itself.
    pub(crate) async fn query(&self, key: &str, mut command: Cmd) -> Result<Value, Error> {
        let routes = self.0.upgrade().ok_or_else(|| Error::store("the store is closed"))?;
        let is_script = matches!(command.args_iter().next(), Some(Arg::Simple(b"EVAL")));
        if routes.context.grouping.in_force() == Grouping::ByKey && !is_script {
            command = in_script(key, &command);
        }
        let (runtime, patience, slot) = (routes.context.runtime.clone(), routes.context.patience(), slot_of(key));
        let query = async move { listen_for(patience, route(&routes, slot, &command)).await };
        match runtime.spawn(query).await {
            Ok(outcome) => outcome.map_err(|failure| Error::store(format!("Redis: {failure}"))),
            Err(_) => Err(Error::store("the runtime that the limiter was made in has shut down")),
        }
    }

    /// The same, with the reply as a `T`. A reply of another shape means that something else wrote the key.
    pub(crate) async fn query_as<T: FromRedisValue>(&self, key: &str, command: Cmd) -> Result<T, Error> {
        let reply = self.query(key, command).await?;
        T::from_redis_value(reply).map_err(|_| Error::store(format!("the key {key} holds something else")))
    }
}

async fn route(routes: &Routes, slot: u16, command: &Cmd) -> Result<Value, Failure> {
    let (mut redirect, mut redirects) = (None, 0);
    loop {
        let asking = matches!(redirect, Some(Redirect::Ask(_)));
        let node = match redirect {
            Some(Redirect::Moved(address) | Redirect::Ask(address)) => routes.node_at(address, 0),
            _ => {
                let owner = routes.owner(slot, &mut routes.context.patience()).await;
                owner.ok_or_else(|| Failure::new(FailureKind::Unavailable, "no primary has been found"))?
            }
        };
        redirect = match node.run(command, asking).await? {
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

/// The command as a script, which any proxy sends to the shard of `key`.
pub(super) fn in_script(key: &str, command: &Cmd) -> Cmd {
    let mut script = redis::cmd("EVAL");
    script.arg("#!lua\nreturn redis.call(unpack(ARGV))").arg(1).arg(key);
    for word in command.args_iter() {
        if let Arg::Simple(word) = word {
            script.arg(word);
        }
    }
    script
}
