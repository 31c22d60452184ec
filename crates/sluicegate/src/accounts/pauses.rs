//! The limits that operators have paused, in a form that a decision can ask without a lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use smol_str::{SmolStr, StrExt};

use super::Identity;
use super::identity::Digest;

/// When each pause ends, by its limit's name in lower case.
pub(super) type Ends = BTreeMap<SmolStr, u64>;

/// A copy of the stored records' pauses. Each ends by the clock alone, so one that is over needs no clearing away.
#[derive(Default)]
pub(crate) struct Pauses {
    /// The latest of the ends. It is all that a decision reads while nothing is paused.
    last_end: AtomicU64,
    ends: ArcSwap<Ends>,
}

impl Pauses {
    /// When the limit's pause ends, if it is paused at `now`.
    #[inline]
    pub(crate) fn end(&self, limit: &str, now: u64) -> Option<u64> {
        if self.last_end.load(Ordering::Acquire) <= now { None } else { self.find(limit).filter(|end| *end > now) }
    }

    #[cold]
    fn find(&self, limit: &str) -> Option<u64> {
        self.ends.load().iter().find(|(name, _)| name.eq_ignore_ascii_case(limit)).map(|(_, end)| *end)
    }

    /// The caller holds the records' lock, so no two calls overlap.
    pub(super) fn follow(&self, ends: &Ends) {
        if **self.ends.load() != *ends {
            self.ends.store(Arc::new(ends.clone()));
            self.last_end.store(ends.values().copied().max().unwrap_or(0), Ordering::Release);
        }
    }
}

impl Identity {
    /// A pause is a record of a limit, whose name stands in the place of an attribute's.
    pub(crate) fn of_limit(name: &str) -> Self {
        Self { attribute: name.to_ascii_lowercase_smolstr(), digest: Digest::default(), label: SmolStr::default() }
    }
}
