//! What a store needs to meter a charge, and how its records are read back.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::algorithm::Totals;

/// For each `per` attribute, the attribute that supplied its value, and that value as people may be shown it.
pub(crate) type ClientLabels = Vec<(SmolStr, SmolStr)>;

/// Tells one limit's records from another's.
pub(crate) type BookId = [u8; 8];

/// One client's meter under one limit, as a request finds it. It travels in tickets, so its fields are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Meter {
    /// As a counter's, but the same in every window, so that credit follows a client from plan to plan.
    pub(crate) digest: [u8; 16],
    pub(crate) book: BookId,
    pub(crate) client: ClientLabels,
    /// The window's length, or for a calendar the longest period's.
    pub(crate) window_ms: u64,
    /// When the period ends, by the caller's clock.
    pub(crate) end: u64,
    /// Days since 1970, in the limit's time zone.
    pub(crate) day: u32,
    /// How much may be used past the rate and the credit.
    pub(crate) overage: u64,
    pub(crate) unit: SmolStr,
    /// Percentages of the rate.
    pub(crate) notify_at: Vec<u32>,
}

/// Which periods a report is of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Selection {
    /// The one that holds `from`, and those after it that are over by `to`.
    Span { from: u64, to: u64 },
    /// The one before that which holds this time.
    Before(u64),
}

/// What one client used in one period.
#[derive(Debug, PartialEq)]
pub(crate) struct Statement {
    pub(crate) client: ClientLabels,
    pub(crate) totals: Totals,
    /// Whether the store knows only that there was such a period, and no longer has its totals.
    pub(crate) is_lost: bool,
}

/// How far the reading of a book has got: a shard or a partition, and a place in it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub(super) part: usize,
    pub(super) after: Option<PeriodId>,
}

/// Names one client's period. They are in order of client, then time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct PeriodId {
    pub(super) digest: [u8; 16],
    pub(super) end: u64,
    pub(super) window_ms: u64,
}

impl Bookmark {
    /// A store reads no more periods than this at once, so that no decision waits for long.
    pub(super) const PAGE: usize = 256;

    pub(super) fn next_part(&self) -> Self {
        Self { part: self.part + 1, after: None }
    }
}

impl Selection {
    pub(super) fn has(self, Totals { start, end, next_end, .. }: &Totals) -> bool {
        match self {
            Self::Span { from, to } => *end > from && (*start <= from || *end <= to),
            Self::Before(time) => (*end..*next_end).contains(&time),
        }
    }

    /// The earliest and the latest end of a period that it may have.
    #[cfg(feature = "redis")]
    pub(super) fn ends(self, window_ms: u64) -> [u64; 2] {
        // Daylight saving stretches a day.
        let longest = window_ms + window_ms / 8;
        match self {
            Self::Span { from, to } => [from + 1, to.max(from + longest)],
            Self::Before(time) => [time.saturating_sub(longest), time],
        }
    }
}
