//! An event's place in the log.

use std::fmt;

/// It is written as a Redis stream's id, `MS-NUMBER`. The default comes before every event.
///
/// The number says how many events lie between two positions. The time keeps a new log's positions after those of one
/// that was lost, so that no reader is left waiting beyond the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    /// When it was appended, but never earlier than the event before.
    pub(crate) ms: u64,
    /// From 1.
    pub(crate) number: u64,
}

impl Position {
    pub(crate) const END: Self = Self { ms: u64::MAX, number: u64::MAX };

    pub(super) fn next(self, now: u64) -> Self {
        Self { ms: self.ms.max(now), number: self.number.saturating_add(1) }
    }

    /// Reads a position, or an event's id, which starts with one.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '-');
        Some(Self { ms: parts.next()?.parse().ok()?, number: parts.next()?.parse().ok()? })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.ms, self.number)
    }
}
