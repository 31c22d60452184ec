//! Copying counters out of a memory store as they change, and back into it at a start.

use smol_str::SmolStr;

use super::changes::{Changes, GROUP};
use super::entry::{Entry, Fullness, Id, State};
use super::owners::Owner;
use super::shard::Shard;
use super::{MAX_SHARDS, MemoryStore};
use crate::algorithm::{Counter, Holds};

/// A lock is let go after this many entries have been copied, so that no decision waits for long.
const COPIED_AT_ONCE: usize = 128;

/// What a store holds for one key.
pub(crate) struct Saved {
    /// The shard's number, then the entry's id.
    pub(crate) key: (u8, [u8; 10]),
    pub(crate) value: Value,
}

pub(crate) enum Value {
    Nothing,
    /// When a ban that a limit gave ends. Open tickets are not saved.
    Ban(u64),
    /// `expires` is a Unix second.
    Counter {
        counter: Counter,
        expires: u32,
        fullness: u8,
    },
}

impl MemoryStore {
    /// The shards of a store that is saved. An entry does not keep the byte that chose its shard, so the number must.
    pub(crate) const SAVED_SHARDS: usize = MAX_SHARDS;

    /// A store that notes what changes.
    pub(crate) fn to_be_saved(max_memory: usize) -> Self {
        let store = Self::with_shards(max_memory, Self::SAVED_SHARDS);
        for mut shard in store.shards.iter().map(|shard| shard.0.lock()) {
            (shard.changes, shard.meters.changed) = (Some(Box::default()), Some(Default::default()));
        }
        store
    }

    /// Hands over all that has changed since the last call, each with its limit's name. No lock is held meanwhile.
    pub(crate) fn take_changes(&self, mut save: impl FnMut(&SmolStr, Saved)) {
        let (mut copies, mut limit) = (Vec::new(), (Owner::NONE, SmolStr::default()));
        for (shard, number) in self.shards.iter().zip(0..=u8::MAX) {
            let (owners, mut end) = (shard.0.lock().owners.clone(), usize::MAX);
            while end > 0 {
                end = shard.0.lock().copy_changes(end, &mut copies);
                for (owner, id, value) in copies.drain(..) {
                    if owner != limit.0 {
                        limit = (owner, owners.name(owner));
                    }
                    save(&limit.1, Saved { key: (number, id.0), value });
                }
            }
        }
    }

    /// Has all that was saved of one shard count as changed, unless it has expired. Returns how many changes that adds.
    pub(crate) fn save_again(&self, number: usize, now: u64) -> usize {
        let shard = &mut *self.shards[number].0.lock();
        shard.sweep(shard.len(), now);
        shard.meters.sweep(64, now);
        self.publish(shard);
        let groups = shard.changes.iter_mut().flat_map(|changes| &mut changes.groups);
        let added = groups.map(|group| {
            let unchanged = group.saved & !group.changed;
            group.changed |= unchanged;
            unchanged.count_ones() as usize
        });
        added.sum()
    }

    /// Puts back what was saved, in place of anything earlier for its key.
    pub(crate) fn restore(&self, limit: &SmolStr, Saved { key: (number, id), value }: Saved, now: u64) {
        let shard = &mut *self.shards[usize::from(number)].0.lock();
        if let Some(position) = shard.find(Id(id)) {
            shard.changes.as_mut().map(|changes| changes.take(position));
            shard.remove(position);
        }
        let entry = match value {
            Value::Ban(until) if self.judge(now).may_pin => {
                let mut holds = Box::<Holds>::default();
                holds.banned_until = until;
                let mut entry = Entry::new(Id(id), Owner::NONE, State::Holds(holds));
                entry.keep_until(until);
                Some(entry)
            }
            Value::Counter { counter, expires, fullness } => {
                let mut entry = Entry::new(Id(id), shard.owners.named(limit), State::Counter(counter));
                entry.expires = expires;
                entry.set_fullness(Fullness(fullness));
                Some(entry)
            }
            Value::Ban(_) | Value::Nothing => None,
        };
        if let Some(entry) = entry.filter(|entry| !entry.is_expired(now)) {
            let position = shard.insert(entry);
            shard.changes.iter_mut().for_each(|changes| changes.note_restored(position));
        }
        self.tidy(shard, now);
    }
}

impl Shard {
    /// Copies some of the changes in the groups before `end`, and returns the group at which it stopped.
    ///
    /// It goes downwards because a removal moves the last entry down, and so never to a place that has been passed.
    fn copy_changes(&mut self, end: usize, copies: &mut Vec<(Owner, Id, Value)>) -> usize {
        let Some(mut changes) = self.changes.take() else { return 0 };
        // These come first, since a key may have been removed and then used again.
        copies.extend(std::mem::take(&mut changes.removed).into_iter().map(|id| (Owner::NONE, id, Value::Nothing)));
        let mut end = end.min(changes.groups.len());
        while end > 0 && copies.len() < COPIED_AT_ONCE {
            end -= 1;
            let mut changed = std::mem::take(&mut changes.groups[end].changed);
            changes.groups[end].saved |= changed;
            while changed != 0 {
                let entry = &self[end * GROUP + changed.trailing_zeros() as usize];
                copies.push((entry.owner(), entry.id, entry.value()));
                changed &= changed - 1;
            }
        }
        self.changes = Some(changes);
        end
    }
}

impl Changes {
    fn note_restored(&mut self, position: usize) {
        self.groups[position / GROUP].saved |= 1 << (position % GROUP);
        // An earlier copy of it may have been evicted during the load, and that removal is yet to be saved.
        if !self.removed.is_empty() {
            self.note(position);
        }
    }
}

impl Entry {
    fn value(&self) -> Value {
        match &self.state {
            State::Holds(holds) => Value::Ban(holds.banned_until),
            State::Counter(counter) => {
                Value::Counter { counter: counter.clone(), expires: self.expires, fullness: self.fullness().0 }
            }
        }
    }
}
