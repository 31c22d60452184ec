//! Accounts and operators' bans, by attribute and digest.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::thread::{self, JoinHandle};

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::identity::{Digest, Identity};
use super::pauses::Ends;
use super::{Account, Record, csv};
use crate::{Error, Policy};

/// Freeing this many records takes about as long as starting a thread.
const FREED_IN_PLACE: usize = 1000;

/// B-trees, since they grow without a pause and can be listed a page at a time.
#[derive(Default)]
pub(crate) struct AccountTable {
    pub(super) kinds: BTreeMap<SmolStr, Kind>,
    /// The kinds in the order that they are looked up.
    pub(super) order: Vec<Box<str>>,
    /// When each ban ends.
    pub(super) bans: BTreeMap<SmolStr, BTreeMap<Digest, u64>>,
    /// Whose each ban is, where that may be shown.
    pub(super) ban_labels: BTreeMap<SmolStr, BTreeMap<Digest, SmolStr>>,
    pub(super) pauses: Ends,
}

/// The accounts of one attribute.
#[derive(Default)]
pub(super) struct Kind {
    /// Each with its label.
    pub(super) accounts: BTreeMap<Digest, (SmolStr, Account)>,
    /// The attributes that they give.
    pub(super) supplies: BTreeSet<SmolStr>,
    /// Whether any has had rates or a billing day of its own.
    pub(super) has_terms: bool,
    /// The credentials that a file gave in clear, if a limit counts by them. Only they lead to a customer's counters.
    pub(super) credentials: BTreeMap<Digest, SmolStr>,
}

/// How many accounts a table has, and how many bans in force.
#[cfg(feature = "redis")]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tally {
    pub(super) accounts: usize,
    pub(super) bans: usize,
}

/// After a reload, the last to let go of a table is whichever request was still using it. Freeing a million accounts
/// would hold up that request and all others on its thread, so a large table is freed on a thread of its own.
impl Drop for AccountTable {
    fn drop(&mut self) {
        self.free_elsewhere();
    }
}

impl AccountTable {
    /// A later file's account takes the place of an earlier file's.
    pub(crate) fn from_files(policy: &Policy) -> Result<Self, Error> {
        let mut table = Self::default();
        let counted: BTreeSet<_> =
            policy.limits.iter().flat_map(|limit| &limit.per).flat_map(|name| policy.sources_of(name)).collect();
        for path in &policy.account_files {
            csv::read(path, policy, |identity, account, credential| {
                if let Some(credential) = credential.filter(|_| counted.contains(identity.attribute.as_str())) {
                    let kind = table.kinds.entry(identity.attribute.clone()).or_default();
                    kind.credentials.insert(identity.digest, credential);
                }
                table.apply(identity, Record::Account(Some(account)));
            })?;
        }
        Ok(table)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kinds.is_empty() && self.bans.is_empty()
    }

    #[cfg(feature = "redis")]
    pub(super) fn tally(&self, now: u64) -> Tally {
        let ends = self.bans.values().flat_map(BTreeMap::values);
        Tally { accounts: self.accounts(), bans: ends.filter(|end| **end > now).count() }
    }

    /// If the table is small, or no thread can be started, it is freed on this one after all.
    fn free_elsewhere(&mut self) -> Option<JoinHandle<()>> {
        if self.accounts() + self.bans.values().map(BTreeMap::len).sum::<usize>() <= FREED_IN_PLACE {
            return None;
        }
        let records = (mem::take(&mut self.kinds), mem::take(&mut self.bans), mem::take(&mut self.ban_labels));
        thread::Builder::new().name("free accounts".into()).spawn(|| drop(records)).ok()
    }

    fn accounts(&self) -> usize {
        self.kinds.values().map(|kind| kind.accounts.len()).sum()
    }

