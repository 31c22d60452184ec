//! Which limit each counter belongs to, and how much memory each limit's counters take.
//!
//! Limits are told apart by name, since that outlasts a reload and is the same in limiters that share a store.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;
use smol_str::SmolStr;

/// An entry has ten bits for its owner, which is more than one policy needs.
const MAX_OWNERS: usize = 1 << 10;
const _: () = assert!(crate::bounds::MAX_LIMITS + 2 <= MAX_OWNERS);

/// A limit's number in one store.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Owner(pub(super) u16);

impl Owner {
    /// Of holds, which count against no limit.
    pub(super) const NONE: Self = Self(0);
    /// Of the limits that found every number in use.
    const REST: Self = Self(1);
}

pub(super) struct Owners {
    names: RwLock<Names>,
    /// How many numbers have been given out.
    count: AtomicUsize,
    bytes: [AtomicUsize; MAX_OWNERS],
}

struct Names {
    owners: BTreeMap<SmolStr, Owner>,
    by_number: Vec<SmolStr>,
}

impl Owners {
    pub(super) fn new() -> Self {
        let names =
            Names { owners: [(SmolStr::default(), Owner::NONE)].into(), by_number: vec![SmolStr::default(); 2] };
        Self { count: names.by_number.len().into(), names: names.into(), bytes: std::array::from_fn(|_| 0.into()) }
    }

    /// An empty name is [`Owner::NONE`].
    pub(super) fn named(&self, limit: &SmolStr) -> Owner {
        let known = self.names.read().owners.get(limit).copied();
        known.unwrap_or_else(|| self.enrol(limit))
    }

    #[cfg(feature = "file")]
    pub(super) fn name(&self, owner: Owner) -> SmolStr {
        self.names.read().by_number[usize::from(owner.0)].clone()
    }

    pub(super) fn reweigh(&self, owner: Owner, before: usize, after: usize) {
        // A fall is a wrapped-around rise.
        self.bytes[usize::from(owner.0)].fetch_add(after.wrapping_sub(before), Relaxed);
    }

    /// The limit whose counters take the most memory.
    pub(super) fn largest(&self) -> Owner {
        let sizes = self.bytes[..self.count.load(Relaxed)].iter().map(|bytes| bytes.load(Relaxed));
        sizes.zip(0..).max().map_or(Owner::NONE, |(_, number)| Owner(number))
    }

    /// Gives a new name the next number, or else that of a limit which has no counters left.
    #[cold]
    fn enrol(&self, limit: &SmolStr) -> Owner {
        let Names { owners, by_number } = &mut *self.names.write();
        if let Some(owner) = owners.get(limit) {
            return *owner;
        }
        let number = if by_number.len() < MAX_OWNERS {
            by_number.push(limit.clone());
            self.count.store(by_number.len(), Relaxed);
            by_number.len() - 1
        } else {
            let Some(idle) = (2..MAX_OWNERS).find(|number| self.bytes[*number].load(Relaxed) == 0) else {
                return Owner::REST;
            };
            owners.remove(&std::mem::replace(&mut by_number[idle], limit.clone()));
            idle
        };
        *owners.entry(limit.clone()).or_insert(Owner(number as u16))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_given_out_again_only_when_its_limit_has_no_counters() {
        let owners = Owners::new();
        let named = |number: usize| owners.named(&number.to_string().into());
        (2..MAX_OWNERS).for_each(|number| owners.reweigh(named(number), 0, number));
        assert!(named(5000) == Owner::REST && owners.largest() == named(MAX_OWNERS - 1));
        owners.reweigh(Owner(7), 7, 0);
        assert!(named(5000) == Owner(7));
        owners.reweigh(Owner(7), 0, 5000);
        assert!(named(7) == Owner::REST && owners.largest() == named(5000));
    }
}
