//! A short way for the commonest policy: one limit on every request, by one attribute, in memory.
//!
//! All that does not depend on the client is worked out once, by the general path. A test holds the two together.

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::Shared;
use super::attributes::Attributes;
use super::plan::{Planner, meet};
use crate::accounts::Directory;
use crate::algorithm::Rule;
use crate::policy::{Window, names};
use crate::store::{Key, KeySeed, MemoryStore};
use crate::{Decision, LimitDecision, Request};

pub(super) struct Shortcut {
    per: SmolStr,
    /// The default tier, then the named ones. `None` leaves a tier to the general path.
    tiers: Vec<Option<Terms>>,
}

struct Terms {
    seed: KeySeed,
    rule: Rule,
    template: LimitDecision,
}

/// A request that can take the short way.
pub(super) struct Match<'a> {
    terms: &'a Terms,
    key: Key,
    cost: u64,
}

impl Shortcut {
    pub(super) fn of(planner: &Planner, shared: &Shared) -> Option<Self> {
        let policy = &planner.policy;
        let [limit] = &policy.limits[..] else { return None };
        let [per] = &limit.per[..] else { return None };
        let conditions = [&policy.exempt, &policy.block, &limit.when, &limit.unless];
        if conditions.iter().any(|condition| condition.is_some())
            || !(policy.prices.is_empty() && policy.attributes.is_empty() && policy.account_files.is_empty())
            || limit.needs_ticket()
            || limit.ban_ms > 0
            || [names::ROUTE, names::TIER].contains(&per.as_str())
        {
            return None;
        }
        let terms = |tier: &str| {
            let request = Request::new().with(per.as_str(), "").with(names::TIER, tier);
            let directory = Directory::of_files(&planner.file_accounts);
            let attributes = Attributes::resolve(policy, &request, &directory);
            let meeting = meet(limit, &attributes, 0).ok()?;
            let window @ Window::Millis(_) = meeting.allowance.window else { return None };
            let charge = planner.charge(0, &meeting, &attributes, &shared.keys, 0);
            let seed = shared.keys.seed(limit, planner.ids[0], window)?;
            Some(Terms { seed, rule: charge.rule, template: planner.limit_decision(0, &charge, &attributes) })
        };
        let tiers = [""].into_iter().chain(limit.rate.named.iter().map(|(tier, _)| tier.as_str()));
        // Terms are picked by the rate's tiers, so the burst must have none of its own.
        let one_burst = limit.burst.as_ref().is_none_or(|burst| burst.named.is_empty());
        one_burst.then(|| Self { per: per.clone(), tiers: tiers.map(terms).collect() })
    }

    /// `None` if the request needs the general path.
    #[inline]
    pub(super) fn terms(&self, planner: &Planner, shared: &Shared, request: &Request<'_>) -> Option<Match<'_>> {
        if request.reserve
            || !request.rates.is_empty()
            || !shared.accounts.is_empty()
            || request.check_bounds().is_err()
        {
            return None;
        }
        let tier = match self.tiers.len() {
            1 => None,
            _ => planner.policy.limits[0].rate.position(request.value(names::TIER)),
        };
        let terms @ Terms { seed, template, .. } = self.tiers[tier.map_or(0, |named| named + 1)].as_ref()?;
        let key = seed.key(&planner.policy.normal_value(&self.per, request.value(&self.per)?));
        Some(Match { terms, key, cost: request.cost.get(&template.unit).unwrap_or(template.cost) })
    }
}

impl Match<'_> {
    #[inline]
    pub(super) fn charge(self, memory: &MemoryStore, now: u64) -> Decision {
        let Self { terms: Terms { rule, template, .. }, key, cost } = self;
        let verdict = memory.charge(&key, rule, cost, now);
        let (name, unit) = (template.name.clone(), template.unit.clone());
        let limit = LimitDecision { name, unit, counter: key.digest, cost, verdict, ..*template };
        Decision { limits: SmallVec::from_buf([limit]), block: None, ticket: None, at_ms: now }
    }
}
