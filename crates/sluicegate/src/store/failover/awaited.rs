//! The limits that code waits for, on any instance.
//!
//! Reading a line costs Redis time, so a plain check reads it only under a limit that may have one. A policy's `max_wait`
//! says so beforehand. Of the other limits that code waits for, instances tell each other in their heartbeats.

use std::collections::BTreeSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::store::{Charge, Stance};

#[derive(Default)]
pub(super) struct Awaited {
    /// Here, since the last heartbeat.
    own: Mutex<BTreeSet<SmolStr>>,
    /// Anywhere, as of the last heartbeat.
    all: ArcSwap<BTreeSet<SmolStr>>,
}

impl Awaited {
    pub(super) fn note(&self, charges: &[Charge]) {
        let stands = |charge: &&Charge| matches!(charge.stance(), Some(Stance::Join { .. } | Stance::Stand { .. }));
        let unforeseen = charges.iter().filter(stands).filter(|charge| charge.terms.max_wait.is_none());
        self.own.lock().extend(unforeseen.map(|charge| charge.terms.limit.clone()));
    }

    pub(super) fn take_own(&self) -> BTreeSet<SmolStr> {
        std::mem::take(&mut self.own.lock())
    }

    pub(super) fn hear(&self, all: BTreeSet<SmolStr>) {
        self.all.store(Arc::new(all));
    }

    pub(super) fn has_any<'a>(&self, mut limits: impl Iterator<Item = &'a str>) -> bool {
        let all = self.all.load();
        !all.is_empty() && limits.any(|limit| all.contains(limit))
    }
}
