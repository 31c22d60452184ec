//! A read-only view of a limit, which also says it in words.

use std::fmt;
use std::time::Duration;

use super::spelling::joined;
use super::{Condition, Limit, Matcher, Metering, OnFailure, OnMissing, PathPattern, StatusPattern, Test, names};
use crate::algorithm::Algorithm;
use crate::bounds::MAX_USED;
use crate::cost::Cost;
use crate::rate::{Rate, Window};
use crate::shown::shown;
use crate::units;

/// The most values of a list that are said one by one.
const MAX_LISTED: usize = 6;

/// One limit of a [`Policy`](crate::Policy). It displays as the limit in words, without its name.
///
/// ```
/// let policy: sluicegate::Policy = "[limits.api]\nrate = '20/5s'".parse()?;
/// let limit = policy.limit("api").unwrap();
/// assert_eq!(limit.to_string(), "20 requests every 5 seconds for each address (sliding log)");
/// # Ok::<(), sluicegate::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct LimitInfo<'a>(pub(super) &'a Limit);

impl<'a> LimitInfo<'a> {
    /// The name that decisions and headers use.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// How it counts.
    pub fn algorithm(self) -> Algorithm {
        self.0.algorithm
    }

    /// What it counts.
    pub fn unit(self) -> &'a str {
        &self.0.unit
    }

    /// The attributes whose values pick a counter.
    pub fn per(self) -> impl ExactSizeIterator<Item = &'a str> {
        self.0.per.iter().map(|name| name.as_str())
    }

    /// The rate of the default tier. For concurrency it is the slots, with the lease as their window.
    pub fn rate(self) -> Rate {
        self.0.rate.default
    }

    /// The window of the default tier, or if that is unlimited, of the first tier that is not.
    #[doc(hidden)]
    pub fn window(self) -> Option<Duration> {
        self.rate().window().or_else(|| self.tiers().find_map(|(_, rate)| rate.window()))
    }

    /// The other tiers and their rates, in file order.
    pub fn tiers(self) -> impl ExactSizeIterator<Item = (&'a str, Rate)> {
        self.0.rate.named.iter().map(|(name, rate)| (name.as_str(), *rate))
    }

    /// Whether it only reports what it would refuse.
    pub fn is_shadow(self) -> bool {
        self.0.shadow
    }

    /// Whether it keeps each client's totals, and takes grants.
    pub fn is_metered(self) -> bool {
        self.0.metering.is_some()
    }

    /// How long it holds a request that does not fit yet, if it does.
    pub fn max_wait(self) -> Option<Duration> {
        self.0.max_wait
    }

    /// Whether it gives the cost back for some statuses.
    #[doc(hidden)]
    pub fn refunds(self) -> bool {
        !self.0.refund_on.is_empty()
    }

    /// Whether it gives the cost back for this status.
    #[doc(hidden)]
    pub fn refunds_on(self, status: u16) -> bool {
        self.0.refund_on.iter().any(|statuses| statuses.matches(status))
    }

    /// Whether its capacity is a `burst`, rather than the rate's amount.
    #[doc(hidden)]
    pub fn has_burst(self) -> bool {
        self.0.burst.is_some()
    }

    /// Whether it takes the true cost from a response header.
    #[doc(hidden)]
    pub fn reads_cost_header(self) -> bool {
        self.0.cost_header.is_some()
    }

    #[cfg(feature = "control")]
    pub(crate) fn on_failure(self) -> OnFailure {
        self.0.on_failure
    }

    /// What one of so many instances admits alone, as in "10 requests a minute; pro: 100 a minute".
    #[cfg(feature = "control")]
    pub(crate) fn share(self, instances: u32) -> String {
        let mut limit = self.0.clone();
        let rates = limit.rate.named.iter_mut().map(|(_, rate)| rate).chain([&mut limit.rate.default]);
        let bursts = limit
            .burst
            .iter_mut()
            .flat_map(|own| own.named.iter_mut().map(|(_, burst)| burst).chain([&mut own.default]));
        for amount in rates.filter_map(|rate| rate.0.as_mut().map(|(amount, _)| amount)).chain(bursts) {
            *amount = amount.div_ceil(instances.into());
        }
        let share = LimitInfo(&limit);
        let tiers = share.tiers().map(|(name, _)| format!("{}: {}", shown(name), share.amount(Some(name), false)));
        let all: Vec<_> = [share.amount(None, true)].into_iter().chain(tiers).collect();
        all.iter().map(|words| words.trim_end_matches(',')).collect::<Vec<_>>().join("; ")
    }

    /// As in "60 requests a minute", with the unit only if it is asked for.
    fn amount(self, tier: Option<&str>, with_unit: bool) -> String {
        let limit = self.0;
        let Some((amount, window)) = limit.rate.pick(tier).0 else { return "unlimited".into() };
        let unit = match limit.unit.as_str() {
            _ if !with_unit => String::new(),
            Cost::REQUESTS if amount == 1 => " request".into(),
            unit => format!(" {unit}"),
        };
        let window = match window {
            _ if limit.algorithm == Algorithm::Concurrency => "at once".into(),
            Window::Period(period) => format!("a {}", period.word()),
            Window::Millis(ms) => match units::in_largest_unit(ms) {
                (1, _, "hour") => "an hour".into(),
                (1, _, word) => format!("a {word}"),
                _ => format!("every {}", duration(ms)),
            },
        };
        let burst = limit.burst.as_ref().map(|burst| format!(", in bursts of up to {},", grouped(*burst.pick(tier))));
        format!("{}{unit} {window}{}", grouped(amount), burst.unwrap_or_default())
    }

    /// What follows the rate and the conditions.
    fn clauses(self) -> Vec<String> {
        let limit = self.0;
        let mut tiers: Vec<&str> = self.tiers().map(|(name, _)| name).collect();
        let burst_tiers = limit.burst.iter().flat_map(|burst| &burst.named).map(|(name, _)| name.as_str());
        tiers.extend(burst_tiers.filter(|name| limit.rate.position(Some(name)).is_none()));
        let tier = |name: &str| format!("{}: {}", shown(name), self.amount(Some(name), false).trim_end_matches(','));
        let refunded = joined(limit.refund_on.iter().map(|statuses| status(*statuses)), "or");
        let others = [
            (limit.on_missing == OnMissing::Shared).then(|| "requests with nothing to count by share a counter".into()),
            (limit.on_missing == OnMissing::Deny).then(|| "requests with nothing to count by are refused".into()),
            self.refunds().then(|| format!("a {refunded} response is not counted")),
            limit.cost_header.as_ref().map(|header| format!("the true cost comes from the {header} response header")),
            limit
                .max_wait
                .map(|time| format!("a request waits up to {} for its turn", duration(time.as_millis() as u64))),
            (limit.ban_ms > 0).then(|| format!("going over brings a ban of {}", duration(limit.ban_ms))),
            (limit.status != 429).then(|| format!("refuses with status {}", limit.status)),
            (limit.on_failure == OnFailure::Allow).then(|| "admits everything while the store is down".into()),
            (limit.on_failure == OnFailure::Deny).then(|| "refuses everything while the store is down".into()),
            limit.shadow.then(|| "shadow only, so it never refuses".into()),
        ];
        tiers
            .into_iter()
            .map(tier)
            .chain(limit.metering.as_ref().map(metering))
            .chain(others.into_iter().flatten())
            .collect()
    }
}

