//! The `[limits.*]` tables.

use std::collections::HashSet;
use std::time::Duration;

use jiff::tz::TimeZone;
use smol_str::SmolStr;

use super::conditions::Purpose;
use super::metering::metering;
use super::store::FAILURE_MODES;
use super::values::Fields;
use super::{MAX_NAME_BYTES, Parsed, Parser};
use crate::algorithm::Algorithm;
use crate::bounds::{MAX_AMOUNT, MAX_ATTRIBUTES, MAX_LIMITS};
use crate::cost::Cost;
use crate::policy::document::{Node, Value};
use crate::policy::{Limit, OnMissing, StatusPattern, Tiers, names};
use crate::rate::{Rate, Window};
use crate::shown::shown;
use crate::units;

const KEYS: &[&str] = &[
    "rate",
    "concurrency",
    "algorithm",
    "burst",
    "per",
    "unit",
    "when",
    "unless",
    "on_missing",
    "time_zone",
    "shadow",
    "ban",
    "max_wait",
    "refund_on",
    "cost_header",
    "lease",
    "on_disconnect",
    "on_failure",
    "status",
    "headers",
    "metered",
    "overage",
    "notify_at",
];
const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::SlidingLog, Algorithm::SlidingWindow, Algorithm::TokenBucket, Algorithm::FixedWindow];
const MISSING_MODES: &[(&str, OnMissing)] =
    &[("skip", OnMissing::Skip), ("shared", OnMissing::Shared), ("deny", OnMissing::Deny)];
const DISCONNECT_MODES: &[(&str, bool)] = &[("release", false), ("hold", true)];
const SLOT_LEASE_MS: u64 = 30_000;
const TICKET_LEASE_MS: u64 = 600_000;
const MAX_TIERS: usize = 256;

impl Parser<'_> {
    pub(super) fn limits(&mut self, node: Node) -> Parsed<Vec<Limit>> {
        let entries = node.entries("[limits.api], with rate = \"100/min\" below it")?;
        if let Some(extra) = entries.get(MAX_LIMITS) {
            return Err(extra.problem(format!("a policy may have {MAX_LIMITS} limits at most; use tiers or accounts")));
        }
        entries.into_iter().map(|entry| self.limit(entry)).collect()
    }

    fn limit(&mut self, node: Node) -> Parsed<Limit> {
        let name = limit_name(&node)?;
        let mut fields = node.fields(KEYS)?;
        let (kind, amount) = fields.one_of(&["rate", "concurrency"])?;
        let algorithm = algorithm(&mut fields, kind)?;
        let is_concurrency = algorithm == Algorithm::Concurrency;
        let default_lease_ms = if is_concurrency { SLOT_LEASE_MS } else { TICKET_LEASE_MS };
        let lease_ms = fields.read("lease", Node::duration_ms)?.unwrap_or(default_lease_ms);
        let amount_place = amount.place();
        let limit = Limit {
            name,
            algorithm,
            rate: tiers(amount, |node| if is_concurrency { slots(node, lease_ms) } else { node.parse(Rate::parse) })?,
            burst: fields
                .read("burst", |node| tiers(node, |node| Ok(count_or_unlimited(node)?.unwrap_or(MAX_AMOUNT))))?,
            unit: fields.read("unit", |node| self.name_in_value(node))?.unwrap_or(Cost::REQUESTS.into()),
            per: fields.read("per", |node| self.per(node))?.unwrap_or(vec![names::IP.into()]),
            on_missing: fields.read("on_missing", |node| node.choice(MISSING_MODES))?.unwrap_or_default(),
            when: fields.read("when", |node| self.matcher(node, Purpose::When))?,
            unless: fields.read("unless", |node| self.matcher(node, Purpose::List))?,
            time_zone: fields.read("time_zone", |node| node.parse(time_zone))?.unwrap_or(TimeZone::UTC),
            shadow: fields.read("shadow", Node::flag)?.unwrap_or(false),
            ban_ms: fields.read("ban", Node::duration_ms)?.unwrap_or(0),
            max_wait: fields.read("max_wait", Node::duration_ms)?.map(Duration::from_millis),
            refund_on: fields.read("refund_on", |node| node.list(|item| item.parse(statuses)))?.unwrap_or_default(),
            cost_header: fields.read("cost_header", Node::header_name)?,
            lease_ms,
            holds_on_disconnect: fields.read("on_disconnect", |node| holds(node, is_concurrency))?.unwrap_or(false),
            on_failure: fields.read("on_failure", |node| node.choice(FAILURE_MODES))?.unwrap_or(self.on_failure),
            status: fields.read("status", |node| node.number(400..=599))?.unwrap_or(429),
            in_headers: fields.read("headers", Node::flag)?.unwrap_or(true),
            metering: metering(&mut fields, algorithm)?,
        };
        check_tiers(&limit).map_err(|message| amount_place.problem(message))?;
        Ok(limit)
    }

    fn per(&mut self, node: Node) -> Parsed<Vec<SmolStr>> {
        let place = node.place();
        let per = node.list(|item| self.name_in_value(item))?;
        if per.len() > MAX_ATTRIBUTES || per.iter().collect::<HashSet<_>>().len() < per.len() {
            return Err(place.problem(format!("name each attribute once, and {MAX_ATTRIBUTES} at most")));
        }
        Ok(per)
    }
}

