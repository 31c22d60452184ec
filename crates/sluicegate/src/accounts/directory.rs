//! The files' accounts and the stored ones, seen as one for the length of a look-up.

use std::collections::BTreeSet;
use std::ops::Bound;

use parking_lot::RwLockReadGuard;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::digests::RecentDigests;
use super::identity::{self, Digest, Identity};
use super::{Account, AccountTable, ListedAccount, StoredAccounts};
use crate::Error;
use crate::fingerprint::Fingerprint;

/// Every request is checked for each of them.
const MAX_KINDS: usize = 16;

pub(crate) struct Directory<'a> {
    pub(super) files: &'a AccountTable,
    pub(super) stored: Option<RwLockReadGuard<'a, AccountTable>>,
    /// `None` for an operator, who may give a value's id in its place. A client never may.
    digests: Option<&'a RecentDigests>,
}

/// A value in its normal form, and its fingerprint.
type Fingerprinted<'v> = (&'v str, Fingerprint);

impl<'a> Directory<'a> {
    #[inline(always)]
    pub(crate) fn new(files: &'a AccountTable, stored: &'a StoredAccounts) -> Self {
        Self { files, stored: stored.read(), digests: Some(&stored.digests) }
    }

    pub(crate) fn for_operator(self) -> Self {
        Self { digests: None, ..self }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.stored.is_none() && self.files.order.is_empty()
    }

    #[inline]
    pub(crate) fn has_bans(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| !stored.bans.is_empty())
    }

    /// The attributes that have accounts, each before those that its accounts supply.
    pub(crate) fn kinds(&self) -> SmallVec<[&str; 4]> {
        let order = match self.stored.as_deref().filter(|stored| !stored.order.is_empty()) {
            None => &self.files.order,
            Some(stored) if self.files.order.is_empty() => &stored.order,
            Some(stored) => return AccountTable::order_of(&[stored, self.files]),
        };
        order.iter().map(|name| &**name).collect()
    }

    /// The attributes of which an operator has banned some value.
    #[inline]
    pub(crate) fn banned_attributes(&self) -> impl Iterator<Item = &str> {
        self.stored.iter().flat_map(|stored| stored.bans.keys()).map(SmolStr::as_str)
    }

    pub(crate) fn account(&self, attribute: &str, value: Fingerprinted<'_>) -> Option<&Account> {
        let digest = self.digest_of(value);
        self.tables().find_map(|table| table.get(attribute, &digest)).map(|(_, account)| account)
    }

    pub(crate) fn ban_end(&self, attribute: &str, value: Fingerprinted<'_>) -> Option<u64> {
        self.stored.as_ref()?.bans.get(attribute)?.get(&self.digest_of(value)).copied()
    }

    pub(crate) fn check_room(&self, identity: &Identity) -> Result<(), Error> {
        let kinds = self.kinds();
        if kinds.len() >= MAX_KINDS && !kinds.contains(&identity.attribute.as_str()) {
            return Err(Error::input(format!("{MAX_KINDS} attributes have accounts already: {}", kinds.join(", "))));
        }
        Ok(())
    }

    pub(crate) fn find(&self, identity: &Identity) -> Option<ListedAccount> {
        self.listed(&identity.attribute, &identity.digest)
    }

    fn listed(&self, attribute: &str, digest: &Digest) -> Option<ListedAccount> {
        let (table, (label, account)) = self.tables().find_map(|table| Some((table, table.get(attribute, digest)?)))?;
        Some(ListedAccount {
            attribute: attribute.into(),
            label: label.to_string(),
            id: identity::id(digest),
            from_file: std::ptr::eq(table, self.files),
            account: account.clone(),
        })
    }

    pub(crate) fn list(&self, attribute: &str, after: Option<Digest>, count: usize) -> Vec<ListedAccount> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let kinds = self.tables().filter_map(|table| table.kinds.get(attribute));
        let digests: BTreeSet<_> =
            kinds.flat_map(|kind| kind.accounts.range(range).take(count)).map(|(digest, _)| digest).collect();
        digests.into_iter().take(count).filter_map(|digest| self.listed(attribute, digest)).collect()
    }

    #[inline]
    fn digest_of(&self, (value, fingerprint): Fingerprinted<'_>) -> Digest {
        match self.digests {
            Some(recent) => recent.of(value, fingerprint),
            None => identity::parse_digest(value).unwrap_or_else(|| identity::digest(value)),
        }
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &AccountTable> {
        self.stored.as_deref().into_iter().chain([self.files])
    }
}
