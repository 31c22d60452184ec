//! From a counter's identity to its [`Key`].

use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::Key;
use crate::algorithm::Algorithm;
use crate::policy::{Limit, Period, Window};

/// One `per` attribute of a request: the attribute that supplied the value, and the value. `None` is the counter
/// that `on_missing = "shared"` gives to all that lack it.
pub(crate) type Part<'a> = Option<(&'a str, &'a str)>;

/// The part of a counter's identity that is the same for all of a limit's clients.
#[derive(Clone, Copy)]
pub(crate) struct LimitId(u128);

#[derive(Clone, Copy)]
pub(crate) enum KeyMaker {
    /// For this process alone. The secret keeps clients from choosing values that collide.
    Secret(u128),
    /// The same in every process and release: see `docs/stored-format.md`.
    #[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only Redis is shared"))]
    Stable { partitions: u16 },
}

impl LimitId {
    pub(crate) fn of(limit: &Limit) -> Self {
        let mut hasher = blake3::Hasher::new();
        let fixed = [limit.name.as_str(), limit.algorithm.name(), limit.unit.as_str()];
        for text in fixed.into_iter().chain(limit.per.iter().map(|name| name.as_str())) {
            write_text(&mut hasher, text);
        }
        Self(u128::from_le_bytes(short(&hasher)))
    }
}

/// What all of a limit's keys in this process are made from.
#[derive(Clone, Copy)]
pub(crate) struct KeySeed(u64, u64);

impl KeyMaker {
    #[inline]
    pub(crate) fn key(&self, limit: &Limit, id: LimitId, window: Window, parts: &[Part<'_>]) -> Key {
        let window = window_code(limit.algorithm, window);
        match (*self, parts) {
            (Self::Stable { partitions }, _) => stable_key(id, window, parts, partitions),
            (Self::Secret(secret), [Some((source, value))]) if *source == limit.per[0] => {
                KeySeed::new(secret, id, window).key(value)
            }
            (Self::Secret(secret), _) => KeySeed::new(secret, id, window).key_of_parts(parts),
        }
    }

    /// `None` if keys are shared between processes.
    pub(crate) fn seed(&self, limit: &Limit, id: LimitId, window: Window) -> Option<KeySeed> {
        let Self::Secret(secret) = *self else { return None };
        Some(KeySeed::new(secret, id, window_code(limit.algorithm, window)))
    }
}

impl KeySeed {
    #[inline]
    fn new(secret: u128, id: LimitId, window: u64) -> Self {
        let seed = secret ^ id.0;
        Self(seed as u64, (seed >> 64) as u64 ^ window)
    }

    /// The key for a limit's only `per` attribute, when that supplied the value itself.
    #[inline]
    pub(crate) fn key(self, value: &str) -> Key {
        let digest = SipHasher13::new_with_keys(self.0, self.1).hash(value.as_bytes());
        Key { digest: digest.as_u128().to_le_bytes(), partition: 0 }
    }

    fn key_of_parts(self, parts: &[Part<'_>]) -> Key {
        // Another hash key, so that no single value can spell a list of parts.
        let mut hasher = SipHasher13::new_with_keys(!self.0, self.1);
        for (source, value) in parts.iter().map(|part| part.unwrap_or_default()) {
            hasher.write_u32((source.len() as u32) << 16 | value.len() as u32);
            hasher.write(source.as_bytes());
            hasher.write(value.as_bytes());
        }
        Key { digest: hasher.finish128().as_u128().to_le_bytes(), partition: 0 }
    }
}

fn stable_key(id: LimitId, window: u64, parts: &[Part<'_>], partitions: u16) -> Key {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&id.0.to_le_bytes()).update(&window.to_le_bytes());
    for part in parts {
        let (source, value) = part.unwrap_or_default();
        write_text(&mut hasher, source);
        write_text(&mut hasher, value);
    }

    // Choosing a partition gains a client nothing, so a cheap hash with no secret will do.
    let mut chooser = SipHasher13::new();
    if let Some((source, value)) = parts.first().copied().flatten() {
        chooser.write(source.as_bytes());
        chooser.write(&[0]);
        chooser.write(value.as_bytes());
    }
    Key { digest: short(&hasher), partition: (chooser.finish128().h1 % u64::from(partitions)) as u16 }
}

/// A window's milliseconds, or a number that no window has.
fn window_code(algorithm: Algorithm, window: Window) -> u64 {
    match window {
        // Slots are kept when the lease changes.
        _ if algorithm == Algorithm::Concurrency => 0,
        Window::Millis(ms) => ms,
        Window::Period(Period::Day) => 1 << 63,
        Window::Period(Period::Week) => 1 << 63 | 1,
        Window::Period(Period::Month) => 1 << 63 | 2,
        Window::Period(Period::Year) => 1 << 63 | 3,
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
