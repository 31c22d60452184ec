//! What the policy would make of one client's next request, as far as that can be told before it comes.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::conditions::{HowOften, Known};
use super::days::{Days, Periods};
use super::reply::{OperatorBan, Unchecked};
use super::subjects::Subject;
use crate::accounts::{Directory, Identity};
use crate::events::{Labels, Time};
use crate::limiter::Limiter;
use crate::limiter::activity::Sighting;
use crate::limiter::attributes::{Origin, Scope};
use crate::limiter::compiled::CompiledPolicy;
use crate::limiter::fleet::Fleet;
use crate::limiter::limit::CompiledLimit;
use crate::policy::{Spelling, info};
use crate::store::Charge;
use crate::{Account, Algorithm, Error, LimitDecision, LimitInfo, ListedAccount};

#[derive(Default)]
pub(super) struct Examined {
    /// Whether it is only a counter that one of the client's requests has met.
    pub(super) is_lead: bool,
    pub(super) is_blocked: bool,
    pub(super) is_exempt: bool,
    /// Whether a value counts for nothing, because the policy trusts only those that have accounts.
    pub(super) untrusted: Option<SmolStr>,
    pub(super) assumed_tier: Option<SmolStr>,
    pub(super) bans: Vec<OperatorBan>,
    pub(super) accounts: Vec<ListedAccount>,
    pub(super) probes: Vec<Probe>,
    pub(super) unchecked: Vec<Unchecked>,
}

/// One counter, with the charges that the next request may make to it.
pub(super) struct Probe {
    pub(super) client: Labels,
    pub(super) is_shared: bool,
    pub(super) is_quota: bool,
    pub(super) applies: HowOften,
    /// The conditions that the request itself will settle, in words.
    pub(super) when: Option<String>,
    /// At each cost, the most telling first. Then the same under each other tier, if the client's is not known.
    pub(super) cases: Vec<LimitDecision>,
    pub(super) costs: usize,
    /// Whether one of those other tiers has no limit.
    pub(super) has_unlimited_tier: bool,
    /// Whether the calling code may give it another rate altogether.
    pub(super) is_rate_open: bool,
    /// Whether a request may cost more than any of them, as the calling code or its size decides.
    pub(super) has_open_cost: bool,
    pub(super) periods: Option<Periods>,
    pub(super) days: Option<Days>,
}

struct Examiner<'a, 'b> {
    limiter: &'a Limiter,
    compiled: &'a CompiledPolicy,
    known: Known<'a, 'b>,
    sightings: Vec<&'a Sighting>,
    /// The limits whose rate the calling code may give, where nobody knows what it gives this client.
    open_rates: Vec<&'a SmolStr>,
    exempt: HowOften,
    now: u64,
}

impl Limiter {
    pub(super) fn examine(&self, subject: &Subject, fleet: &Fleet) -> Result<Examined, Error> {
        let client = &subject.client;
        self.with_named(&client.named, Scope::All, |compiled, directory, attributes| {
            let sightings = client.sightings(fleet);
            let is_tier_settled = attributes.has_account() || !sightings.is_empty() || attributes.tier().is_some();
            let known = Known { named: &client.named, attributes, is_tier_settled };
            let exempt =
                compiled.exempt.as_ref().map_or(HowOften::Never, |exempt| known.holds(exempt, Spelling::Every));
            let is_open = |limit: &&SmolStr| {
                let is_given = client.named.request.rate_under(limit).is_some();
                !is_given && client.seen_under(limit, fleet).is_none()
            };
            let open_rates = fleet.rates_from_code().collect::<BTreeSet<_>>().into_iter().filter(is_open).collect();
            let examiner =
                Examiner { limiter: self, compiled, known, sightings, open_rates, exempt, now: self.now_ms() };

            let mut examined = Examined { is_lead: subject.lead.is_some(), ..Examined::default() };
            if subject.lead.is_none() {
                examiner.before_the_limits(directory, &mut examined);
                examined.assumed_tier = subject.assumed_tier.clone();
            }
            let is_wanted = |own: &&CompiledLimit| subject.lead.as_ref().is_none_or(|lead| *lead == own.limit.name);
            compiled.limits.iter().filter(is_wanted).for_each(|limit| examiner.under(limit, &mut examined));
            examined
        })
    }
}

