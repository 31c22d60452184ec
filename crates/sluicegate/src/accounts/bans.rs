//! Operators' bans as a whole: those in force with their labels, and those to clear away.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::identity::Digest;
use super::{AccountTable, Identity};

/// How many of each attribute's bans and labels are looked at for each new ban.
const SAMPLE: usize = 8;
/// Bans listed in one step. A change to the stored records, and every request behind it, waits for a step to end.
#[cfg(feature = "metrics")]
const STEP: usize = 2000;

#[cfg(feature = "metrics")]
impl super::Directory<'_> {
    /// The next few bans after that of `last`, each with its end, which may have passed.
    pub(crate) fn bans_after(&self, last: Option<&Identity>) -> Vec<(Identity, u64)> {
        use std::ops::Bound;

        let Some(stored) = self.stored.as_deref() else { return Vec::new() };
        let kinds = stored.bans.iter().filter(|(attribute, _)| last.is_none_or(|last| **attribute >= last.attribute));
        let bans = kinds.flat_map(|(attribute, bans)| {
            let last = last.filter(|last| last.attribute == *attribute);
            let start = last.map_or(Bound::Unbounded, |last| Bound::Excluded(last.digest));
            bans.range((start, Bound::Unbounded)).map(move |(digest, end)| {
                let own = stored.ban_labels.get(attribute).and_then(|labels| labels.get(digest));
                let of_account = || self.tables().find_map(|table| Some(&table.get(attribute, digest)?.0));
                let label = own.or_else(of_account).cloned().unwrap_or_else(|| super::identity::masked(digest));
                (Identity { attribute: attribute.clone(), digest: *digest, label }, *end)
            })
        });
        bans.take(STEP).collect()
    }
}

impl AccountTable {
    /// Some of the bans that are over, each with its end, and some whose label is all that is left: the first release
    /// removes a ban without it. It looks at a few from a random place, however many there are.
    pub(super) fn lapsed_bans(&self, now: u64) -> Vec<(Identity, Option<u64>)> {
        let start = Digest::from_bytes(std::array::from_fn(|_| fastrand::u8(..)));
        let over = sample(&self.bans, start).filter(|(_, end)| **end <= now).map(|(own, end)| (own, Some(*end)));
        let bare = sample(&self.ban_labels, start).filter(|(own, _)| self.ban_end(own).is_none());
        over.chain(bare.map(|(own, _)| (own, None))).collect()
    }

    pub(super) fn ban_end(&self, identity: &Identity) -> Option<u64> {
        self.bans.get(&identity.attribute)?.get(&identity.digest).copied()
    }
}

fn sample<T>(all: &BTreeMap<SmolStr, BTreeMap<Digest, T>>, start: Digest) -> impl Iterator<Item = (Identity, &T)> {
    all.iter().flat_map(move |(attribute, own)| {
        let identity = |digest| Identity { attribute: attribute.clone(), digest, label: SmolStr::default() };
        let some = own.range(start..).chain(own.range(..start)).take(SAMPLE);
        some.map(move |(digest, value)| (identity(*digest), value))
    })
}
