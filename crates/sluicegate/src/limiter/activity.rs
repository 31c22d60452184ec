//! What this process has seen lately: its traffic, and the clients most active and most refused.
//!
//! It needs no task. The first decision or reader in each step of time moves it on.

mod ranking;
mod sighting;
mod summary;
mod traffic;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smol_str::SmolStr;

use self::ranking::Ranking;
pub(super) use self::sighting::{IMPERSONAL, Seen, Sighting, personal};
pub(crate) use self::summary::Summary;
#[cfg(feature = "control")]
pub(crate) use self::traffic::Steps;
pub(crate) use self::traffic::Traffic;
use super::compiled::CompiledPolicy;
use super::{Limiter, Shared};
use crate::bounds::MINUTE_MS;
use crate::tally::Tally;
use crate::{Decision, LimitDecision, Policy, Request};

/// How long a client's last refusal is remembered, unless others need its place.
pub(super) const KEPT_MS: u64 = 60 * MINUTE_MS;

/// Empty until something watches, so that a limiter in memory which nobody looks at pays nothing.
#[derive(Default)]
pub(super) struct Activity {
    watched: OnceLock<Watched>,
    /// The digests of those in force in this process. It has several if limiters share a store.
    policies: Mutex<Vec<Weak<SmolStr>>>,
    /// The longest `ban` that any has had, since a ban outlasts a reload that shortens it.
    pub(super) longest_ban_ms: AtomicU64,
}

/// A policy's part. The policy counts as in force for as long as this is kept.
pub(super) struct PolicyActivity {
    _digest: Arc<SmolStr>,
    /// By the limit's position.
    rankings: Vec<Ranking>,
}

pub(super) struct Watched {
    since: u64,
    /// The step of [`traffic`] that is being counted.
    step: AtomicU64,
    counter: Mutex<traffic::Counter>,
    active: Tally<Sighting>,
    refused: Tally<Sighting>,
    /// The limits whose rate the calling code has given.
    rates_from_code: Mutex<BTreeSet<SmolStr>>,
    hasher: RandomState,
}

impl Activity {
    pub(super) fn add_policy(&self, policy: &Policy) -> PolicyActivity {
        let (mut policies, digest) = (self.policies.lock(), Arc::new(policy.digest.clone()));
        self.longest_ban_ms.fetch_max(policy.limits.iter().map(|limit| limit.ban_ms).max().unwrap_or(0), Relaxed);
        policies.retain(|own| own.strong_count() > 0);
        policies.push(Arc::downgrade(&digest));
        PolicyActivity { _digest: digest, rankings: Ranking::of_each(policy) }
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.watched.get().is_some()
    }
}

impl Shared {
    /// Starts watching if nothing has yet, and brings what is watched up to `now`.
    #[inline]
    pub(super) fn watched_at(&self, now: u64) -> &Watched {
        let watched = self.activity.watched.get_or_init(|| Watched {
            since: now,
            step: (now / traffic::STEP_MS).into(),
            counter: traffic::Counter::starting_from(self.recorder.sums()).into(),
            active: Tally::default(),
            refused: Tally::default(),
            rates_from_code: Mutex::default(),
            hasher: RandomState::new(),
        });
        // A decision that was asked for in an earlier step counts in this one, but a clock that is set back starts anew.
        if watched.step.load(Relaxed).wrapping_sub(now / traffic::STEP_MS) > MINUTE_MS / traffic::STEP_MS {
            self.begin_step(watched, now);
        }
        watched
    }

    #[cold]
    fn begin_step(&self, watched: &Watched, now: u64) {
        let mut counter = watched.counter.lock();
        let ended = watched.step.swap(now / traffic::STEP_MS, Relaxed);
        counter.count_in(ended, self.recorder.sums());
        let minutes = (now / MINUTE_MS).abs_diff(ended * traffic::STEP_MS / MINUTE_MS);
        if minutes > 0 {
            watched.active.age(minutes, |_| false);
            watched.refused.age(minutes, |sighting| sighting.at + KEPT_MS > now);
        }
    }
}

impl Limiter {
    /// Call it before the decision is recorded, so that it counts in the step that it was made in.
    #[inline(never)]
    pub(super) fn note_activity(&self, compiled: &CompiledPolicy, requests: &[Request<'_>], decision: &Decision) {
        let (now, mut is_refused_by_a_limit) = (decision.at_ms, false);
        let Watched { active, refused, rates_from_code, hasher, .. } = self.0.shared.watched_at(now);
        // With no counter of its own, a client is told from others by what its request says of it.
        let id_of_sender = |limit: Option<&LimitDecision>| {
            let mut id = hasher.build_hasher();
            limit.map(LimitDecision::counter_id).hash(&mut id);
            personal(requests).for_each(|attribute| attribute.hash(&mut id));
            id.finish()
        };
        let add = |tally: &Tally<Sighting>, id, limit: Option<&LimitDecision>| {
            let first = || Some(Sighting::first(self.seen(requests, limit)?, decision, limit));
            tally.add(id, |sighting| sighting.again(decision, limit), first);
        };
        for limit in decision.limits.iter() {
            let ranking =
                compiled.watching.rankings.get(limit.charge.terms.position).copied().unwrap_or(Ranking::Shared);
            let is_shared = ranking == Ranking::Shared;
            let has_own_rate = requests.iter().any(|own| own.rate_under(limit.name()).is_some());
            if has_own_rate {
                rates_from_code.lock().insert(limit.charge.terms.limit.clone());
            }
            // A rate from the calling code is kept only in a sighting, so rank the client under this limit even if
            // another covers it.
            if ranking == Ranking::Own || (has_own_rate && !is_shared) {
                add(active, limit.counter_id() as u64, Some(limit));
            }
            if !limit.allowed() {
                is_refused_by_a_limit = true;
                add(
                    refused,
                    if is_shared { id_of_sender(Some(limit)) } else { limit.counter_id() as u64 },
                    Some(limit),
                );
            }
        }
        if decision.block.is_some() && !is_refused_by_a_limit {
            add(refused, id_of_sender(None), None);
        }
    }
}