impl Examiner<'_, '_> {
    /// Its accounts, the block list and operators' bans.
    fn before_the_limits(&self, directory: &Directory<'_>, examined: &mut Examined) {
        let (policy, Known { attributes, .. }) = (&*self.compiled.policy, &self.known);
        let value_of = |name: &str| attributes.iter().find(|(own, ..)| *own == name).map(|(_, value, _)| value);
        let identity = |name: &str| Identity::new(policy, name, value_of(name)??).ok();
        let masked = |listed: ListedAccount| {
            let mask = |account: Account, (name, value)| account.with(name, &policy.label(name, value));
            ListedAccount { account: listed.account.attributes().fold(listed.account.clone(), mask), ..listed }
        };
        examined.accounts =
            directory.kinds().iter().filter_map(|kind| directory.find(&identity(kind)?)).map(masked).collect();
        examined.is_exempt = self.exempt == HowOften::Always;
        examined.untrusted =
            attributes.iter().find(|(.., origin)| *origin == Origin::Unknown).map(|(name, ..)| name.into());

        if let Some(block) = &self.compiled.block {
            match self.known.holds(block, Spelling::Any) {
                HowOften::Always => examined.is_blocked = true,
                HowOften::Sometimes => examined.unchecked.push(Unchecked::lacking(
                    "the block list goes",
                    self.known.lacks(block).into_iter().map(|name| vec![name]),
                )),
                HowOften::Never => {}
            }
        }
        for name in directory.banned_attributes().filter(|name| directory.bans_any(name, self.now)) {
            if value_of(name).is_none() {
                examined.unchecked.push(Unchecked::lacking("some bans go", [vec![name]]));
            }
            let ban = identity(name).and_then(|own| Some((directory.ban_of(&own).filter(|end| *end > self.now)?, own)));
            let label = |own: Identity| directory.find(&own).map_or(own.label, |listed| listed.label.into());
            let ban = ban
                .map(|(end, own)| OperatorBan { client: [(name, label(own))].into_iter().collect(), until: Time(end) });
            examined.bans.extend(ban);
        }
    }

    fn under(&self, limit: &CompiledLimit, examined: &mut Examined) {
        let (policy, Known { named, attributes, is_tier_settled }, now) =
            (&*self.compiled.policy, &self.known, self.now);
        let (applies, when) = self.applies(limit);
        let applies = if examined.is_lead { applies.min(HowOften::Sometimes) } else { applies };
        let matters = applies > HowOften::Never && !self.limiter.is_shadow(&limit.limit);
        let client = limit.labels(attributes);
        let mut unchecked = |why: Unchecked| {
            let why = Unchecked { limit: Some(limit.limit.name.clone()), client: client.clone(), ..why };
            examined.unchecked.extend(matters.then_some(why));
        };
        if limit.missing(attributes).is_some() {
            let lacking = limit.per.iter().filter(|slot| attributes.part(**slot).is_none());
            return unchecked(Unchecked::lacking(
                "it goes",
                lacking.map(|slot| policy.sources_of(attributes.name(*slot))),
            ));
        }
        let is_rate_open = self.open_rates.contains(&&limit.limit.name);
        if is_rate_open {
            unchecked(Unchecked::other("your code gives it rates, and no instance lists this client's now".into()));
        }
        let is_tier_open = !is_tier_settled && limit.limit.tiers().next().is_some();
        let Some(offer) = limit.offer(attributes, now) else {
            if is_tier_open {
                unchecked(Unchecked::tier());
            }
            return;
        };
        let Some(charge) = named.charge(limit, offer, attributes, now) else {
            let why = "only a digest of the credential is on record, and no instance lists it now; look up the credential itself";
            return unchecked(Unchecked::other(why.into()));
        };

        let (costs, has_open_cost) = self.costs(limit);
        let at = |charge: &Charge, cost| LimitDecision::pending(Charge { cost, ..charge.clone() });
        let other_tiers = limit.tier_offers().filter(|_| is_tier_open);
        let other_tiers = other_tiers.filter_map(|offer| named.charge(limit, offer, attributes, now));
        let charges: Vec<_> = [charge].into_iter().chain(other_tiers).collect();
        let cases = charges.iter().flat_map(|charge| costs.iter().map(move |cost| at(charge, *cost)));
        examined.probes.push(Probe {
            is_shared: limit.per.is_empty(),
            is_quota: limit.is_quota(offer),
            cases: cases.collect(),
            costs: costs.len(),
            has_unlimited_tier: is_tier_open && limit.limit.rates().any(|rate| rate.amount().is_none()),
            is_rate_open,
            periods: charges[0].meter.as_ref().map(|_| Periods::of(limit, offer, attributes, now)),
            days: None,
            client,
            applies,
            when,
            has_open_cost,
        });
    }

