//! What is left of a client's grants.

use serde::{Deserialize, Serialize};

use crate::bounds::{LAST_STORED_MS, MAX_EXPIRIES, MAX_USED};

/// Soonest to expire first. Lots that have expired are dropped at the next change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Credit(Vec<Lot>);

/// All the credit that expires at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lot {
    pub(crate) expires: u64,
    pub(crate) amount: u64,
}

impl Lot {
    /// The expiry of credit that has none. Stored times have 48 bits.
    pub(crate) const NEVER: u64 = LAST_STORED_MS;
}

impl Credit {
    pub(crate) fn left(&self, now: u64) -> u64 {
        self.live(now).iter().map(|lot| lot.amount).sum()
    }

    pub(super) fn first_expiry(&self, now: u64) -> u64 {
        self.live(now).first().map_or(Lot::NEVER, |lot| lot.expires)
    }

    /// Whether a grant stays within the bounds on credit.
    pub(crate) fn has_room_for(&self, grant: Lot, now: u64) -> bool {
        let others = self.live(now).iter().filter(|lot| lot.expires != grant.expires);
        others.count() < MAX_EXPIRIES && self.left(now) + grant.amount <= MAX_USED
    }

    pub(crate) fn add(&mut self, new: Lot, now: u64) {
        match self.0.binary_search_by_key(&new.expires, |lot| lot.expires) {
            Ok(place) => self.0[place].amount += new.amount,
            Err(place) => self.0.insert(place, new),
        }
        self.drop_expired(now);
    }

    /// Takes up to `most` from the lot that expires first.
    pub(super) fn take(&mut self, most: u64, now: u64) -> Option<Lot> {
        self.drop_expired(now);
        let first = self.0.first_mut().filter(|_| most > 0)?;
        let taken = Lot { amount: most.min(first.amount), ..*first };
        first.amount -= taken.amount;
        self.0.retain(|lot| lot.amount > 0);
        Some(taken)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Lot>()
    }

    fn live(&self, now: u64) -> &[Lot] {
        &self.0[self.0.partition_point(|lot| lot.expires <= now)..]
    }

    fn drop_expired(&mut self, now: u64) {
        self.0.retain(|lot| lot.expires > now);
    }
}
