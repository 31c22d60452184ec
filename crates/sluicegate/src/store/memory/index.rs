//! From a key's hash to its entry's position.
//!
//! It is one array, probed linearly, so a look-up among millions of keys misses the cache once. A general hash table
//! keeps its tags apart from its values, and misses twice.

/// The fewest slots, if there are any.
const MIN_SLOTS: usize = 16;

/// Holds the positions from 0 up, with no gap.
#[derive(Default)]
pub(super) struct Index {
    /// A power of two of them. Each is 0, or has a position plus one in its low bits and more of the hash above.
    slots: Box<[u32]>,
}

impl Index {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    #[inline]
    pub(super) fn find(&self, hash: u32, is_match: impl Fn(usize) -> bool) -> Option<usize> {
        self.probe(hash, is_match).map(|at| self.position(at))
    }

    /// Adds `position`, which is the number of entries so far.
    pub(super) fn push(&mut self, position: usize, hash_of: impl Fn(usize) -> u32) {
        if (position + 1) * 4 > self.slots.len() * 3 {
            self.rebuild(position + 1, hash_of);
        } else {
            self.place(position, hash_of(position));
        }
    }

    /// Forgets the entry at `position`, and has the one at `last` take its place. Call it before they move.
    pub(super) fn swap_remove(&mut self, position: usize, last: usize, hash_of: impl Fn(usize) -> u32) {
        let mask = self.mask();
        let Some(mut gap) = self.probe(hash_of(position), |own| own == position) else { return };
        let mut at = (gap + 1) & mask;
        // A later slot of the run moves back into the gap, unless its probe starts after that.
        while self.slots[at] != 0 {
            let start = hash_of(self.position(at)) as usize;
            if at.wrapping_sub(start) & mask >= at.wrapping_sub(gap) & mask {
                (self.slots[gap], gap) = (self.slots[at], at);
            }
            at = (at + 1) & mask;
        }
        self.slots[gap] = 0;
        if let Some(at) = self.probe(hash_of(last), |own| own == last) {
            self.slots[at] = self.slots[at] & !mask as u32 | (position as u32 + 1);
        }
    }

    /// Gives back room if few slots are in use.
    pub(super) fn shrink(&mut self, count: usize, hash_of: impl Fn(usize) -> u32) {
        if self.slots.len() > 8 * count.max(MIN_SLOTS) {
            self.rebuild(count, hash_of);
        }
    }

    #[inline]
    fn probe(&self, hash: u32, is_match: impl Fn(usize) -> bool) -> Option<usize> {
        let mask = self.mask();
        let mut at = hash as usize & mask;
        loop {
            match *self.slots.get(at)? {
                0 => return None,
                slot if (slot ^ hash) as usize <= mask && is_match((slot as usize & mask) - 1) => return Some(at),
                _ => at = (at + 1) & mask,
            }
        }
    }

    fn place(&mut self, position: usize, hash: u32) {
        let mask = self.mask();
        let mut at = hash as usize & mask;
        while self.slots[at] != 0 {
            at = (at + 1) & mask;
        }
        self.slots[at] = hash & !mask as u32 | (position as u32 + 1);
    }

    fn rebuild(&mut self, count: usize, hash_of: impl Fn(usize) -> u32) {
        self.slots = vec![0; (count + count / 2).next_power_of_two().max(MIN_SLOTS)].into();
        (0..count).for_each(|position| self.place(position, hash_of(position)));
    }

    #[inline]
    fn mask(&self) -> usize {
        self.slots.len().wrapping_sub(1)
    }

    #[inline]
    fn position(&self, at: usize) -> usize {
        (self.slots[at] as usize & self.mask()) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_search_of_the_entries_would() {
        let (mut index, mut entries, rng) = (Index::default(), Vec::<u32>::new(), &mut test_servers::seeded(1));
        // Few distinct hashes make long runs, some of which wrap round the end.
        let hash = |key: u32| (key % 97).wrapping_mul(0x9e37_79b9);
        for step in 0..20_000 {
            let key = rng.u32(..400);
            let found = index.find(hash(key), |position| entries[position] == key);
            assert_eq!(found, entries.iter().position(|own| *own == key));
            match found {
                None if step % 5000 < 2500 => {
                    entries.push(key);
                    index.push(entries.len() - 1, |position| hash(entries[position]));
                }
                Some(position) => {
                    index.swap_remove(position, entries.len() - 1, |position| hash(entries[position]));
                    entries.swap_remove(position);
                    index.shrink(entries.len(), |position| hash(entries[position]));
                }
                None => {}
            }
        }
        assert!(index.bytes() <= 4 * 8 * MIN_SLOTS, "it has shrunk with its entries");
    }
}
