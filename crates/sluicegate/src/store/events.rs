//! The event log of the memory store, which the file store saves. To it, an event is a line of text.

mod marks;
mod position;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::marks::{Mark, Marks};
pub(crate) use self::position::Position;

/// The most events that a log keeps, on any store.
pub(crate) const MAX_EVENTS: usize = 50_000;

/// An event in a log.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) position: Position,
    pub(crate) text: Arc<str>,
}

/// A stretch of a log to read.
#[derive(Clone, Copy)]
pub(crate) enum Span {
    /// Oldest first.
    After(Position),
    /// Newest first.
    Before(Position),
}

/// The events that the webhook has yet to deliver.
#[cfg(feature = "webhook")]
pub(crate) struct Undelivered {
    pub(crate) oldest: Entry,
    pub(crate) count: u64,
    /// How many more have left the log since anyone last asked.
    pub(crate) lost: u64,
}

pub(crate) struct LocalLog {
    pub(crate) marks: Marks,
    /// Changes when there is more to read or to deliver.
    pub(crate) grown: watch::Sender<()>,
    max_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
#[cfg_attr(not(any(feature = "file", feature = "webhook")), allow(dead_code, reason = "only they use it all"))]
struct State {
    entries: VecDeque<Entry>,
    bytes: usize,
    cursor: Position,
    /// How far a file has got, if there is one.
    file: Option<Saving>,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "file"), allow(dead_code, reason = "only a file saves"))]
struct Saving {
    taken: Position,
    taken_cursor: Position,
    /// The events up to this one have had their chance to be written.
    tried: Position,
}

/// What a file lacks of a log, or all that it holds of one.
#[cfg(feature = "file")]
#[derive(Default)]
pub(crate) struct EventChanges {
    pub(crate) entries: Vec<Entry>,
    /// The entries before this one have left the log.
    pub(crate) oldest: Position,
    /// Each id with its mark's end, or `None` if it is forgotten.
    pub(crate) marks: Vec<(u128, Option<u64>)>,
    pub(crate) cursor: Option<Position>,
}

impl LocalLog {
    pub(crate) fn new(max_memory: usize) -> Self {
        let max_bytes = (max_memory / 8).max(1 << 20);
        Self { marks: Marks::new(max_memory), grown: watch::Sender::new(()), max_bytes, state: Mutex::default() }
    }

    pub(crate) fn append(&self, text: String, now: u64) {
        let mut state = self.state.lock();
        let position = state.newest().next(now);
        state.push(Entry { position, text: text.into() }, self.max_bytes);
        drop(state);
        self.grown.send_replace(());
    }

    pub(crate) fn read(&self, span: Span, count: usize) -> Vec<Entry> {
        let entries = &self.state.lock().entries;
        match span {
            Span::After(start) => entries.range(first_after(entries, start)..).take(count).cloned().collect(),
            Span::Before(end) => {
                let end = entries.partition_point(|entry| entry.position < end);
                entries.range(..end).rev().take(count).cloned().collect()
            }
        }
    }
}

#[cfg(feature = "webhook")]
impl LocalLog {
    pub(crate) fn has_undelivered(&self) -> bool {
        let state = self.state.lock();
        state.cursor < state.newest()
    }

    /// Moves the webhook's cursor to an event that was `delivered`, and says what is left.
    ///
    /// An event waits for the file, so that no crash makes us forget one that a receiver has, and then make it again.
    pub(crate) fn undelivered(&self, delivered: Option<Position>) -> Option<Undelivered> {
        let state = &mut *self.state.lock();
        state.cursor = state.cursor.max(delivered.unwrap_or_default());
        let oldest = state.entries.get(first_after(&state.entries, state.cursor))?.clone();
        if state.file.is_some_and(|file| file.tried < oldest.position) {
            return None;
        }
        let before_oldest = oldest.position.number.saturating_sub(1);
        let lost = before_oldest.saturating_sub(state.cursor.number);
        state.cursor.number += lost;
        Some(Undelivered { oldest, count: state.newest().number.saturating_sub(before_oldest), lost })
    }
}

#[cfg(feature = "file")]
impl LocalLog {
    /// A log as a file holds it. It notes its changes from now on.
    pub(super) fn restored(saved: EventChanges, max_memory: usize) -> Self {
        let mut log = Self::new(max_memory);
        log.marks.restore(saved.marks);
        let state = log.state.get_mut();
        saved.entries.into_iter().for_each(|entry| state.push(entry, log.max_bytes));
        state.cursor = saved.cursor.unwrap_or_default();
        state.file = Some(Saving { taken: state.newest(), taken_cursor: state.cursor, tried: state.newest() });
        log
    }

    /// What has changed since the last call.
    pub(super) fn take_changes(&self) -> EventChanges {
        // Marks first: one that was saved without its event would keep that event from ever being made.
        let marks = self.marks.take_changes();
        let state = &mut *self.state.lock();
        let (newest, cursor) = (state.newest(), state.cursor);
        let Some(file) = &mut state.file else { return EventChanges::default() };
        let entries = state.entries.range(first_after(&state.entries, file.taken)..).cloned().collect();
        let has_moved = file.taken_cursor != cursor;
        (file.taken, file.taken_cursor) = (newest, cursor);
        let oldest = state.entries.front().map(|entry| entry.position).unwrap_or_default();
        EventChanges { entries, oldest, marks, cursor: has_moved.then_some(cursor) }
    }

    /// Lets the webhook have the events that were in the log when `write` began, even if it fails.
    pub(super) fn while_writing<T>(&self, write: impl FnOnce() -> T) -> T {
        let newest = self.state.lock().newest();
        let outcome = write();
        let before = self.state.lock().file.as_mut().map(|file| std::mem::replace(&mut file.tried, newest));
        self.grown.send_if_modified(|()| before != Some(newest));
        outcome
    }
}

#[cfg(feature = "file")]
impl EventChanges {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.marks.is_empty() && self.cursor.is_none()
    }
}

impl State {
    fn newest(&self) -> Position {
        self.entries.back().map(|entry| entry.position).unwrap_or_default()
    }

    /// The newest entry always stays, since the next one's position follows from it.
    fn push(&mut self, entry: Entry, max_bytes: usize) {
        self.bytes += entry.text.len();
        while (self.entries.len() >= MAX_EVENTS || self.bytes > max_bytes)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.text.len();
        }
        self.entries.push_back(entry);
    }
}

fn first_after(entries: &VecDeque<Entry>, position: Position) -> usize {
    entries.partition_point(|entry| entry.position <= position)
}
