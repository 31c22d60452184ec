//! Finding a rate that no client can reach, because another limit always refuses first.

use std::collections::BTreeMap;

use crate::algorithm::Algorithm;
use crate::bounds::MAX_CHARGES;
use crate::policy::{Allowance, Limit, info};
use crate::shown::shown;

/// What a limit allows each tier, by the tier's lower case. The default tier has the empty name.
type Allowances = BTreeMap<String, Option<Allowance>>;

/// At most one warning for each limit.
pub(super) fn rates(limits: &[Limit]) -> Vec<String> {
    let limits: Vec<(&Limit, Allowances)> = limits.iter().map(|limit| (limit, allowances(limit))).collect();
    let warning = |(limit, own): &(&Limit, Allowances)| {
        let others = limits.iter().filter(|(other, _)| other.name != limit.name && covers(other, limit));
        others.take(MAX_CHARGES).find_map(|(other, others)| {
            let tier_warning = |tier: &String| {
                let pick = |all: &Allowances| *all.get(tier).or(all.get(""))?;
                let (wanted, allowed) = (pick(own)?, pick(others)?);
                let most = most_admitted(other.algorithm, allowed, wanted.window.nominal_ms());
                // A rate of 0 is meant to override the rest.
                (0 < most && most < u128::from(wanted.amount.min(wanted.capacity)))
                    .then(|| message(limit, other, tier, wanted, most))
            };
            own.keys().chain(others.keys()).find_map(tier_warning)
        })
    };
    limits.iter().filter_map(warning).collect()
}

fn allowances(limit: &Limit) -> Allowances {
    let tiers = limit.tiers().chain([""]);
    let allowance = |tier| limit.allowance(*limit.rate.pick(Some(tier)), Some(tier)).ok().flatten();
    tiers.map(|tier| (tier.to_ascii_lowercase(), allowance(tier))).collect()
}

/// Whether all that one counter of `limit` is charged is also charged, for good, to one counter of `other`.
fn covers(other: &Limit, limit: &Limit) -> bool {
    // Credit and overage take a client past a meter's rate.
    (!other.shadow && other.metering.is_none())
        && other.unit == limit.unit
        && (other.algorithm == Algorithm::Concurrency) == (limit.algorithm == Algorithm::Concurrency)
        && (other.refund_on.is_empty() || other.refund_on == limit.refund_on)
        && limit.is_within(other)
}

/// The most that a client can keep getting through `allowance` in each span of `span_ms`.
fn most_admitted(algorithm: Algorithm, allowance: Allowance, span_ms: u64) -> u128 {
    let (amount, window_ms) = (u128::from(allowance.amount), u128::from(allowance.window.nominal_ms()));
    match algorithm {
        Algorithm::Concurrency => amount,
        Algorithm::TokenBucket => u128::from(allowance.capacity) + amount * u128::from(span_ms) / window_ms,
        _ => amount * u128::from(span_ms).div_ceil(window_ms),
    }
}

fn message(limit: &Limit, other: &Limit, tier: &str, wanted: Allowance, most: u128) -> String {
    let tier = if tier.is_empty() { String::new() } else { format!(" for tier `{}`", shown(tier)) };
    let span = match limit.algorithm {
        Algorithm::Concurrency => "at once".into(),
        _ => format!("in {}", info::duration(wanted.window.nominal_ms())),
    };
    format!(
        "the rate of limit `{}` is unreachable{tier}: it allows {} {span}, but limit `{}` admits only {most}; \
         raise one or lower the other",
        limit.name, wanted.amount, other.name
    )
}
