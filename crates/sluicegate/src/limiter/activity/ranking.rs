//! Under which limits a client is ranked among the most active.

use std::collections::HashMap;

use crate::policy::Limit;
use crate::{Algorithm, Policy};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ranking {
    Own,
    /// Another limit sees each of the same requests, as a client's rate does for its burst. Ranking both would take
    /// twice the time and the room, and tell no more.
    Covered,
    /// Everyone shares its counter.
    Shared,
}

impl Ranking {
    pub(super) fn of_each(policy: &Policy) -> Vec<Self> {
        let has_tiers = |limit: &Limit| limit.tiers().next().is_some();
        let mut covering = HashMap::new();
        for limit in policy.limits.iter().filter(|limit| sees_every_request(limit)) {
            let first: &mut &Limit = covering.entry((&limit.per, &limit.unit)).or_insert(limit);
            // Only a limit with tiers notices that a client's has changed.
            if has_tiers(limit) && !has_tiers(first) {
                *first = limit;
            }
        }
        let ranking = |limit: &Limit| match covering.get(&(&limit.per, &limit.unit)) {
            _ if limit.per.is_empty() => Self::Shared,
            Some(other) if other.name != limit.name && (has_tiers(other) || !has_tiers(limit)) => Self::Covered,
            _ => Self::Own,
        };
        policy.limits.iter().map(ranking).collect()
    }
}

fn sees_every_request(limit: &Limit) -> bool {
    let is_conditional = limit.when.is_some() || limit.unless.is_some() || limit.algorithm == Algorithm::Concurrency;
    !is_conditional && !limit.shadow && limit.rates().all(|rate| rate.amount().is_some())
}
