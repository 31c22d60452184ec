//! Tickets: what is needed to correct a charge later, on any instance.
//!
//! A ticket's text lists its charges. The store keeps a hold for each, named by a digest of the charge and of a random
//! nonce, so a ticket that was invented, altered or used before names nothing.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::algorithm::{Algorithm, Hold, HoldName, Rule};
use crate::bounds::{LAST_STORED_MS, MAX_AMOUNT, MAX_CHARGES, MAX_USED, MAX_WINDOW_MS};
use crate::cost::Cost;
use crate::policy::{OnFailure, StatusPattern};
use crate::store::{Amendment, Change, Charge, Key, Meter, Terms, short};

/// Starts every ticket's text, and gives its format's version.
const PREFIX: &str = "t1.";
/// A ticket with a metered charge has this instead, and each charge's meter after the rest.
const METERED_PREFIX: &str = "t2.";
const MAX_TEXT_BYTES: usize = 32 << 10;

/// The right to [settle](crate::Limiter::settle) one admitted request, once, on any instance.
///
/// It converts to and from text with `Display`, `FromStr` and serde. Keep it from the end client, who could use it to
/// get a refund.
#[derive(Clone, PartialEq)]
pub struct Ticket(Arc<Contents>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Contents {
    nonce: [u8; 16],
    /// Each with the time at which it stops counting.
    items: Vec<(Item, u64)>,
}

/// One charge of a ticket.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) limit: SmolStr,
    pub(crate) unit: SmolStr,
    pub(crate) key: Key,
    pub(crate) rule: Rule,
    pub(crate) cost: u64,
    pub(crate) lease_ms: u64,
    pub(crate) refund_on: Vec<StatusPattern>,
    pub(crate) on_failure: OnFailure,
    #[serde(skip)]
    meter: Option<Arc<Meter>>,
}

/// How a request turned out. With nothing set, its estimate stands and its slots are freed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settlement {
    status: Option<u16>,
    pub(crate) cost: Cost,
}

impl Settlement {
    /// An outcome with nothing to correct.
    pub fn new() -> Self {
        Self::default()
    }

    /// The response's HTTP status. The limits whose `refund_on` lists it give back their whole charge.
    #[must_use]
    pub fn status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// How many requests it really counts as.
    #[must_use]
    pub fn cost(self, requests: u64) -> Self {
        self.cost_in(Cost::REQUESTS, requests)
    }

    /// What it really cost in `unit`. The estimate stands for a unit left out.
    #[must_use]
    pub fn cost_in(mut self, unit: &str, amount: u64) -> Self {
        self.cost.set(unit, amount);
        self
    }

    fn cost_of(&self, item: &Item) -> u64 {
        match self.status {
            _ if item.rule.algorithm == Algorithm::Concurrency => item.cost,
            Some(status) if item.refund_on.iter().any(|pattern| pattern.matches(status)) => 0,
            _ => self.cost.get(&item.unit).unwrap_or(item.cost),
        }
    }
}

impl Ticket {
    /// How long it stays open without being [renewed](crate::Limiter::renew): the shortest lease of its limits.
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.items().map(|item| item.lease_ms).min().unwrap_or(MAX_WINDOW_MS))
    }

    pub(crate) fn new(nonce: [u8; 16], items: Vec<(Item, u64)>) -> Self {
        Self(Arc::new(Contents { nonce, items }))
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = &Item> {
        self.0.items.iter().map(|(item, _)| item)
    }

    /// The part of it that holds `concurrency` slots, if any does. Settling that part leaves the rest open.
    pub(crate) fn slots(&self) -> Option<Self> {
        let slots = self.0.items.iter().filter(|(item, _)| item.rule.algorithm == Algorithm::Concurrency);
        let slots: Vec<_> = slots.cloned().collect();
        (!slots.is_empty()).then(|| Self::new(self.0.nonce, slots))
    }

    pub(crate) fn to_settle(&self, settlement: &Settlement) -> Vec<Amendment> {
        self.amendments(|item, hold| Change::Settle { hold, cost: settlement.cost_of(item) })
    }

    pub(crate) fn to_renew(&self) -> Vec<Amendment> {
        self.amendments(|item, hold| Change::Renew { hold, lease_ms: item.lease_ms })
    }

    fn amendments(&self, change: impl Fn(&Item, Hold) -> Change) -> Vec<Amendment> {
        let amendment = |(item, until): &(Item, u64)| {
            let Item { key, rule, cost, on_failure, .. } = *item;
            let change = change(item, Hold { name: item.hold_name(&self.0.nonce), until: *until, cost });
            Amendment { limit: item.limit.clone(), key, rule, on_failure, change, meter: item.meter.clone() }
        };
        self.0.items.iter().map(amendment).collect()
    }
}

