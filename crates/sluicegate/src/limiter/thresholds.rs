//! The events of `notify_at`.
//!
//! Every reading of a meter is held against the thresholds, and the log keeps the first event for each. So one that an
//! instance missed, as by dying, is told at the client's next request.

use smol_str::SmolStr;

use super::Limiter;
use crate::algorithm::Balance;
use crate::bounds::{DAY_MS, MAX_AMOUNT};
use crate::events::{Detail, Events, Labels, Subject, Time};
use crate::store::{Amendment, Meter, Outcome, short};
use crate::{Decision, LimitDecision};

/// The estimate on a request's own ticket is left out, since its settlement may take that back.
pub(super) fn after_decision(limiter: &Limiter, decision: &Decision) {
    for LimitDecision { charge, verdict, .. } in decision.limits.iter() {
        if let (Some(meter), Some(balance)) = (&charge.meter, verdict.balance) {
            let estimate = if charge.hold.is_some() && decision.allowed() { charge.cost } else { 0 };
            let used = balance.used.total().saturating_sub(estimate);
            tell(&limiter.0.shared.events, Some(limiter), &charge.terms.limit, meter, balance, used);
        }
    }
}

/// An outage's charges are written back by the store, with no limiter to say what the client's accounts add.
pub(super) fn after_amendment(events: &Events, limiter: Option<&Limiter>, amendment: &Amendment, outcome: Outcome) {
    if let (Some(meter), Outcome::Done(Some(balance))) = (&amendment.meter, outcome) {
        tell(events, limiter, &amendment.limit, meter, balance, balance.used.total());
    }
}

/// A rate of 0 has no percentages, and nor has an unlimited one. A new rate has thresholds of its own, or the warning
/// that sold an upgrade would be the period's last.
fn tell(
    events: &Events,
    limiter: Option<&Limiter>,
    limit: &SmolStr,
    meter: &Meter,
    Balance { start, end, rate, .. }: Balance,
    used: u64,
) {
    if !(1..=MAX_AMOUNT).contains(&rate) {
        return;
    }
    for &percent in meter.notify_at.iter().take_while(|percent| used >= (rate * u64::from(**percent)).div_ceil(100)) {
        let period = [meter.window_ms, end, rate, percent.into()].map(u64::to_le_bytes);
        let id = short(blake3::Hasher::new().update(&meter.digest).update(period.as_flattened()));
        // A settlement may come after the period's end.
        events.once(id, end + meter.window_ms.min(DAY_MS), || {
            let named = meter.client.iter().filter(|(source, _)| !source.is_empty());
            let client: Labels = named.map(|(source, label)| (source.as_str(), label.clone())).collect();
            let account = limiter.map(|limiter| limiter.account_of(&client)).unwrap_or_default();
            Detail::Threshold {
                limit: limit.clone(),
                subject: Subject { client, account },
                percent,
                used,
                rate,
                unit: meter.unit.clone(),
                period_start: Time(start),
                period_end: Time(end),
            }
        });
    }
}
