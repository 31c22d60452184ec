//! What this instance has seen lately: its traffic, and the clients most active and most refused.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::traffic::{STEP, Traffic};
use crate::control::Shared;
use crate::{Decision, LimitDecision, Limiter, Observer, Reason, Request, Tally};

/// A tally keeps five of these, and the one under way.
const PERIOD: Duration = Duration::from_secs(60);

/// What says what is asked for, and not who asks.
const IMPERSONAL: [&str; 4] = ["method", "path", "host", "route"];

#[derive(Default)]
pub(crate) struct Activity {
    pub(super) active: Tally<Arc<Ranked>>,
    pub(super) refused: Tally<Arc<Ranked>>,
    pub(super) traffic: Mutex<Traffic>,
    hasher: RandomState,
}

/// Tells an [`Activity`] of each decision.
#[derive(Clone, Default)]
pub(crate) struct Watcher(pub(crate) Arc<Activity>);

impl Observer for Watcher {
    fn decided(&self, limiter: &Limiter, requests: &[Request<'_>], decision: &Decision) {
        self.0.observe(limiter, requests, decision);
    }
}

/// A client in a tally.
pub(super) struct Ranked {
    /// For people, with credentials masked.
    pub(super) label: String,
    /// What reaches its counter. Nothing is masked.
    pub(super) request: Request<'static>,
    /// The limit that it met, or why it was refused before it met any.
    pub(super) limit: Result<String, Reason>,
}

impl Activity {
    /// Counts a decision towards each of its counters.
    pub(crate) fn observe(&self, limiter: &Limiter, requests: &[Request<'_>], decision: &Decision) {
        for limit in decision.limits().chain(decision.shadows()) {
            let (id, name) = (limit.counter_id() as u64, || Ranked::under(limiter, requests, limit));
            self.active.add(id, name);
            if !limit.allowed() {
                self.refused.add(id, name);
            }
        }
        // An operator's ban and the block list come before every limit, and so have no counter.
        if decision.limits().next().is_none()
            && let Some(reason) = decision.reason()
        {
            let mut id = self.hasher.build_hasher();
            personal(requests).for_each(|attribute| attribute.hash(&mut id));
            self.refused.add(id.finish(), || Some(Ranked::barred(limiter, requests, reason)));
        }
    }

    /// The credential behind a masked label, if a ranked client has it.
    pub(super) fn unmask(&self, limiter: &Limiter, attribute: &str, label: &str) -> Option<String> {
        let ranked = self.refused.ranking().into_iter().chain(self.active.ranking());
        ranked.filter(|(client, _)| client.label.contains(label)).find_map(|(client, _)| {
            client.request.get(attribute).filter(|value| limiter.label(attribute, value) == label).map(String::from)
        })
    }
}

impl Ranked {
    #[cold]
    fn under(limiter: &Limiter, requests: &[Request<'_>], limit: &LimitDecision) -> Option<Arc<Self>> {
        let (_, request) = requests.iter().enumerate().find(|(index, _)| limit.applies_to(*index))?;
        let client = limiter.clients(request).into_iter().find(|client| client.limit() == limit.name())?;
        let (label, request) = (client.label().into(), client.request().clone());
        Some(Arc::new(Self { label, request, limit: Ok(limit.name().into()) }))
    }

    #[cold]
    fn barred(limiter: &Limiter, requests: &[Request<'_>], reason: Reason) -> Arc<Self> {
        let request = personal(requests).fold(Request::new(), |request, (name, value)| request.with(name, value));
        let words = request.attributes().map(|(name, value)| format!("{name}={}", limiter.label(name, value)));
        let label = words.reduce(|all, word| format!("{all} {word}")).unwrap_or_else(|| "anyone".into());
        Arc::new(Self { label, request: request.into_owned(), limit: Err(reason) })
    }
}

/// The attributes that may say who asks, as many as are worth keeping.
fn personal<'a>(requests: &'a [Request<'_>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    requests.iter().flat_map(Request::attributes).filter(|(name, _)| !IMPERSONAL.contains(name)).take(4)
}

/// Moves the [`Activity`] on with time, for as long as anything serves it.
pub(in crate::control) async fn keep_sampling(shared: Weak<Shared>) {
    let [mut steps, mut periods] = [STEP, PERIOD].map(|every| interval_at(Instant::now() + every, every));
    steps.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        let is_step = tokio::select! {
            _ = steps.tick() => true,
            _ = periods.tick() => false,
        };
        let Some(shared) = shared.upgrade() else { return };
        let Activity { active, refused, traffic, .. } = &*shared.watcher.0;
        if is_step {
            let snapshot = shared.limiter.snapshot();
            traffic.lock().sample(snapshot);
        } else {
            [active, refused].into_iter().for_each(Tally::age);
        }
    }
}
