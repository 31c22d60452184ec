//! What is kept for one key: a counter or its holds, in 48 bytes.

use super::owners::Owner;
use crate::algorithm::{Counter, Holds, Rule};
use crate::store::Key;

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub(super) bytes: usize,
    pub(super) pinned: usize,
}

pub(super) struct Entry {
    pub(super) id: Id,
    /// Its [`Owner`] in the high ten bits, and its [`Fullness`] in the low six.
    standing: u16,
    /// The Unix second after which the entry is as good as new.
    pub(super) expires: u32,
    pub(super) state: State,
}

pub(super) enum State {
    Counter(Counter),
    Holds(Box<Holds>),
}

const _: () = assert!(size_of::<Entry>() == 48);

/// 80 bits of a key's digest; the shard's number is more of it. The last bit tells a counter from its holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id(pub(super) [u8; 10]);

impl Weight {
    /// What an entry of this weight counts against its limit, with its place in the index. Holds count against none.
    pub(super) fn owned(self) -> usize {
        if self.pinned == 0 { self.bytes + size_of::<Entry>() + 8 } else { 0 }
    }
}

impl Id {
    #[inline]
    pub(super) fn counter(key: &Key) -> Self {
        let mut id: [u8; 10] = std::array::from_fn(|n| key.digest[n]);
        id[9] &= !1;
        Self(id)
    }

    pub(super) fn holds(key: &Key) -> Self {
        let mut id = Self::counter(key);
        id.0[9] |= 1;
        id
    }

    #[inline]
    pub(super) fn hash(&self) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|n| self.0[n]))
    }
}

/// How much of the capacity was used when the key was last seen. A limit's emptiest keys are evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fullness(pub(super) u8);

impl Fullness {
    pub(super) const REFUSED: Self = Self(63);

    /// 62 is full, and each halving takes off four.
    #[inline]
    pub(super) fn of(used: u64, rule: &Rule) -> Self {
        // A float's exponent and the next two bits are its logarithm, in quarters.
        const EMPTY: i32 = (1_f32.to_bits() >> 21) as i32 - 62;
        let share = used as i64 as f32 / rule.capacity as i64 as f32;
        Self(((share.to_bits() >> 21) as i32 - EMPTY).clamp(0, 62) as u8)
    }
}

impl Entry {
    pub(super) fn new(id: Id, owner: Owner, state: State) -> Self {
        Self { id, standing: owner.0 << 6, expires: 0, state }
    }

    #[inline]
    pub(super) fn owner(&self) -> Owner {
        Owner(self.standing >> 6)
    }

    pub(super) fn fullness(&self) -> Fullness {
        Fullness(self.standing as u8 & 63)
    }

    #[inline]
    pub(super) fn set_fullness(&mut self, fullness: Fullness) {
        self.standing = self.standing & !63 | u16::from(fullness.0 & 63);
    }

    #[inline]
    pub(super) fn counter_mut(&mut self) -> Option<&mut Counter> {
        if let State::Counter(counter) = &mut self.state { Some(counter) } else { None }
    }

    #[inline]
    pub(super) fn keep_until(&mut self, time_ms: u64) {
        // The extra second covers a thread that read the clock earlier than the one that sweeps.
        self.expires = u32::try_from(time_ms / 1000 + 1).unwrap_or(u32::MAX);
    }

    pub(super) fn is_expired(&self, now: u64) -> bool {
        u64::from(self.expires) < now / 1000 && self.expires < u32::MAX
    }

    #[inline]
    pub(super) fn weight(&self) -> Weight {
        // What the allocator adds to a box and to the buffer behind it.
        const OVERHEAD: usize = 32;
        match &self.state {
            State::Counter(counter) if counter.heap_bytes() == 0 => Weight::default(),
            State::Counter(counter) => Weight { bytes: counter.heap_bytes() + OVERHEAD, pinned: 0 },
            State::Holds(holds) => {
                let bytes = holds.heap_bytes() + OVERHEAD;
                Weight { bytes, pinned: bytes + size_of::<Self>() }
            }
        }
    }
}
