//! One limit of a compiled policy: whether it applies to a request, and what it charges.

use std::sync::Arc;

use super::attributes::Attributes;
use super::calendar::Calendar;
use super::prices::Prices;
use super::slots::{Slot, Slots};
use crate::Policy;
use crate::accounts::{BillingDay, Pauses};
use crate::algorithm::{Algorithm, Rule, period_at};
use crate::bounds::DAY_MS;
use crate::events::Labels;
use crate::fingerprint::Fingerprint;
use crate::policy::{Allowance, Limit, Matcher, Metering, OnMissing, Spelling, Subject, names};
use crate::rate::Window;
use crate::store::{Charge, Key, KeySeed, Meter, Terms};

pub(super) struct CompiledLimit {
    /// As the policy has it, but for its conditions, which are below.
    pub(super) limit: Limit,
    pub(super) when: Option<Matcher<Slot>>,
    pub(super) unless: Option<Matcher<Slot>>,
    pub(super) per: Vec<Slot>,
    pub(super) needs_ticket: bool,
    default_tier: Tier,
    named_tiers: Vec<(Box<str>, Tier)>,
    pub(super) prices: Prices,
    pub(super) seed: KeySeed,
    /// How many partitions the keys are spread over, or `None` if they stay in this process.
    partitions: Option<u16>,
    calendar: Calendar,
    pauses: Arc<Pauses>,
}

struct Tier {
    terms: Arc<Terms>,
    /// `None` is unlimited.
    allowance: Option<Allowance>,
    overage: u64,
    /// How a client with no rate is counted, if the limit is metered.
    unlimited: Option<(Arc<Terms>, Allowance)>,
    /// The same as a shadow, for while the limit is paused.
    paused: Option<Box<Tier>>,
}

/// What a limit offers the client of one request.
#[derive(Clone, Copy)]
pub(super) struct Offer<'a> {
    pub(super) terms: &'a Arc<Terms>,
    pub(super) allowance: Allowance,
    pub(super) overage: u64,
    /// Whether `on_missing = "deny"` refuses the request.
    pub(super) lacks_attribute: bool,
}

/// Why a limit leaves a request alone.
pub(super) enum Skip {
    When,
    Unless,
    Lacks(Slot),
    Unlimited,
    Ticketless,
}

impl Tier {
    #[inline]
    fn offer(&self) -> Option<Offer<'_>> {
        self.offer_of(self.allowance)
    }

    #[inline]
    fn offer_of(&self, allowance: Option<Allowance>) -> Option<Offer<'_>> {
        let (terms, allowance) = match allowance {
            Some(allowance) => (&self.terms, allowance),
            None => self.unlimited.as_ref().map(|(terms, allowance)| (terms, *allowance))?,
        };
        Some(Offer { terms, allowance, overage: self.overage, lacks_attribute: false })
    }
}

impl CompiledLimit {
    pub(super) fn new(
        policy: &Policy,
        position: usize,
        prices: Prices,
        slots: &mut Slots,
        pauses: Arc<Pauses>,
    ) -> Self {
        let mut limit = policy.limits[position].clone();
        let mut slot = |name: &str| slots.assign(policy, name);
        let [when, unless] = [limit.when.take(), limit.unless.take()].map(|own| Some(own?.map(|name| slot(name))));
        let shadow = Limit { shadow: true, ..limit.clone() };
        let tier_of = |limit: &Limit, name: Option<&str>, paused| {
            let terms = Terms::of(limit, position, name);
            Tier {
                allowance: limit.allowance(*limit.rate.pick(name), name).ok().flatten(),
                overage: limit.overage(name),
                unlimited: limit.unlimited_allowance().map(|allowance| (Arc::new(terms.unlimited()), allowance)),
                terms: Arc::new(terms),
                paused,
            }
        };
        let tier = |name: Option<&str>| tier_of(&limit, name, Some(Box::new(tier_of(&shadow, name, None))));
        let named_tiers: Vec<_> = limit.tiers().map(|name| (name.into(), tier(Some(name)))).collect();
        if !named_tiers.is_empty() {
            slot(names::TIER);
        }
        Self {
            per: limit.per.iter().map(|name| slot(name)).collect(),
            needs_ticket: limit.needs_ticket(),
            default_tier: tier(None),
            seed: KeySeed::of(&limit),
            partitions: policy.store.url.as_ref().map(|_| policy.store.partitions),
            calendar: Calendar::new(limit.time_zone.clone()),
            when,
            unless,
            named_tiers,
            prices,
            pauses,
            limit,
        }
    }