    pub(super) fn apply(&mut self, Identity { attribute, digest, label }: Identity, record: Record) {
        match record {
            Record::Account(Some(account)) => {
                let kind = self.kinds.entry(attribute).or_default();
                let supplied = kind.supplies.len();
                kind.has_terms |= account.rates().next().is_some() || account.billing_day.is_some();
                kind.supplies.extend(account.attributes().map(|(name, _)| name.into()));
                let keeps_order = kind.supplies.len() == supplied && !kind.accounts.is_empty();
                kind.accounts.insert(digest, (label, account.shrunk()));
                if keeps_order {
                    return;
                }
            }
            Record::Account(None) => drop(self.kinds.get_mut(&attribute).map(|kind| kind.accounts.remove(&digest))),
            Record::Ban(until) => return put(&mut self.bans, attribute, digest, until),
            Record::BanLabel(is_kept) => return put(&mut self.ban_labels, attribute, digest, is_kept.then_some(label)),
            Record::Pause(Some(until)) => _ = self.pauses.insert(attribute, until),
            Record::Pause(None) => _ = self.pauses.remove(&attribute),
        }
        self.kinds.retain(|_, kind| !kind.accounts.is_empty());
        self.order = Self::order_of(&[self]).into_iter().map(Box::from).collect();
    }

    /// The kinds of these tables, each before those that its accounts supply.
    pub(super) fn order_of<'a>(tables: &[&'a Self]) -> SmallVec<[&'a str; 4]> {
        let mut kinds: SmallVec<[_; 4]> =
            tables.iter().flat_map(|table| table.kinds.keys()).map(SmolStr::as_str).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let supplies = |kind: &str, other: &str| {
            let mut own = tables.iter().filter_map(|table| table.kinds.get(kind));
            kind != other && own.any(|kind| kind.supplies.contains(other))
        };
        for done in 0..kinds.len() {
            let rest = &mut kinds[done..];
            let first = rest.iter().position(|kind| !rest.iter().any(|other| supplies(other, kind)));
            rest[..=first.unwrap_or(0)].rotate_right(1);
        }
        kinds
    }

    pub(super) fn get(&self, attribute: &str, digest: &Digest) -> Option<&(SmolStr, Account)> {
        self.kinds.get(attribute)?.accounts.get(digest)
    }

    pub(crate) fn account(&self, identity: &Identity) -> Option<&Account> {
        self.get(&identity.attribute, &identity.digest).map(|(_, account)| account)
    }

    /// What it has for this identity in the place of `record`, with the label that goes with that.
    pub(super) fn held(&self, identity: &Identity, record: &Record) -> (Identity, Record) {
        let Identity { attribute, digest, .. } = identity;
        let (label, record) = match record {
            Record::Account(_) => {
                let (label, account) = self.get(attribute, digest).cloned().unzip();
                (label, Record::Account(account))
            }
            Record::Ban(_) => (None, Record::Ban(self.ban_end(identity))),
            Record::Pause(_) => (None, Record::Pause(self.pauses.get(attribute).copied())),
            Record::BanLabel(_) => {
                let label = self.ban_labels.get(attribute).and_then(|labels| labels.get(digest));
                (label.cloned(), Record::BanLabel(label.is_some()))
            }
        };
        (Identity { label: label.unwrap_or_default(), ..identity.clone() }, record)
    }
}

/// Sets or removes a value, and keeps no attribute that has none.
fn put<T>(all: &mut BTreeMap<SmolStr, BTreeMap<Digest, T>>, attribute: SmolStr, digest: Digest, value: Option<T>) {
    let own = all.entry(attribute.clone()).or_default();
    match value {
        Some(value) => own.insert(digest, value),
        None => own.remove(&digest),
    };
    if own.is_empty() {
        all.remove(&attribute);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::accounts::identity::digest;

    #[test]
    fn only_a_large_table_is_freed_on_another_thread() {
        let label = Arc::<str>::from("a label that is too long to be kept inline");
        for (count, is_large) in [(FREED_IN_PLACE, false), (FREED_IN_PLACE + 1, true)] {
            let mut table = AccountTable::default();
            for number in 0..count {
                let (digest, label) = (digest(&number.to_string()), label.clone().into());
                table
                    .apply(Identity { attribute: "user".into(), digest, label }, Record::Account(Some(Account::new())));
            }
            assert_eq!(table.free_elsewhere().map(|thread| thread.join().unwrap()).is_some(), is_large);
            assert_eq!(Arc::strong_count(&label), if is_large { 1 } else { 1 + count });
        }
    }
}
