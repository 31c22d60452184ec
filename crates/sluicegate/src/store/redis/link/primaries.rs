//! What a [`Link`] can tell of the primaries behind it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;

use super::Link;
use crate::Error;
use crate::store::Mode;
use crate::store::redis::failure::Failure;
use crate::store::redis::job::{Delivery, Setback};
use crate::store::redis::layout::slot_of;
use crate::store::redis::node::Node;
use crate::store::redis::script::Work;
use crate::store::redis::session::probe::probe_charge;

impl Link {
    /// The name of the primary that is known to own `key`, and whether it is thought to be up.
    pub(crate) fn primary_of(&self, key: &str) -> Option<(String, bool)> {
        let node = self.0.upgrade()?.known_owner(slot_of(key))?;
        Some((node.server.breaker.name().into(), !node.server.breaker.is_open()))
    }

    /// A key called `name` on each primary that holds any of our data. The one that owns `tag` has it under that tag.
    pub(crate) fn key_on_each_primary(&self, tag: &str, name: &str) -> Vec<String> {
        let Some(routes) = self.0.upgrade() else { return Vec::new() };
        let layout = &routes.context.layout;
        let key_on = |node: &Node| {
            let keys = [tag, layout.tag(node.server.home.load(Relaxed))].map(|tag| layout.shared_key(tag, name));
            keys.into_iter().find(|key| routes.known_owner(slot_of(key)).is_some_and(|own| std::ptr::eq(&*own, node)))
        };
        routes.primaries().iter().filter_map(|node| key_on(node)).collect()
    }

    /// The same as [`next_poll`](Self::next_poll), for a question that goes to every primary.
    pub(crate) async fn next_poll_of_each_primary(&self, usual: Duration, was_answered: bool) {
        let spread = self.0.upgrade().filter(|_| was_answered).map(|own| own.context.interval_for_each_primary(usual));
        self.next_poll(spread.unwrap_or(usual), false).await;
    }

    /// Fails if the primary that owns `key` does not answer a decision in time.
    ///
    /// It asks every primary, so that the breaker of each silent one opens. A request that has waited for this then
    /// waits for none of them again.
    pub(crate) async fn probe(&self, key: &str) -> Result<(), Error> {
        let routes = self.0.upgrade().ok_or_else(|| Error::store("the store is closed"))?;
        let mut allowance = routes.context.timeout;
        let Some(owner) = routes.owner(slot_of(key), &mut allowance).await else {
            routes.search_failed(&Failure::timeout());
            return Err(Error::store("Redis: no primary has been found"));
        };
        let ask = async |node: &Node| {
            let work = Work::Decide(Mode::Peek, [probe_charge(node.server.home.load(Relaxed))].into());
            let answer = node.submit(work, &mut allowance.clone(), Delivery::Batched).await;
            matches!(answer, Err(Setback::NotRun(_) | Setback::InDoubt(..))) && std::ptr::eq(node, &*owner)
        };
        if join_all(routes.primaries().iter().map(|node| ask(node))).await.contains(&true) {
            let cause = owner.server.breaker.cause().unwrap_or_else(|| Failure::timeout().to_string());
            return Err(Error::store(format!("Redis: {cause}")));
        }
        Ok(())
    }
}
