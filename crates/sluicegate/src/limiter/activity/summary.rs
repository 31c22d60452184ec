//! What an instance says of itself. Other releases read it, so its fields are in `docs/stored-format.md`.

#[cfg(feature = "redis")]
use std::cmp::Reverse;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Sighting, Traffic, traffic};
use crate::bounds::MINUTE_MS;
use crate::events::shortened;
use crate::limiter::Shared;
use crate::tally::{Hits, Tally};

static NAME: LazyLock<SmolStr> = LazyLock::new(|| {
    let given = std::env::var("SLUICEGATE_INSTANCE").ok().filter(|name| !name.trim().is_empty());
    let host_and_process = || format!("{}:{}", gethostname::gethostname().to_string_lossy(), std::process::id());
    shortened(given.unwrap_or_else(host_and_process).trim())
});

static PROGRAM: LazyLock<SmolStr> = LazyLock::new(|| {
    let path = std::env::current_exe().unwrap_or_default();
    shortened(&path.file_name().unwrap_or_default().to_string_lossy())
});

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    pub(crate) name: SmolStr,
    /// The executable's name.
    pub(crate) program: SmolStr,
    pub(crate) version: SmolStr,
    /// The digest of each policy in force.
    pub(crate) policies: Vec<SmolStr>,
    /// What is wrong with its store, in words.
    pub(crate) trouble: Option<SmolStr>,
    /// When it began to watch, and when it said all this.
    pub(crate) since: u64,
    pub(crate) at: u64,
    pub(crate) traffic: Traffic,
    /// The limits whose rate its code has given.
    pub(crate) rates_from_code: Vec<SmolStr>,
    /// Each list has the most frequent first. A client's first `hits` are those of the minute that holds `at`.
    pub(crate) refused: Vec<Sighting>,
    pub(crate) active: Vec<Sighting>,
}

impl Shared {
    /// All that this instance knows, but for the active clients past the first `active`.
    pub(in crate::limiter) fn summary(&self, active: usize) -> Summary {
        let now = self.clock.now_ms();
        let watched = self.watched_at(now);
        let mut counter = watched.counter.lock();
        let step = watched.step.load(Relaxed);
        counter.count_in(step, self.recorder.sums());
        let ranking = |tally: &Tally<Sighting>, most| -> Vec<_> {
            let with_hits = |(mut sighting, hits): (Sighting, Hits)| {
                sighting.hits = hits;
                sighting
            };
            tally.ranking(most).into_iter().map(with_hits).collect()
        };
        let (policies, trouble) = self.condition();
        Summary {
            name: NAME.clone(),
            program: PROGRAM.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            policies,
            trouble,
            since: watched.since,
            at: now.max(step * traffic::STEP_MS),
            traffic: counter.traffic.clone(),
            rates_from_code: watched.rates_from_code.lock().iter().cloned().collect(),
            refused: ranking(&watched.refused, usize::MAX),
            active: ranking(&watched.active, active),
        }
    }

    /// A summary's `policies` and `trouble`.
    pub(in crate::limiter) fn condition(&self) -> (Vec<SmolStr>, Option<SmolStr>) {
        let policies =
            self.activity.policies.lock().iter().filter_map(|own| own.upgrade().as_deref().cloned()).collect();
        let unloaded = || (!self.accounts.is_loaded()).then(|| "its accounts and bans are not loaded".into());
        (policies, self.store.trouble().or_else(unloaded).as_deref().map(shortened))
    }
}

impl Summary {
    /// An instance with traffic publishes one by its first poll after this long. It polls each second, or `store.poll`.
    #[cfg(any(feature = "redis", feature = "control"))]
    pub(crate) const EVERY_MS: u64 = 10_000;

    /// The time from which clients are counted: five whole minutes, and the one under way.
    pub(crate) fn counted_from(now: u64) -> u64 {
        (now / MINUTE_MS).saturating_sub(Hits::default().len() as u64 - 1) * MINUTE_MS
    }

    /// How many of a client's hits are from that time on.
    pub(crate) fn count(&self, sighting: &Sighting, now: u64) -> u64 {
        let age = (now / MINUTE_MS).saturating_sub(self.at / MINUTE_MS) as usize;
        sighting.hits.iter().rev().skip(age).fold(0, |sum, hits| sum.saturating_add(*hits))
    }
}

#[cfg(feature = "redis")]
impl Summary {
    /// The most that is published, whatever the policy and the clients.
    const MAX_BYTES: usize = 16 << 10;
    /// How many of the most active, the most refused, the latest refused, and the busiest limits.
    const LISTED: usize = 16;
    /// How many active counters to start from, since one client may have several.
    pub(in crate::limiter) const ACTIVE: usize = 3 * Self::LISTED;

    /// The part that is worth sharing, as JSON.
    pub(in crate::limiter) fn into_text(mut self) -> String {
        self.traffic = Traffic::shared([&self.traffic]);
        self.policies.truncate(64);
        self.rates_from_code.truncate(64);
        let mut listed = Self::LISTED;
        loop {
            self.keep(listed);
            let text = serde_json::to_string(&self).expect("plain data makes JSON");
            if text.len() <= Self::MAX_BYTES || listed == 0 {
                return text;
            }
            listed = listed * 2 / 3;
        }
    }

    fn keep(&mut self, listed: usize) {
        // A client that meets several limits is listed once, under the one that it met most.
        let mut active = Vec::<Sighting>::new();
        for sighting in std::mem::take(&mut self.active) {
            if active.len() < listed && active.iter().all(|own| own.client.named != sighting.client.named) {
                active.push(sighting);
            }
        }
        self.active = active;
        if let Some(rest) = self.refused.get_mut(listed..) {
            rest.sort_by_key(|sighting| Reverse(sighting.at));
        }
        self.refused.truncate(2 * listed);
        let mut limits: Vec<_> = std::mem::take(&mut self.traffic.limits).into_iter().collect();
        limits.sort_by_cached_key(|(_, steps)| Reverse(steps.values().flatten().sum::<u64>()));
        self.traffic.limits = limits.into_iter().take(2 * listed).collect();
    }
}
