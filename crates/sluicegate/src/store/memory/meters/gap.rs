//! The stretch of time for which a book is short, because there was no memory for all of it.

use serde::{Deserialize, Serialize};

use crate::store::Selection;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Gap {
    /// The earliest start and end of the periods that are short.
    first: [u64; 2],
    /// The latest end of one of them, and of the period after one.
    last: [u64; 2],
}

impl Gap {
    pub(super) fn of([start, end, next_end]: [u64; 3]) -> Self {
        Self { first: [start, end], last: [end, next_end] }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            first: [0, 1].map(|n| self.first[n].min(other.first[n])),
            last: [0, 1].map(|n| self.last[n].max(other.last[n])),
        }
    }

    pub(super) fn touches(self, selection: Selection) -> bool {
        let Self { first: [start, first_end], last: [end, next_end] } = self;
        match selection {
            Selection::Span { from, to } => from < end && (start <= from || start < to),
            Selection::Before(time) => (first_end..next_end).contains(&time),
        }
    }
}
