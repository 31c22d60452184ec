//! One limit of a policy, checked.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Matcher, OnFailure};
use crate::algorithm::Algorithm;
use crate::bounds::{DAY_MS, MAX_REFILL_MS, MAX_USED};
use crate::rate::{Period, Rate, Window};

#[derive(Clone, Debug)]
pub(crate) struct Limit {
    /// Printable ASCII with no quote, backslash or brace, since it stands in headers and key names.
    pub(crate) name: SmolStr,
    pub(crate) algorithm: Algorithm,
    pub(crate) unit: SmolStr,
    pub(crate) per: Vec<SmolStr>,
    pub(crate) on_missing: OnMissing,
    pub(crate) when: Option<Matcher>,
    pub(crate) unless: Option<Matcher>,
    /// For concurrency, the slots in a window of `lease_ms`.
    pub(crate) rate: Tiers<Rate>,
    pub(crate) burst: Option<Tiers<u64>>,
    pub(crate) time_zone: TimeZone,
    pub(crate) shadow: bool,
    /// 0 for no ban.
    pub(crate) ban_ms: u64,
    /// How long a request may be held until it fits, if it is not refused at once.
    pub(crate) max_wait: Option<Duration>,
    pub(crate) refund_on: Vec<StatusPattern>,
    /// The response header in which the app reports what a request really cost.
    pub(crate) cost_header: Option<http::HeaderName>,
    /// How long a ticket stays open without being renewed.
    pub(crate) lease_ms: u64,
    /// Whether `on_disconnect` is `"hold"`: a slot outlasts its client, until the app has finished.
    pub(crate) holds_on_disconnect: bool,
    /// The limit's own choice, or else the store's.
    pub(crate) on_failure: OnFailure,
    /// The HTTP status of a refusal.
    pub(crate) status: u16,
    /// Whether clients are told of this limit in headers.
    pub(crate) in_headers: bool,
    pub(crate) metering: Option<Metering>,
}

/// What a metered limit allows past its rate, and when it tells of a client's usage.
#[derive(Clone, Debug)]
pub(crate) struct Metering {
    /// [`MAX_USED`] is unlimited.
    pub(crate) overage: Tiers<u64>,
    /// Percentages of the rate, in ascending order.
    pub(crate) notify_at: Vec<u32>,
}

impl Limit {
    /// Whether every request that meets this limit gets a ticket.
    pub(crate) fn needs_ticket(&self) -> bool {
        self.algorithm == Algorithm::Concurrency || !self.refund_on.is_empty() || self.cost_header.is_some()
    }

    /// Whether all requests that reach one of its counters also reach one and the same counter of `other`.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let is_implied = |own: &Option<Matcher>, others: &Option<Matcher>| others.is_none() || own == others;
        other.per.iter().all(|name| self.per.contains(name))
            && is_implied(&self.when, &other.when)
            && is_implied(&self.unless, &other.unless)
    }

    /// The tiers that have a rate, a burst or an overage of their own. One that has two comes twice.
    pub(crate) fn tiers(&self) -> impl Iterator<Item = &str> {
        let amounts = self.burst.iter().chain(self.metering.iter().map(|metering| &metering.overage));
        let others = amounts.flat_map(|amounts| &amounts.named).map(|(name, _)| name.as_str());
        self.rate.named.iter().map(|(name, _)| name.as_str()).chain(others)
    }

    pub(crate) fn overage(&self, tier: Option<&str>) -> u64 {
        self.metering.as_ref().map_or(0, |metering| *metering.overage.pick(tier))
    }

    /// The rate of each tier, the default's first.
    pub(crate) fn rates(&self) -> impl Iterator<Item = &Rate> {
        [&self.rate.default].into_iter().chain(self.rate.named.iter().map(|(_, rate)| rate))
    }

    /// How a meter counts a client with no rate: in the window of the first tier that has one, or else by the month.
    pub(crate) fn unlimited_allowance(&self) -> Option<Allowance> {
        let window = self.rates().find_map(|rate| rate.0).map_or(Window::Period(Period::Month), |(_, window)| window);
        self.metering.as_ref().map(|_| Allowance { amount: MAX_USED, window, capacity: MAX_USED })
    }

    /// What `rate` allows under this limit's algorithm and `tier`'s burst, or `None` if it is unlimited.
    ///
    /// The error says why the two do not go together.
    pub(crate) fn allowance(&self, rate: Rate, tier: Option<&str>) -> Result<Option<Allowance>, &'static str> {
        let Some((amount, window)) = rate.0 else { return Ok(None) };
        let window = match (self.algorithm, window) {
            (Algorithm::Concurrency, _) => Window::Millis(self.lease_ms),
            (Algorithm::FixedWindow, _) | (_, Window::Millis(_)) => window,
            (_, Window::Period(Period::Day)) => Window::Millis(DAY_MS),
            (_, Window::Period(Period::Week)) => Window::Millis(7 * DAY_MS),
            (_, Window::Period(Period::Month | Period::Year)) => {
                return Err("months and years follow the calendar, which needs `algorithm = \"fixed-window\"`; \
                            for another algorithm write a number of days, such as \"1000/30d\"");
            }
        };
        let mut capacity = amount;
        if let (Some(burst), Window::Millis(window_ms), true) = (&self.burst, window, amount > 0) {
            capacity = *burst.pick(tier);
            if u128::from(capacity) * u128::from(window_ms) > u128::from(amount) * u128::from(MAX_REFILL_MS) {
                return Err("the bucket would take more than ten years to refill; lower `burst` or raise the rate");
            }
        }
        Ok(Some(Allowance { amount, window, capacity }))
    }
}

/// What a limit allows one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allowance {
    pub(crate) amount: u64,
    /// A period only if it follows the calendar.
    pub(crate) window: Window,
    pub(crate) capacity: u64,
}

/// A value for each tier.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tiers<T> {
    pub(crate) default: T,
    pub(crate) named: Vec<(SmolStr, T)>,
}

impl<T> Tiers<T> {
    /// Letter case is ignored, since a billing export's `Pro` is the policy's `pro`.
    pub(crate) fn position(&self, tier: Option<&str>) -> Option<usize> {
        let tier = tier?;
        self.named.iter().position(|(name, _)| name.eq_ignore_ascii_case(tier))
    }

    /// A missing or unlisted tier gets the default.
    pub(crate) fn pick(&self, tier: Option<&str>) -> &T {
        self.position(tier).map_or(&self.default, |index| &self.named[index].1)
    }
}

/// What to do with a request that lacks one of the `per` attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OnMissing {
    #[default]
    Skip,
    /// All that lack it share a counter.
    Shared,
    Deny,
}

/// An inclusive range of HTTP statuses: `404` or `2xx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StatusPattern {
    pub(crate) from: u16,
    pub(crate) to: u16,
}

impl StatusPattern {
    pub(crate) fn matches(self, status: u16) -> bool {
        (self.from..=self.to).contains(&status)
    }
}