impl fmt::Display for LimitInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = self.0;
        f.write_str(&self.amount(None, true))?;
        match joined(self.per().map(noun), "and").as_str() {
            "" => f.write_str(" for everyone together")?,
            per => write!(f, " for each {per}")?,
        }
        let follows_calendar = matches!(limit.rate.default.0, Some((_, Window::Period(_))));
        match limit.algorithm {
            Algorithm::Concurrency => {}
            Algorithm::FixedWindow if follows_calendar => {
                write!(f, " (by the calendar in {})", limit.time_zone.iana_name().unwrap_or("UTC"))?;
            }
            algorithm => write!(f, " ({})", algorithm.name().replace('-', " "))?,
        }
        for (word, matcher) in [("when", &limit.when), ("unless", &limit.unless)] {
            if let Some(words) = matcher.as_ref().and_then(in_words) {
                write!(f, ", {word} {words}")?;
            }
        }
        self.clauses().iter().try_for_each(|clause| write!(f, "; {clause}"))
    }
}

impl fmt::Debug for LimitInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self}", self.name())
    }
}

/// As in "metered, with overage (up to 500, pro: unlimited) and an event at 80%".
fn metering(Metering { overage, notify_at }: &Metering) -> String {
    let amount = |amount: u64| match amount {
        0 => "none".into(),
        MAX_USED => "unlimited".into(),
        _ => format!("up to {}", grouped(amount)),
    };
    let tiers = overage.named.iter().map(|(name, own)| format!(", {}: {}", shown(name), amount(*own)));
    let percents = joined(notify_at.iter().map(|percent| format!("{percent}%")), "and");
    let has_overage = overage.default > 0 || !overage.named.is_empty();
    let parts = [
        has_overage.then(|| format!("overage ({}{})", amount(overage.default), tiers.collect::<String>())),
        (!notify_at.is_empty()).then(|| format!("an event at {percents}")),
    ];
    match joined(parts.into_iter().flatten(), "and").as_str() {
        "" => "metered".into(),
        parts => format!("metered, with {parts}"),
    }
}

