//! A charge's place among those that wait for its counter.
//!
//! A line holds no usage. It only keeps room: a charge fits if the counter has room for it and for all that are ahead.
//! So each request is charged when it is admitted, as any other is, and no line can make a limit admit more.

use crate::algorithm::Ahead;

/// Tells one instance's places in a line from another's.
pub(crate) type InstanceId = u64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Turn {
    /// Those ahead of it on this instance. Redis goes by its own line instead, which has every instance's.
    pub(crate) ahead: Ahead,
    /// `None` is behind everyone.
    pub(crate) place: Option<Place>,
    pub(crate) banning: Banning,
}

/// What the limit's `ban` does to a charge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Banning {
    AsUsual,
    /// A ban refuses it, but its own refusal starts none.
    NotStarted,
    /// It was in line before any ban began.
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) instance: InstanceId,
    /// The lowest goes first. A request has the same in every line, so no two can wait for each other.
    pub(crate) order: u64,
    pub(crate) stance: Stance,
}

/// What becomes of a place if its request is refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stance {
    /// It waits for another counter, and keeps no room in this one.
    Aside,
    /// It stands in the line if this counter has no room for it yet, so that no request sent just after it can pass.
    Join { lease_ms: u64 },
    /// It stands in the line. The instance loses all its places there unless it asks again within the lease.
    Stand {
        lease_ms: u64,
        /// Whether it is sure that any place of its instance's before it was left behind by a fault.
        is_first_here: bool,
    },
    /// It is given up.
    Leave,
}

#[cfg(feature = "redis")]
impl super::Charge {
    /// The same charge, as one that gives up its place.
    pub(super) fn leaving(self) -> Self {
        let place = self.turn.and_then(|turn| turn.place).map(|place| Place { stance: Stance::Leave, ..place });
        Self { turn: Some(Turn { ahead: Ahead::default(), place, banning: Banning::NotStarted }.into()), ..self }
    }
}
