//! What a store is asked to decide: a request's charges.

use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

use super::{Banning, Key, Meter, Turn};
use crate::algorithm::{Algorithm, Balance, HoldName, Rule};
use crate::policy::{Limit, OnFailure};

/// Whether deciding also charges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Make every charge that fits, if all that are not shadows do. Otherwise write nothing but the start of a ban.
    Charge,
    /// Say whether each charge would fit, and write nothing.
    Peek,
}

/// One request's cost to one counter, with all that a store needs to judge it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Charge {
    pub(crate) terms: Arc<Terms>,
    /// It is not among the terms, because an account's own rate or billing day changes it.
    pub(crate) rule: Rule,
    pub(crate) key: Key,
    pub(crate) cost: u64,
    /// The name of the hold to write with the charge, if it goes on a ticket.
    pub(crate) hold: Option<HoldName>,
    pub(crate) meter: Option<Arc<Meter>>,
    /// Its place in the counter's line, if there may be one.
    pub(crate) turn: Option<Arc<Turn>>,
}

/// What is the same for all of a limit's clients in one tier. It is worked out at load, and decisions share it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Terms {
    pub(crate) limit: SmolStr,
    pub(crate) unit: SmolStr,
    /// The limit's place in the policy.
    pub(crate) position: usize,
    /// The tier's place among those that the limit's rate names, or `None` for the default.
    pub(crate) tier: Option<usize>,
    pub(crate) shadow: bool,
    pub(crate) on_failure: OnFailure,
    /// 0 for no ban.
    pub(crate) ban_ms: u64,
    pub(crate) lease_ms: u64,
    pub(crate) max_wait: Option<Duration>,
    /// The HTTP status of a refusal.
    pub(crate) status: u16,
    pub(crate) in_headers: bool,
    /// Whether there is no rate, so that the charge is there only to be metered.
    pub(crate) is_unlimited: bool,
}

impl Terms {
    pub(crate) fn of(limit: &Limit, position: usize, tier: Option<&str>) -> Self {
        let Limit { shadow, on_failure, lease_ms, status, in_headers, .. } = *limit;
        Self {
            limit: limit.name.clone(),
            unit: limit.unit.clone(),
            position,
            tier: limit.rate.position(tier),
            shadow,
            on_failure,
            ban_ms: if shadow { 0 } else { limit.ban_ms },
            lease_ms,
            max_wait: limit.max_wait.filter(|_| !shadow),
            status,
            in_headers,
            is_unlimited: false,
        }
    }

    /// The same tier's terms for a client with no rate, whom nothing may refuse.
    pub(crate) fn unlimited(&self) -> Self {
        Self { on_failure: OnFailure::Local, ban_ms: 0, in_headers: false, is_unlimited: true, ..self.clone() }
    }
}

impl Charge {
    /// Whether the holds beside the counter matter. Other charges never touch them.
    #[inline]
    pub(crate) fn uses_holds(&self) -> bool {
        self.hold.is_some() || self.terms.ban_ms > 0 || self.counts_slots()
    }

    /// Whether its refusal can start a ban.
    pub(crate) fn may_ban(&self) -> bool {
        self.terms.ban_ms > 0 && self.turn.as_ref().is_none_or(|turn| turn.banning == Banning::AsUsual)
    }

    /// How long a ban lasts, or 0 if none can refuse it.
    #[inline]
    pub(super) fn ban_ms(&self) -> u64 {
        if self.turn.as_ref().is_some_and(|turn| turn.banning == Banning::Ignored) { 0 } else { self.terms.ban_ms }
    }

    /// What it does with its place in line, if it has one.
    #[cfg(feature = "redis")]
    pub(super) fn stance(&self) -> Option<super::Stance> {
        Some(self.turn.as_ref()?.place?.stance)
    }

    #[inline]
    pub(crate) fn counts_slots(&self) -> bool {
        self.rule.algorithm == Algorithm::Concurrency
    }

    /// What tells its state in the store from that of every other charge. A meter is the same in every window.
    #[inline]
    pub(crate) fn identity(&self) -> &[u8; 16] {
        self.meter.as_ref().map_or(&self.key.digest, |meter| &meter.digest)
    }

    /// What is used of a plain fixed window that would judge it as its meter does, and that window's capacity.
    pub(crate) fn as_window(&self, balance: &Balance) -> (u64, u64) {
        balance.as_window(self.meter.as_ref().map_or(0, |meter| meter.overage))
    }

    /// How much its meter goes on counting past the rate and the credit. A shadow's never stops.
    #[cfg(feature = "redis")]
    pub(super) fn counted_overage(&self, meter: &Meter) -> u64 {
        if self.terms.shadow { crate::bounds::MAX_USED } else { meter.overage }
    }

    /// Whether a store would judge the two alike. Holds are left out, since each request names its own.
    #[cfg(feature = "redis")]
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let judged_by = |own: &Self| (own.key, own.cost, own.rule, own.terms.shadow, own.ban_ms(), own.may_ban());
        judged_by(self) == judged_by(other) && self.meter == other.meter
    }
}
