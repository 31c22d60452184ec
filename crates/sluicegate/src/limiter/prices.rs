//! The prices of one unit in a compiled policy, and which of them a request pays.

use std::sync::Arc;

use super::attributes::Attributes;
use super::slots::Slot;
use crate::cost::Cost;
use crate::policy::{Matcher, OpenPrices, Policy, Spelling, UnitPrice};

#[derive(Clone)]
pub(super) struct Prices {
    /// In the policy's order.
    list: Arc<[(Matcher<Slot>, Arc<UnitPrice>)]>,
    /// The cost of a request that no price matches.
    unpriced: u64,
    has_actual: bool,
}

impl Prices {
    pub(super) fn new(policy: &Policy, unit: &str, mut with_slots: impl FnMut(&Matcher) -> Matcher<Slot>) -> Self {
        let prices = policy.prices.iter().filter_map(|price| Some((&price.when, price.of(unit)?)));
        Self {
            list: prices.map(|(when, price)| (with_slots(when), price.clone())).collect(),
            unpriced: u64::from(unit == Cost::REQUESTS),
            has_actual: policy.has_actual(unit),
        }
    }

    /// A doubtful spelling pays the most of the prices that it might have.
    #[inline]
    pub(super) fn estimate(&self, attributes: &Attributes<'_>) -> u64 {
        let mut most = 0;
        let is_sure = self.each_possible(attributes, |price| most = most.max(price.estimate(attributes.request.size)));
        if is_sure { most } else { most.max(self.unpriced) }
    }

    /// Says whether the reply is to give the request's true cost, and if so adds the prices to read it by.
    #[inline]
    pub(super) fn leave_open(&self, attributes: &Attributes<'_>, open: &mut Option<Box<OpenPrices>>) -> bool {
        self.has_actual && self.add_open(attributes, open)
    }

    /// What `explain` adds to a request's cost.
    pub(super) fn actual_in_words(&self, attributes: &Attributes<'_>) -> String {
        let mut sums = Vec::new();
        self.each_possible(attributes, |price| {
            sums.extend((!price.actual.is_empty()).then(|| price.actual_in_words()))
        });
        if sums.is_empty() { String::new() } else { format!(", until the reply gives {}", sums.join(", or ")) }
    }

    /// Each price that a client's next request may have, and whether it may cost more: for its size, or because no price
    /// says what it costs in this unit.
    #[cfg(feature = "metrics")]
    pub(super) fn possible(&self, known: &super::look_up::Known<'_, '_>) -> (Vec<u64>, bool) {
        use super::look_up::HowOften;
        let (mut prices, mut is_open) = (Vec::new(), self.list.is_empty() && self.unpriced == 0);
        for (when, price) in self.list.iter().filter(|(when, _)| known.holds(when, Spelling::Any) > HowOften::Never) {
            prices.push(price.cost);
            is_open |= price.per_byte.is_some();
            if known.holds(when, Spelling::Every) == HowOften::Always {
                return (prices, is_open);
            }
        }
        prices.push(self.unpriced);
        (prices, is_open)
    }

    /// Whether any request has this cost by the policy alone.
    #[cfg(feature = "metrics")]
    pub(super) fn lists(&self, cost: u64) -> bool {
        cost == self.unpriced || self.list.iter().any(|(_, price)| price.cost == cost)
    }

    fn add_open(&self, attributes: &Attributes<'_>, open: &mut Option<Box<OpenPrices>>) -> bool {
        let mut possible = Vec::new();
        self.each_possible(attributes, |price| possible.push(price.clone()));
        if possible.iter().all(|price| price.actual.is_empty()) {
            return false;
        }
        let OpenPrices(open) = &mut **open.get_or_insert_default();
        possible.retain(|price| !open.contains(price));
        open.append(&mut possible);
        true
    }

    /// Visits the prices that some reading of the path matches, up to one that all do. Says whether there was that one.
    #[inline]
    fn each_possible(&self, attributes: &Attributes<'_>, mut visit: impl FnMut(&Arc<UnitPrice>)) -> bool {
        self.list.iter().filter(|(when, _)| when.matches(attributes, Spelling::Any)).any(|(when, price)| {
            visit(price);
            when.matches(attributes, Spelling::Every)
        })
    }
}