    /// Whether it applies to a request, and with what allowance.
    #[inline(always)]
    pub(super) fn apply(&self, attributes: &Attributes<'_>, now: u64) -> Result<Offer<'_>, Skip> {
        if !self.meets_when(attributes) {
            return Err(Skip::When);
        }
        if self.unless.as_ref().is_some_and(|unless| unless.matches(attributes, Spelling::Every)) {
            return Err(Skip::Unless);
        }
        if self.limit.algorithm == Algorithm::Concurrency && attributes.request.ticketless {
            return Err(Skip::Ticketless);
        }
        let lacks_attribute = match (self.missing(attributes), self.limit.on_missing) {
            (Some(slot), OnMissing::Skip) => return Err(Skip::Lacks(slot)),
            (missing, on_missing) => missing.is_some() && on_missing == OnMissing::Deny,
        };
        let offer = self.offer(attributes, now).filter(|offer| !(lacks_attribute && offer.terms.is_unlimited));
        offer.map(|offer| Offer { lacks_attribute, ..offer }).ok_or(Skip::Unlimited)
    }

    /// Whether a request meets its `when`, as all do if it has none.
    #[inline(always)]
    pub(super) fn meets_when(&self, attributes: &Attributes<'_>) -> bool {
        self.when.as_ref().is_none_or(|when| when.matches(attributes, Spelling::Any))
    }

    /// The first `per` attribute that a request lacks.
    #[inline]
    pub(super) fn missing(&self, attributes: &Attributes<'_>) -> Option<Slot> {
        self.per.iter().copied().find(|slot| attributes.value(slot).is_none())
    }

    /// The source and the value of each `per` attribute that a request has.
    pub(super) fn parts<'a>(&'a self, attributes: &'a Attributes<'_>) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.per.iter().filter_map(|slot| attributes.part(*slot))
    }

    /// Whose counter a request reaches, as far as it has the attributes, and as people may be shown it.
    pub(super) fn labels(&self, attributes: &Attributes<'_>) -> Labels {
        self.parts(attributes).map(|(name, value)| (name, attributes.policy.shown(name, value))).collect()
    }

    /// Whether it counts over a day or more.
    pub(super) fn is_quota(&self, offer: Offer<'_>) -> bool {
        self.limit.algorithm != Algorithm::Concurrency && offer.allowance.window.nominal_ms() >= DAY_MS
    }

    /// By the calling code's rate, or else an account's, or else the tier's. `None` is unlimited and not metered.
    #[inline(always)]
    pub(super) fn offer(&self, attributes: &Attributes<'_>, now: u64) -> Option<Offer<'_>> {
        let name = attributes.tier();
        let named = name.and_then(|name| self.named_tiers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)));
        let tier = self.in_force(named.map_or(&self.default_tier, |(_, tier)| tier), now);
        if !attributes.has_own_rates {
            return tier.offer();
        }
        // An account's rate that the limit has since outgrown, as by a change of algorithm, gives way to the tier's.
        let own = attributes.own_rate(&self.limit.name, now).and_then(|rate| self.limit.allowance(rate, name).ok());
        tier.offer_of(own.unwrap_or(tier.allowance))
    }

    /// Every tier's. Tiers with different windows have different counters, and an operator may not know a client's.
    pub(super) fn tier_offers(&self) -> impl Iterator<Item = Offer<'_>> {
        self.named_tiers.iter().filter_map(|(_, tier)| tier.offer()).chain(self.default_tier.offer())
    }

    #[inline]
    pub(super) fn default_offer(&self, now: u64) -> Option<Offer<'_>> {
        self.in_force(&self.default_tier, now).offer()
    }

    #[inline(always)]
    fn in_force<'a>(&self, tier: &'a Tier, now: u64) -> &'a Tier {
        match self.pauses.end(&self.limit.name, now) {
            Some(_) => tier.paused.as_deref().unwrap_or(tier),
            None => tier,
        }
    }

    #[inline(always)]
    pub(super) fn charge(&self, offer: Offer<'_>, attributes: &Attributes<'_>, now: u64) -> Charge {
        let mut rule = self.rule(offer.allowance, || attributes.billing_day(), now);
        if offer.lacks_attribute {
            // This is how a store is told that a request never fits.
            rule.capacity = 0;
        }
        // All requests that lack an attribute have the same empty part in its place.
        let parts = self.per.iter().map(|slot| attributes.part(*slot).unwrap_or_default());
        let key = self.key(offer.allowance.window, parts, || attributes.fingerprint_of(&self.per));
        let meter = self.limit.metering.as_ref().filter(|_| !offer.lacks_attribute);
        let meter = meter.map(|metering| self.meter(metering, offer, &rule, attributes, now));
        Charge { terms: offer.terms.clone(), rule, key, cost: self.cost(attributes), hold: None, meter, turn: None }
    }

    #[inline(never)]
    fn meter(
        &self,
        metering: &Metering,
        offer: Offer<'_>,
        rule: &Rule,
        attributes: &Attributes<'_>,
        now: u64,
    ) -> Arc<Meter> {
        let parts = || self.per.iter().map(|slot| attributes.part(*slot).unwrap_or_default());
        Arc::new(Meter {
            digest: self.key_from(self.seed.for_meters(), parts(), || attributes.fingerprint_of(&self.per)).digest,
            book: self.seed.book(),
            client: parts()
                .map(|(source, value)| (source.into(), attributes.policy.short_label(source, value)))
                .collect(),
            window_ms: offer.allowance.window.nominal_ms(),
            end: period_at(rule, now)[1],
            day: self.calendar.day(now),
            overage: offer.overage,
            unit: self.limit.unit.clone(),
            notify_at: metering.notify_at.clone(),
        })
    }

    #[inline(always)]
    pub(super) fn rule(&self, allowance: Allowance, billing_day: impl Fn() -> Option<BillingDay>, now: u64) -> Rule {
        let Allowance { amount, window, capacity } = allowance;
        let (window_ms, calendar) = match window {
            Window::Millis(ms) => (ms, None),
            Window::Period(period) => {
                let boundaries = self.calendar.boundaries(period, billing_day(), now);
                (boundaries[1] - boundaries[0], Some(boundaries))
            }
        };
        Rule { algorithm: self.limit.algorithm, amount, window_ms, capacity, calendar }
    }

    /// A key in Redis is made of the client's `parts`, and one in memory of their `fingerprint`. Only one is read.
    #[inline(always)]
    pub(super) fn key<'p>(
        &self,
        window: Window,
        parts: impl Iterator<Item = (&'p str, &'p str)>,
        fingerprint: impl FnOnce() -> Fingerprint,
    ) -> Key {
        self.key_from(self.seed.in_window(self.limit.algorithm, window), parts, fingerprint)
    }

    #[inline(always)]
    fn key_from<'p>(
        &self,
        seed: KeySeed,
        parts: impl Iterator<Item = (&'p str, &'p str)>,
        fingerprint: impl FnOnce() -> Fingerprint,
    ) -> Key {
        match self.partitions {
            None => seed.local_key(fingerprint()),
            Some(partitions) => seed.shared_key(parts, partitions),
        }
    }

    /// What the calling code said, or else the policy's price, or else one request and nothing of other units.
    #[inline(always)]
    pub(super) fn cost(&self, attributes: &Attributes<'_>) -> u64 {
        let given = attributes.request.cost.iter().find(|(unit, _)| *unit == self.limit.unit);
        let cost = given.map_or_else(|| self.prices.estimate(attributes), |(_, cost)| cost);
        if self.limit.algorithm == Algorithm::Concurrency { cost.min(1) } else { cost }
    }
}
