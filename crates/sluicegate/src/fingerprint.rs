//! A quick hash of a client's value. A request takes it once, and finds both its counters and its account by it.

use siphasher::sip128::SipHasher13;

use crate::Error;

/// Stands for a value in one process, or in one store's file. Without the [`Secret`], no client can choose values that
/// collide.
///
/// A file store's keys are made of these, so a change to how they are worked out is a change to its format.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint([u64; 2]);

#[derive(Clone, Copy)]
pub(crate) struct Secret(SipHasher13);

impl Secret {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self::from_key(&crate::random::bytes()?))
    }

    pub(crate) fn from_key(key: &[u8; 16]) -> Self {
        Self(SipHasher13::new_with_key(key))
    }

    #[inline]
    pub(crate) fn fingerprint(&self, text: &str) -> Fingerprint {
        let hash = self.0.hash(text.as_bytes());
        Fingerprint([hash.h1, hash.h2])
    }
}

impl Fingerprint {
    /// Stands for this value followed by another.
    ///
    /// Both are random already, so it is enough that the first is scrambled without loss, which makes order matter.
    #[inline]
    pub(crate) fn then(self, Self([next_low, next_high]): Self) -> Self {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let Self([low, high]) = self;
        Self([high.wrapping_mul(ODD) ^ next_low, low.wrapping_add(high).rotate_left(29) ^ next_high])
    }

    #[inline]
    pub(crate) fn bits(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }
}
