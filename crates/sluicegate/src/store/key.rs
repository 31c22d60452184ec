//! From a counter's identity to its [`Key`].

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::BookId;
use crate::algorithm::Algorithm;
use crate::fingerprint::Fingerprint;
use crate::policy::Limit;
use crate::rate::{Period, Window};

/// Names one counter without revealing whose it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) digest: [u8; 16],
    /// Below `store.partitions`. Keys of one partition share a Cluster slot.
    pub(crate) partition: u16,
}

/// The part of a counter's identity that is the same for all of a limit's clients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KeySeed {
    limit: u128,
    window: u64,
}

impl KeySeed {
    pub(crate) fn of(limit: &Limit) -> Self {
        let mut hasher = blake3::Hasher::new();
        let fixed = [limit.name.as_str(), limit.algorithm.name(), limit.unit.as_str()];
        for text in fixed.into_iter().chain(limit.per.iter().map(|name| name.as_str())) {
            write_text(&mut hasher, text);
        }
        Self { limit: u128::from_le_bytes(short(&hasher)), window: 0 }
    }

    /// Each of a limit's windows has its own counters, but slots are kept when the lease changes.
    pub(crate) fn in_window(self, algorithm: Algorithm, window: Window) -> Self {
        let window = match window {
            _ if algorithm == Algorithm::Concurrency => 0,
            Window::Millis(ms) => ms,
            // Numbers that no window has as its milliseconds.
            Window::Period(Period::Day) => 1 << 63,
            Window::Period(Period::Week) => 1 << 63 | 1,
            Window::Period(Period::Month) => 1 << 63 | 2,
            Window::Period(Period::Year) => 1 << 63 | 3,
        };
        Self { window, ..self }
    }

    /// A client has one meter, whatever its window.
    pub(crate) fn for_meters(self) -> Self {
        Self { window: 1 << 63 | 4, ..self }
    }

    pub(crate) fn book(self) -> BookId {
        (self.limit as u64).to_le_bytes()
    }

    /// A key for this process and its file, from the fingerprint of all the `per` attributes.
    ///
    /// The last byte picks a shard of the memory store. The limit has no say in it, so that all of a client's counters
    /// are behind one lock.
    #[inline]
    pub(crate) fn local_key(self, client: Fingerprint) -> Key {
        let digest = client.bits() ^ (self.limit >> 8) ^ u128::from(self.window);
        Key { digest: digest.to_le_bytes(), partition: 0 }
    }

    /// A key that is the same in every process and release: see `docs/stored-format.md`.
    ///
    /// Each part is the attribute that supplied a `per` value, and that value. Both are empty if the request lacks it.
    pub(crate) fn shared_key<'a>(self, parts: impl Iterator<Item = (&'a str, &'a str)>, partitions: u16) -> Key {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.limit.to_le_bytes()).update(&self.window.to_le_bytes());
        // Choosing a partition gains a client nothing, so a cheap hash with no secret will do.
        let mut chooser = SipHasher13::new();
        for (place, (source, value)) in parts.enumerate() {
            write_text(&mut hasher, source);
            write_text(&mut hasher, value);
            if place == 0 && !source.is_empty() {
                [source.as_bytes(), &[0], value.as_bytes()].into_iter().for_each(|bytes| chooser.write(bytes));
            }
        }
        Key { digest: short(&hasher), partition: (chooser.finish128().h1 % u64::from(partitions)) as u16 }
    }
}

fn write_text(hasher: &mut blake3::Hasher, text: &str) {
    hasher.update(&(text.len() as u32).to_le_bytes()).update(text.as_bytes());
}

/// The first 128 bits of a digest.
pub(crate) fn short(hasher: &blake3::Hasher) -> [u8; 16] {
    let digest = hasher.finalize();
    std::array::from_fn(|n| digest.as_bytes()[n])
}
