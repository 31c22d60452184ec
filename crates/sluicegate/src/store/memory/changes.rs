//! Which of a shard's entries differ from their copy in a file.
//!
//! It takes two bits an entry, and an id for each saved entry that is gone. So noting a change allocates nothing, and a
//! disk that stops taking writes cannot make it grow without bound.

use super::entry::Id;

/// How many entries one [`Group`] stands for.
pub(super) const GROUP: usize = 64;

#[derive(Default)]
pub(super) struct Changes {
    pub(super) groups: Vec<Group>,
    pub(super) removed: Vec<Id>,
}

/// A bit for each position.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    /// It has changed since it was last saved.
    pub(super) changed: u64,
    /// The file has a copy, which may be out of date.
    pub(super) saved: u64,
}

impl Changes {
    /// Makes room for a new last entry.
    pub(super) fn push(&mut self, position: usize) {
        self.groups.resize(position / GROUP + 1, Group::default());
    }

    #[inline]
    pub(super) fn note(&mut self, position: usize) {
        self.groups[position / GROUP].changed |= 1 << (position % GROUP);
    }

    /// Follows the removal of the entry `id` at `position`, whose place the one at `last` takes.
    pub(super) fn swap_remove(&mut self, id: Id, position: usize, last: usize, is_expired: bool) {
        let Group { changed, saved } = self.take(position);
        // A copy that is up to date has expired too.
        if saved == 1 && !(is_expired && changed == 0) {
            self.removed.push(id);
        }
        let (moved, group) = (self.take(last), &mut self.groups[position / GROUP]);
        group.changed |= moved.changed << (position % GROUP);
        group.saved |= moved.saved << (position % GROUP);
    }

    /// Clears a position's bits, and returns them as those of position 0.
    pub(super) fn take(&mut self, position: usize) -> Group {
        let (Group { changed, saved }, bit) = (&mut self.groups[position / GROUP], position % GROUP);
        let taken = Group { changed: *changed >> bit & 1, saved: *saved >> bit & 1 };
        *changed &= !(1 << bit);
        *saved &= !(1 << bit);
        taken
    }
}