    /// To how many of the client's requests, and if to only some, to which.
    fn applies(&self, limit: &CompiledLimit) -> (HowOften, Option<String>) {
        let written = self.compiled.policy.limits.iter().find(|own| own.name == limit.limit.name);
        let in_words = |word: &str, matcher: Option<&_>| Some(format!("{word} {}", info::in_words(matcher?)?));
        let when = limit.when.as_ref().map_or(HowOften::Always, |when| self.known.holds(when, Spelling::Any));
        let unless = limit.unless.as_ref().map_or(HowOften::Never, |unless| self.known.holds(unless, Spelling::Every));
        let conditions = [
            (when, in_words("when", written.and_then(|own| own.when.as_ref()))),
            (!unless, in_words("unless", written.and_then(|own| own.unless.as_ref()))),
            (!self.exempt, in_words("unless", self.compiled.policy.exempt.as_ref())),
        ];
        let applies = conditions.iter().map(|(holds, _)| *holds).min().unwrap_or(HowOften::Always);
        let open =
            conditions.into_iter().filter(|(holds, _)| *holds == HowOften::Sometimes && applies > HowOften::Never);
        (applies, open.filter_map(|(_, words)| words).reduce(|all, words| format!("{all}, {words}")))
    }

    /// What the next request may cost: what the last one did, then the policy's prices, and last nothing if it may be free.
    /// Says too whether it may cost more than those.
    fn costs(&self, limit: &CompiledLimit) -> (Vec<u64>, bool) {
        let attributes = self.known.attributes;
        if attributes.request.cost.iter().any(|(unit, _)| *unit == limit.limit.unit) {
            return (vec![limit.cost(attributes)], false);
        }
        let (mut prices, mut is_open) = limit.prices.possible(&self.known);
        prices.sort_by_key(|price| (*price == 0, *price));
        // A request costs the same under every limit of one unit, but for those that count slots.
        let costs_alike =
            |other: LimitInfo<'_>| other.unit() == limit.limit.unit && other.algorithm() != Algorithm::Concurrency;
        let limit_of = |own: &Sighting| self.compiled.policy.limit(own.client.limit.as_deref()?);
        let latest = self.sightings.iter().find(|own| limit_of(own).is_some_and(costs_alike));
        let latest = latest.map(|own| own.cost).filter(|cost| *cost > 0);
        is_open |= latest.is_some_and(|cost| !limit.prices.lists(cost));
        let latest = latest.filter(|cost| is_open || prices.contains(cost));
        let at_least_one = (is_open && latest.is_none() && prices.iter().all(|price| *price == 0)).then_some(1);

        let most = if limit.limit.algorithm == Algorithm::Concurrency { 1 } else { u64::MAX };
        let mut costs = Vec::new();
        for cost in latest.into_iter().chain(at_least_one).chain(prices).map(|cost| cost.min(most)) {
            costs.extend(Some(cost).filter(|cost| !costs.contains(cost)));
        }
        (costs, is_open && most > 1)
    }
}
