//! The names of keys in Redis, which `docs/stored-format.md` fixes.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::store::{BookId, Key};

const VERSION: &str = "1";
const SLOTS: u32 = 16384;
const TAG_CHARACTERS: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Which of the keys that go with a counter.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Counter,
    Holds,
    Line,
    /// The client's meter, by its digest.
    Meter(&'a [u8; 16]),
    /// The ids of that meter's grants.
    Grants(&'a [u8; 16]),
    /// The list of all the limit's meters in the partition.
    Book(&'a BookId),
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The prefix and the version.
    start: String,
    /// Each partition's tag and slot.
    tags: Vec<(String, u16)>,
}

impl Layout {
    /// Splits the slots into equal parts. A part's tag is the pair of characters whose slot is nearest its middle.
    pub(crate) fn new(prefix: &str, partitions: u16) -> Self {
        let pairs = TAG_CHARACTERS.chars().flat_map(|a| TAG_CHARACTERS.chars().map(move |b| format!("{a}{b}")));
        let pairs: Vec<_> = pairs.map(|tag| (slot_of(&tag), tag)).collect();
        let tag = |partition: u16| {
            let middle = (2 * u32::from(partition) + 1) * SLOTS / (2 * u32::from(partitions));
            let (slot, tag) = pairs.iter().min_by_key(|(slot, _)| middle.abs_diff(u32::from(*slot)))?;
            Some((tag.clone(), *slot))
        };
        Self { start: format!("{prefix}:{VERSION}:"), tags: (0..partitions).filter_map(tag).collect() }
    }

    pub(crate) fn tag(&self, partition: u16) -> &str {
        &self.partition(partition).0
    }

    pub(crate) fn slot(&self, partition: u16) -> u16 {
        self.partition(partition).1
    }

    /// The name of a key that belongs to no client.
    pub(crate) fn shared_key(&self, tag: &str, name: &str) -> String {
        format!("{}{{{tag}}}:{name}", self.start)
    }

    /// The name of a key that nobody else has, for testing a server.
    pub(super) fn scratch_key(&self, tag: &str) -> String {
        self.shared_key(tag, &format!("probe:{:016x}", fastrand::u64(..)))
    }

    /// The name of the key which shows that a batch of amendments was made.
    pub(super) fn written_key(&self, partition: u16, id: u128) -> String {
        self.shared_key(self.tag(partition), &format!("written:{id:032x}"))
    }

    /// The tags of `count` partitions, evenly spread. Some come twice if there are fewer.
    pub(super) fn sample_tags(&self, count: usize) -> impl Iterator<Item = &str> {
        (0..count).map(move |number| self.tags[number * self.tags.len() / count].0.as_str())
    }

    pub(super) fn partitions(&self) -> usize {
        self.tags.len()
    }

    /// Appends the name of a counter's key, or of one that goes with it.
    pub(super) fn write_key(&self, name: &mut Vec<u8>, limit: &str, key: &Key, part: Part<'_>) {
        let (id, suffix): (&[u8], _) = match part {
            Part::Counter => (&key.digest, ""),
            Part::Holds => (&key.digest, ":h"),
            Part::Line => (&key.digest, ":w"),
            Part::Meter(digest) => (digest, ":m"),
            Part::Grants(digest) => (digest, ":g"),
            Part::Book(book) => (book, ":b"),
        };
        let mut digest = [0; 22];
        let length = URL_SAFE_NO_PAD.encode_slice(id, &mut digest).unwrap_or_default();
        for part in [&self.start, "{", self.tag(key.partition), "}:", limit, ":"] {
            name.extend_from_slice(part.as_bytes());
        }
        name.extend_from_slice(&digest[..length]);
        name.extend_from_slice(suffix.as_bytes());
    }

    /// A ticket may name a partition that does not exist. It then finds no hold.
    fn partition(&self, partition: u16) -> &(String, u16) {
        &self.tags[usize::from(partition) % self.tags.len()]
    }
}

/// A key's Cluster slot: that of its hash tag, if it has one.
pub(crate) fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    crc16::State::<crc16::XMODEM>::calculate(hashed.as_bytes()) % SLOTS as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_are_spread_evenly_over_any_number_of_shards() {
        for (partitions, shards) in [(32, 3), (32, 8), (256, 10), (1024, 30)] {
            let layout = Layout::new("sg", partitions);
            let mut counts = vec![0_u32; shards];
            (0..partitions).for_each(|n| counts[usize::from(layout.slot(n)) * shards / SLOTS as usize] += 1);
            let fair = u32::from(partitions) / shards as u32;
            assert!(counts.iter().all(|count| count.abs_diff(fair) <= 1 + fair / 10), "{counts:?}");
        }
    }
}
