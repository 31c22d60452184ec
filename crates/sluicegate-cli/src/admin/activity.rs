//! What this instance has seen lately: its traffic, and the clients most active and most refused.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sluicegate::{Client, Decision, LimitDecision, Limiter, Request};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::tally::Tally;
use super::traffic::{STEP, Traffic};
use crate::server::Server;

/// A tally keeps five of these, and the one under way.
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Activity {
    pub(super) active: Tally<Arc<Client>>,
    pub(super) refused: Tally<Arc<Client>>,
    pub(super) traffic: Mutex<Traffic>,
}

impl Activity {
    /// Counts a decision towards each of its counters.
    pub(crate) fn observe(&self, limiter: &Limiter, requests: &[Request<'_>], decision: &Decision) {
        for limit in decision.limits().chain(decision.shadows()) {
            let (id, name) = (limit.counter_id() as u64, || client(limiter, requests, limit));
            self.active.add(id, name);
            if !limit.allowed() {
                self.refused.add(id, name);
            }
        }
    }

    /// The credential behind a masked label, if a ranked client has it.
    pub(super) fn unmask(&self, limiter: &Limiter, attribute: &str, label: &str) -> Option<String> {
        let ranked = self.refused.ranking().into_iter().chain(self.active.ranking());
        ranked.filter(|(client, _)| client.label().contains(label)).find_map(|(client, _)| {
            client.request().get(attribute).filter(|value| limiter.label(attribute, value) == label).map(String::from)
        })
    }
}

#[cold]
fn client(limiter: &Limiter, requests: &[Request<'_>], limit: &LimitDecision) -> Option<Arc<Client>> {
    let (_, request) = requests.iter().enumerate().find(|(index, _)| limit.applies_to(*index))?;
    limiter.clients(request).into_iter().find(|client| client.limit() == limit.name()).map(Arc::new)
}

/// Moves the server's [`Activity`] on with time. It never ends.
pub(crate) async fn keep_sampling(server: Server) {
    let [mut steps, mut periods] = [STEP, PERIOD].map(|every| interval_at(Instant::now() + every, every));
    steps.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let Activity { active, refused, traffic } = server.activity();
    loop {
        tokio::select! {
            _ = steps.tick() => {
                let snapshot = server.limiter().snapshot();
                traffic.lock().sample(snapshot);
            }
            _ = periods.tick() => [active, refused].into_iter().for_each(Tally::age),
        }
    }
}
