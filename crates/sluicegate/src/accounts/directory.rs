//! The files' accounts and the stored ones, seen as one for the length of a look-up.

use std::collections::BTreeSet;
use std::ops::Bound;

use parking_lot::RwLockReadGuard;
use smallvec::SmallVec;

use super::identity::{self, Digest, Identity};
use super::{Account, AccountTable, ListedAccount, StoredAccounts};
use crate::Error;

/// Every request is checked for each of them.
const MAX_KINDS: usize = 16;

pub(crate) struct Directory<'a> {
    files: &'a AccountTable,
    stored: Option<RwLockReadGuard<'a, AccountTable>>,
}

impl<'a> Directory<'a> {
    #[inline]
    pub(crate) fn new(files: &'a AccountTable, stored: &'a StoredAccounts) -> Self {
        Self { files, stored: stored.read() }
    }

    pub(crate) fn of_files(files: &'a AccountTable) -> Self {
        Self { files, stored: None }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.stored.is_none() && self.files.is_empty()
    }

    /// The attributes that have accounts, each before those that its accounts supply.
    pub(crate) fn kinds(&self) -> SmallVec<[&str; 4]> {
        let mut kinds: SmallVec<[&str; 4]> =
            self.tables().flat_map(|table| table.kinds.keys()).map(|name| name.as_str()).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let supplies = |kind: &str, other: &str| {
            kind != other
                && self.tables().any(|table| table.kinds.get(kind).is_some_and(|kind| kind.supplies.contains(other)))
        };
        for done in 0..kinds.len() {
            let rest = &mut kinds[done..];
            let first = rest.iter().position(|kind| !rest.iter().any(|other| supplies(other, kind)));
            rest[..=first.unwrap_or(0)].rotate_right(1);
        }
        kinds
    }

    pub(crate) fn get(&self, attribute: &str, value: &str) -> Option<&Account> {
        let digest = identity::digest(value);
        self.tables().find_map(|table| table.get(attribute, &digest)).map(|(_, account)| account)
    }

    /// The end of the longest ban that an operator has put on any of a request's attributes, or 0.
    #[inline]
    pub(crate) fn banned_until<'v>(&self, value: impl Fn(&str) -> Option<&'v str>) -> u64 {
        let Some(stored) = &self.stored else { return 0 };
        let ends = stored.bans.iter().filter_map(|(attribute, bans)| bans.get(&identity::digest(value(attribute)?)));
        ends.copied().max().unwrap_or(0)
    }

    pub(super) fn check_room(&self, identity: &Identity) -> Result<(), Error> {
        let kinds = self.kinds();
        if kinds.len() >= MAX_KINDS && !kinds.contains(&identity.attribute.as_str()) {
            return Err(Error::input(format!("{MAX_KINDS} attributes have accounts already: {}", kinds.join(", "))));
        }
        Ok(())
    }

    pub(super) fn listed(&self, attribute: &str, digest: &Digest) -> Option<ListedAccount> {
        let (table, (label, account)) = self.tables().find_map(|table| Some((table, table.get(attribute, digest)?)))?;
        Some(ListedAccount {
            attribute: attribute.into(),
            label: label.to_string(),
            id: identity::id(digest),
            from_file: std::ptr::eq(table, self.files),
            account: account.clone(),
        })
    }

    pub(super) fn list(&self, attribute: &str, after: Option<Digest>, count: usize) -> Vec<ListedAccount> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let kinds = self.tables().filter_map(|table| table.kinds.get(attribute));
        let digests: BTreeSet<_> =
            kinds.flat_map(|kind| kind.accounts.range(range).take(count)).map(|(digest, _)| digest).collect();
        digests.into_iter().take(count).filter_map(|digest| self.listed(attribute, digest)).collect()
    }

    fn tables(&self) -> impl Iterator<Item = &AccountTable> {
        self.stored.as_deref().into_iter().chain([self.files])
    }
}