/// As in "method is POST and path is /a or /b". `None` for an empty list.
pub(crate) fn in_words(matcher: &Matcher) -> Option<String> {
    let all = |conditions: &Vec<Condition>| conditions.iter().map(condition).collect::<Vec<_>>().join(" and ");
    let mut alternatives: Vec<_> = matcher.alternatives.iter().take(MAX_LISTED).map(all).collect();
    let more = matcher.alternatives.len() - alternatives.len();
    alternatives.extend((more > 0).then(|| format!("one of {more} more conditions holds")));
    (!alternatives.is_empty()).then(|| alternatives.join(", or "))
}

/// As in "1 hour" or "15 minutes".
pub(crate) fn duration(ms: u64) -> String {
    let (count, _, word) = units::in_largest_unit(ms);
    format!("{} {word}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The values of the user's own attributes may be credentials, so they are only counted.
fn condition(condition: &Condition) -> String {
    let name = condition.attribute.as_str();
    let like = |pattern: &str| format!("like {}", shown(pattern));
    let values: Vec<String> = match &condition.test {
        Test::Values(values) | Test::ValuesInAnyCase(values) => {
            let patterns = values.like.iter().map(|pattern| like(&pattern.text()));
            values.exact.iter().map(|value| shown(value)).chain(patterns).collect()
        }
        Test::Ranges(ranges) => ranges.iter().map(ToString::to_string).collect(),
        Test::Paths(patterns) => {
            let words = |path: &PathPattern| if path.is_like() { like(path.as_str()) } else { shown(path.as_str()) };
            patterns.iter().map(words).collect()
        }
    };
    match values.len() {
        1..=MAX_LISTED if super::BUILT_IN.contains(&name) => format!("{} is {}", noun(name), joined(values, "or")),
        1 if condition.has_patterns() => format!("{name} is like the listed pattern"),
        1 => format!("{name} has the listed value"),
        count => format!("{} is one of {} listed", noun(name), grouped(count as u64)),
    }
}

fn noun(attribute: &str) -> &str {
    if attribute == names::IP { "address" } else { attribute }
}

fn status(StatusPattern { from, to }: StatusPattern) -> String {
    match to - from {
        0 => from.to_string(),
        99 if from % 100 == 0 => format!("{}xx", from / 100),
        _ => format!("{from}-{to}"),
    }
}

pub(crate) fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