impl Contents {
    fn prefix(&self) -> &'static str {
        if self.items.iter().any(|(item, _)| item.meter.is_some()) { METERED_PREFIX } else { PREFIX }
    }
}

impl Item {
    pub(crate) fn of(charge: &Charge, refund_on: Vec<StatusPattern>) -> Self {
        let Charge { key, rule, cost, .. } = *charge;
        let Terms { lease_ms, on_failure, .. } = *charge.terms;
        let (limit, unit) = (charge.terms.limit.clone(), charge.terms.unit.clone());
        Self { limit, unit, key, rule, cost, lease_ms, refund_on, on_failure, meter: charge.meter.clone() }
    }

    pub(crate) fn hold_name(&self, nonce: &[u8; 16]) -> HoldName {
        let meter = self.meter.as_deref().map(encode).unwrap_or_default();
        short(blake3::Hasher::new().update(nonce).update(&encode(self)).update(&meter))
    }

    /// A forged item finds no hold, but its numbers still pass through the stores' encodings on the way.
    fn is_in_bounds(&self, until: u64) -> bool {
        let Rule { amount, window_ms, capacity, calendar, .. } = self.rule;
        let has_amounts = match &self.meter {
            None => [amount, capacity].iter().all(|amount| (1..=MAX_AMOUNT).contains(amount)) && self.cost <= capacity,
            Some(meter) => amount.max(capacity).max(meter.overage) <= MAX_USED && self.cost <= MAX_AMOUNT,
        };
        has_amounts
            && [window_ms, self.lease_ms].iter().all(|ms| (1..=2 * MAX_WINDOW_MS).contains(ms))
            && calendar.into_iter().flatten().chain([until]).all(|time| time <= LAST_STORED_MS)
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (prefix, code) = text.split_at_checked(PREFIX.len()).filter(|_| text.len() <= MAX_TEXT_BYTES)?;
            let bytes = URL_SAFE_NO_PAD.decode(code).ok()?;
            let (mut contents, mut rest) = postcard::take_from_bytes::<Contents>(&bytes).ok()?;
            for (item, _) in contents.items.iter_mut().filter(|_| prefix == METERED_PREFIX) {
                let (meter, after) = postcard::take_from_bytes::<Option<Meter>>(rest).ok()?;
                (item.meter, rest) = (meter.map(Arc::new), after);
            }
            let sound = rest.is_empty()
                && prefix == contents.prefix()
                && (1..=MAX_CHARGES).contains(&contents.items.len())
                && contents.items.iter().all(|(item, until)| item.is_in_bounds(*until));
            sound.then(|| Self(Arc::new(contents)))
        };
        parse().ok_or_else(|| Error::input("this is not a ticket: pass the `ticket` of a decision, unchanged"))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, mut bytes) = (self.0.prefix(), encode(&*self.0));
        bytes.extend(self.items().filter(|_| prefix == METERED_PREFIX).flat_map(|item| encode(&item.meter.as_deref())));
        write!(f, "{prefix}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").finish_non_exhaustive()
    }
}

impl Serialize for Ticket {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ticket {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data with known lengths always encodes")
}
