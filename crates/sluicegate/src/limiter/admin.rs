//! An operator's questions and remedies: where a client stands, and how to free or ban it.

use std::time::Duration;

use super::Limiter;
use super::attributes::Attributes;
use super::plan::{Meeting, Plan, allowance};
use crate::accounts::{Directory, Identity, Record};
use crate::bounds::{MAX_CHARGES, MAX_WINDOW_MS};
use crate::policy::{Allowance, Limit, Subject, names};
use crate::store::{Charge, Op, Part};
use crate::{Decision, Error, Request};

impl Limiter {
    /// Where a client stands under every limit whose `per` attributes it has, whatever their `when`. It charges nothing.
    pub async fn usage(&self, client: &Request<'_>) -> Result<Decision, Error> {
        let shared = &*self.0.shared;
        let now = shared.clock.now_ms();
        let mut plan = Plan::new(Op::Peek);
        self.with_attributes(client, |planner, attributes, directory| {
            plan.decision.at_ms = now;
            plan.decision.block = planner.block(attributes, directory, now);
            for (position, limit) in planner.policy.limits.iter().enumerate() {
                let Some((parts, allowance)) = parts(limit, attributes).zip(allowance(limit, attributes, now)) else {
                    continue;
                };
                let meeting = Meeting { parts, allowance, denied: false };
                let charge = planner.charge(position, &meeting, attributes, &shared.keys, now);
                plan.decision.limits.push(planner.limit_decision(position, &charge, attributes));
                plan.charges.push(charge);
            }
        })?;
        let mut verdicts = Vec::new();
        for charges in plan.charges.chunks(MAX_CHARGES) {
            verdicts.extend(shared.store.apply(Op::Peek, charges, now).await);
        }
        plan.record(&verdicts);
        Ok(plan.decision)
    }

    /// Forgets a client's usage, and the bans it earned, under every limit whose `per` attributes it has.
    ///
    /// Returns those limits' names. A limit that everyone shares is left alone.
    pub async fn reset(&self, client: &Request<'_>) -> Result<Vec<String>, Error> {
        self.amend_counters(Op::Reset, client, |limit| !limit.per.is_empty()).await
    }

    /// The same as [`reset`](Self::reset), under one limit, which may be one that everyone shares.
    pub async fn reset_limit(&self, client: &Request<'_>, limit: &str) -> Result<(), Error> {
        let policy = self.policy();
        let named = &policy.limits[policy.position_of(limit).map_err(Error::input)?];
        if self.amend_counters(Op::Reset, client, |limit| limit.name == named.name).await?.is_empty() {
            let per = named.per.join(" and ");
            return Err(Error::input(format!("`{}` counts by {per}; give the client's value of each", named.name)));
        }
        Ok(())
    }

    /// Refuses every request that has this value of an attribute, for up to 366 days, on every instance.
    pub async fn ban(&self, attribute: &str, value: &str, duration: Duration) -> Result<(), Error> {
        let identity = Identity::new(&self.policy(), attribute, value)?;
        let Ok(ms @ 1..=MAX_WINDOW_MS) = u64::try_from(duration.as_millis()) else {
            return Err(Error::input("a ban lasts from 1 ms to 366 days; for longer, use the policy's `block` list"));
        };
        let (accounts, now) = (self.stored_accounts(), self.0.shared.clock.now_ms());
        accounts.write(identity, Record::Ban(Some(now + ms))).await?;
        accounts.prune_bans(now).await;
        Ok(())
    }

    /// Ends the bans on a client, by an operator or by a limit. Its usage stays, so a limit may ban it again.
    pub async fn unban(&self, client: &Request<'_>) -> Result<(), Error> {
        self.amend_counters(Op::Unban, client, |limit| limit.ban_ms > 0).await?;
        let policy = self.policy();
        for identity in client.attributes().filter_map(|(name, value)| Identity::new(&policy, name, value).ok()) {
            self.stored_accounts().write(identity, Record::Ban(None)).await?;
        }
        Ok(())
    }

    /// Applies `op` to the client's counters under the chosen limits, and names the limits that it has any under.
    async fn amend_counters(
        &self,
        op: Op,
        client: &Request<'_>,
        chosen: impl Fn(&Limit) -> bool,
    ) -> Result<Vec<String>, Error> {
        let shared = &*self.0.shared;
        let now = shared.clock.now_ms();
        let (mut names, mut charges) = (Vec::new(), Vec::<Charge>::new());
        self.with_attributes(client, |planner, attributes, _| {
            for (position, limit) in planner.policy.limits.iter().enumerate().filter(|(_, limit)| chosen(limit)) {
                let Some(parts) = parts(limit, attributes) else { continue };
                names.push(limit.name.to_string());
                let first = charges.len();
                for allowance in every_allowance(limit, attributes, now) {
                    let meeting = Meeting { parts: parts.clone(), allowance, denied: false };
                    let charge = planner.charge(position, &meeting, attributes, &shared.keys, now);
                    if charges[first..].iter().all(|other| other.key != charge.key) {
                        charges.push(charge);
                    }
                }
            }
        })?;
        for charges in charges.chunks(MAX_CHARGES) {
            self.amend(op, charges).await?;
        }
        Ok(names)
    }

    pub(super) fn with_attributes<T>(
        &self,
        request: &Request<'_>,
        look: impl FnOnce(&super::Planner, &Attributes<'_>, &Directory<'_>) -> T,
    ) -> Result<T, Error> {
        let planner = self.0.planner.load();
        planner.check_input(request)?;
        let directory = Directory::new(&planner.file_accounts, &self.0.shared.accounts);
        Ok(look(&planner, &Attributes::resolve(&planner.policy, request, &directory), &directory))
    }
}

fn parts<'a>(limit: &'a Limit, attributes: &'a Attributes<'_>) -> Option<smallvec::SmallVec<[Part<'a>; 3]>> {
    limit.per.iter().map(|name| attributes.part(name).map(Some)).collect()
}

/// Tiers with different windows have different counters, and an operator may not know the client's tier.
fn every_allowance<'a>(limit: &'a Limit, attributes: &'a Attributes<'_>, now: u64) -> impl Iterator<Item = Allowance> {
    let tier = attributes.value(names::TIER);
    let rates = limit.rate.named.iter().map(|(_, rate)| *rate).chain([limit.rate.default]);
    allowance(limit, attributes, now).into_iter().chain(rates.filter_map(move |rate| limit.allowance(rate, tier).ok()?))
}