/// Checks that each tier's rate goes with the limit's algorithm and with that tier's burst.
pub(in crate::policy) fn check_tiers(limit: &Limit) -> Result<(), String> {
    for tier in [None].into_iter().chain(limit.tiers().map(Some)) {
        let fault = match limit.allowance(*limit.rate.pick(tier), tier) {
            Err(fault) => fault,
            Ok(Some(allowance)) if allowance.capacity == 0 && allowance.amount > 0 => {
                "`burst` is the size of the whole bucket, so 0 would refuse everything; write 1 or more"
            }
            Ok(_) => continue,
        };
        return Err(tier.map_or(fault.into(), |tier| format!("for tier `{}`, {fault}", shown(tier))));
    }
    Ok(())
}

/// It stands unescaped in headers and a refusal's JSON, and in key names, where a brace could be taken for a hash tag.
fn limit_name(node: &Node) -> Parsed<SmolStr> {
    let is_plain = |b: u8| (b' '..=b'~').contains(&b) && !b"\"\\{}".contains(&b);
    if !(1..=MAX_NAME_BYTES).contains(&node.key.len()) || !node.key.bytes().all(is_plain) {
        return Err(node.problem("name a limit in 1 to 128 ASCII characters, with no quote, backslash or brace"));
    }
    if !matches!(node.value, Value::Table(_)) {
        return Err(node.problem("a limit is a table with a name: write [limits.api], then rate = \"100/min\""));
    }
    Ok(node.key.as_str().into())
}

/// Also refuses the keys that mean nothing to this algorithm.
fn algorithm(fields: &mut Fields, kind: &str) -> Parsed<Algorithm> {
    if kind == "concurrency" {
        let of_rates =
            ["algorithm", "burst", "time_zone", "ban", "refund_on", "cost_header", "metered", "overage", "notify_at"];
        return match of_rates.iter().find_map(|key| fields.take(key)) {
            Some(node) => Err(node.problem("this goes with `rate`, not `concurrency`; move it to a second limit")),
            None => Ok(Algorithm::Concurrency),
        };
    }
    let choices = ALGORITHMS.map(|algorithm| (algorithm.name(), algorithm));
    let algorithm = fields.read("algorithm", |node| node.choice(&choices))?.unwrap_or_default();
    for (key, needed) in [("burst", Algorithm::TokenBucket), ("time_zone", Algorithm::FixedWindow)] {
        if let Some(node) = (algorithm != needed).then(|| fields.take(key)).flatten() {
            return Err(node.problem(format!("this needs algorithm = \"{}\"; add that, or remove this", needed.name())));
        }
    }
    Ok(algorithm)
}

/// One value for everyone, or a table by tier.
pub(super) fn tiers<T>(node: Node, read: impl Fn(Node) -> Parsed<T>) -> Parsed<Tiers<T>> {
    match &node.value {
        Value::Table(tiers) if tiers.len() > MAX_TIERS => {
            return Err(
                node.problem(format!("a limit may have {MAX_TIERS} tiers at most; accounts can have rates too"))
            );
        }
        Value::Table(_) => {}
        Value::List(_) => {
            return Err(node.problem("write one value, or a table by tier; a second rate is a second limit"));
        }
        _ => return Ok(Tiers { default: read(node)?, named: Vec::new() }),
    }
    let no_default = node.problem("add `default`, for requests whose tier is missing or not listed here");
    let mut entries = node.entries("{ default = \"60/min\", pro = \"600/min\" }")?;
    let default = entries.iter().position(|entry| entry.key.eq_ignore_ascii_case("default")).ok_or(no_default)?;
    let default = read(entries.remove(default))?;
    if let Some(nameless) = entries.iter().find(|entry| entry.key.is_empty()) {
        return Err(nameless.problem("give this tier a name; a request with no tier gets `default`"));
    }
    let named = entries.into_iter().map(|entry| Ok((entry.key.as_str().into(), read(entry)?)));
    Ok(Tiers { default, named: named.collect::<Parsed<_>>()? })
}

/// Whether `on_disconnect` says to hold.
fn holds(node: Node, is_concurrency: bool) -> Parsed<bool> {
    let misplaced = node.problem("this goes with `concurrency`, since a `rate` has no slot to hold; remove it");
    let holds = node.choice(DISCONNECT_MODES)?;
    if is_concurrency { Ok(holds) } else { Err(misplaced) }
}

fn slots(node: Node, lease_ms: u64) -> Parsed<Rate> {
    Ok(Rate(count_or_unlimited(node)?.map(|slots| (slots, Window::Millis(lease_ms)))))
}

pub(super) fn count_or_unlimited(node: Node) -> Parsed<Option<u64>> {
    node.parse(|text| if text.eq_ignore_ascii_case("unlimited") { Ok(None) } else { units::count(text).map(Some) })
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(&name.replace(' ', "_")).map_err(|_| {
        format!("`{}` is not in this machine's time zone database; write a name such as \"Europe/Berlin\"", shown(name))
    })
}

/// `404`, `2xx` or `500-504`.
fn statuses(text: &str) -> Result<StatusPattern, &'static str> {
    let text = text.to_ascii_lowercase();
    let (from, to) = match text.strip_suffix("xx") {
        Some(class) => (format!("{class}00"), format!("{class}99")),
        None => text.split_once('-').map_or((text.clone(), text.clone()), |(from, to)| (from.into(), to.into())),
    };
    match (from.trim().parse(), to.trim().parse()) {
        (Ok(from @ 100..=599), Ok(to @ 100..=599)) if from <= to => Ok(StatusPattern { from, to }),
        _ => {
            Err("write a status such as 404, a class such as \"5xx\" or a range such as \"500-504\", or a list of them")
        }
    }
}
