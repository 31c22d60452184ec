//! The open tickets of one counter, and its ban.
//!
//! A hold is a ticket's expiring record. Concurrency is the number of holds, and a ban starts only on usage that no
//! hold could still give back.

use std::collections::{BTreeMap, BTreeSet};

use crate::bounds::MAX_USED;

/// A decision reads no more holds than this, so that a client cannot slow it by keeping tickets open.
const MOST_READ: usize = 32;

/// The unguessable part of a hold.
pub(crate) type HoldName = [u8; 16];

/// All of it is the record's identity, so a ticket that misstates any part finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hold {
    pub(crate) name: HoldName,
    /// When the charge stops counting, which tells a refund the entry or window to reduce.
    pub(crate) until: u64,
    pub(crate) cost: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Holds {
    expiry: BTreeMap<Hold, u64>,
    by_expiry: BTreeSet<(u64, Hold)>,
    pub(crate) banned_until: u64,
}

impl Holds {
    pub(crate) fn count(&self, now: u64) -> u64 {
        (self.expiry.len() - self.by_expiry.iter().take_while(|(expiry, _)| *expiry <= now).count()) as u64
    }

    /// The cost that settling could still give back. With too many holds to add up, that is taken to be everything.
    pub(crate) fn reserved(&self, now: u64) -> u64 {
        let mut open = self.by_expiry.iter().rev().take_while(|(expiry, _)| *expiry > now);
        let sum = open.by_ref().take(MOST_READ).map(|(_, hold)| hold.cost).sum();
        if open.next().is_some() { MAX_USED } else { sum }
    }

    /// When the last hold and the ban are over.
    pub(crate) fn expires_at(&self) -> u64 {
        self.banned_until.max(self.by_expiry.last().map_or(0, |(expiry, _)| *expiry))
    }

    pub(crate) fn insert(&mut self, hold: Hold, expiry: u64, now: u64) {
        while let Some(&(_, lapsed)) = self.by_expiry.first().filter(|(expiry, _)| *expiry <= now) {
            self.take(&lapsed, now);
        }
        self.take(&hold, now);
        self.expiry.insert(hold, expiry);
        self.by_expiry.insert((expiry, hold));
    }

    /// Removes the hold, and says whether it was still open.
    pub(crate) fn take(&mut self, hold: &Hold, now: u64) -> bool {
        self.expiry.remove(hold).is_some_and(|expiry| self.by_expiry.remove(&(expiry, *hold)) && expiry > now)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        // Each of the two trees has nodes of eleven entries, which are at least half full unless there is only one.
        let entries = if self.expiry.is_empty() { 0 } else { (2 * self.expiry.len()).max(12) };
        size_of::<Self>() + 2 * entries * size_of::<(u64, Hold)>()
    }
}
