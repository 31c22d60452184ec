//! The SHA-256 of values seen lately, since taking it afresh can cost more than all the rest of a decision.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::identity::{Digest, digest};
use crate::fingerprint::Fingerprint;

/// Under two mebibytes of them.
const ENTRIES: usize = 1 << 15;

type Entry = Mutex<(Fingerprint, Digest)>;

/// A table of fixed size, made when it is first needed. A new value replaces whichever had its place.
#[derive(Default)]
pub(super) struct RecentDigests(OnceLock<Box<[Entry]>>);

impl RecentDigests {
    #[inline]
    pub(super) fn of(&self, value: &str, fingerprint: Fingerprint) -> Digest {
        let entries = self.0.get_or_init(|| (0..ENTRIES).map(|_| Entry::default()).collect());
        let mut entry = entries[fingerprint.bits() as usize % ENTRIES].lock();
        if entry.0 != fingerprint {
            *entry = (fingerprint, digest(value));
        }
        entry.1
    }
}
