//! Finding accounts from what an operator knows: something that an account says, or a credential as it is shown.

use std::ops::Bound;

use smol_str::SmolStr;

use super::identity::{self, Digest, parse_digest, parse_mask};
use super::{Account, Directory, Identity};
use crate::Policy;

/// Accounts looked at in one step. A change to the stored ones, and every request behind it, waits for a step to end.
const STEP: usize = 2000;

/// How far a search of one attribute's accounts has got.
#[derive(Clone, Copy, Default)]
pub(crate) struct SearchCursor {
    table: usize,
    after: Option<Digest>,
}

impl Directory<'_> {
    /// Whether a decision can depend on which account gave a request its `attribute`, as on which of a tenant's keys.
    pub(crate) fn givers_matter(&self, policy: &Policy, attribute: &str) -> bool {
        let kinds = self.kinds();
        let is_read = |name: &str| !policy.only_describes(name) || self.banned_attributes().any(|own| own == name);
        let has_terms = |kind: &str| self.tables().filter_map(|table| table.kinds.get(kind)).any(|own| own.has_terms);
        let gives_more = |kind| {
            self.supplied_by(kind).into_iter().any(|own| own != attribute && (is_read(own) || kinds.contains(&own)))
        };
        kinds
            .iter()
            .take_while(|kind| **kind != attribute)
            .any(|kind| is_read(kind) || has_terms(kind) || gives_more(kind))
    }

    /// Adds the [best name](Self::best_name) of each wanted account in the next few. Says where to go on from, if anywhere.
    pub(crate) fn search(
        &self,
        kind: &str,
        place: SearchCursor,
        is_wanted: impl Fn(&Account) -> bool,
        found: &mut Vec<SmolStr>,
    ) -> Option<SearchCursor> {
        let table = *[Some(self.files), self.stored.as_deref()].get(place.table)?;
        let range = (place.after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let accounts = table.and_then(|table| table.kinds.get(kind)).into_iter();
        let mut last = None;
        for (digest, (_, account)) in accounts.flat_map(|own| own.accounts.range(range)).take(STEP) {
            let is_replaced = || place.table == 0 && self.stored.iter().any(|own| own.get(kind, digest).is_some());
            if is_wanted(account) && !is_replaced() {
                found.push(self.name_of(kind, digest));
            }
            last = Some(*digest);
        }
        Some(SearchCursor { table: place.table + usize::from(last.is_none()), after: last })
    }

    /// For a masked value or an id: the value itself if an account has it, or else the id. It is `None` for a mask that
    /// no account or ban has.
    pub(crate) fn best_name(&self, attribute: &str, masked: &str) -> Option<SmolStr> {
        let digest = parse_digest(masked).or_else(|| {
            let range = parse_mask(masked)?;
            let kinds = self.tables().filter_map(|table| table.kinds.get(attribute));
            let mut accounts = kinds.flat_map(|kind| kind.accounts.range(range.clone())).map(|(digest, _)| digest);
            let banned = || Some(self.stored.as_ref()?.bans.get(attribute)?.range(range.clone()).next()?.0);
            accounts.next().or_else(banned).copied()
        })?;
        Some(self.name_of(attribute, &digest))
    }

    /// When an operator's ban on it ends, which may be past.
    pub(crate) fn ban_of(&self, identity: &Identity) -> Option<u64> {
        self.stored.as_ref()?.ban_end(identity)
    }

    /// Whether some value of the attribute is banned now.
    pub(crate) fn bans_any(&self, attribute: &str, now: u64) -> bool {
        let bans = self.stored.iter().filter_map(|stored| stored.bans.get(attribute));
        bans.flat_map(|bans| bans.values()).any(|end| *end > now)
    }

    fn name_of(&self, attribute: &str, digest: &Digest) -> SmolStr {
        let credential = self.files.kinds.get(attribute).and_then(|kind| kind.credentials.get(digest));
        let mut labels = self.tables().filter_map(|table| table.get(attribute, digest)).map(|(label, _)| label);
        let in_clear = credential.or_else(|| labels.find(|label| parse_mask(label).is_none()));
        in_clear.cloned().unwrap_or_else(|| identity::id(digest).into())
    }
}
