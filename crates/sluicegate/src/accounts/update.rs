//! A change to some of an account's fields, and what a replacement leaves out.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use smol_str::SmolStr;

use super::{Account, BillingDay, parse_time};
use crate::Rate;
use crate::request::Text;

/// What [`Accounts::update`](crate::Accounts::update) is to set and remove. All else stays as it is.
///
/// In JSON it is a merge patch of an [`Account`], where `null` removes: `{"attributes": {"tier": "pro", "trial": null}}`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(
    feature = "control",
    derive(schemars::JsonSchema),
    schemars(description = "A JSON merge patch of an account: what is left out stays, and `null` removes.")
)]
#[serde(try_from = "Json")]
#[must_use]
pub struct AccountUpdate {
    pub(crate) set: Account,
    #[cfg_attr(feature = "control", schemars(skip))]
    removals: Vec<Removal>,
}

/// With no name, it is of all the attributes or all the rates.
#[derive(Clone, Debug)]
enum Removal {
    Attribute(Option<SmolStr>),
    Rate(Option<SmolStr>),
    RatesExpire,
    BillingDay,
}

impl AccountUpdate {
    /// Sets each attribute and rate that `fields` has, and its expiry and billing day if it has them.
    pub fn new(fields: Account) -> Self {
        Self { set: fields, removals: Vec::new() }
    }

    /// Removes an attribute.
    pub fn without(self, attribute: &str) -> Self {
        self.removing(Removal::Attribute(Some(attribute.into())))
    }

    /// Removes the account's own rate under a limit.
    pub fn without_rate(self, limit: &str) -> Self {
        self.removing(Removal::Rate(Some(limit.into())))
    }

    /// Lets the account's own rates last.
    pub fn without_rates_expire(self) -> Self {
        self.removing(Removal::RatesExpire)
    }

    /// Removes the billing day.
    pub fn without_billing_day(self) -> Self {
        self.removing(Removal::BillingDay)
    }

    pub(crate) fn applied_to(&self, mut account: Account) -> Account {
        let stays =
            |own: &str, name: &Option<SmolStr>| name.as_ref().is_some_and(|name| !name.eq_ignore_ascii_case(own));
        for removal in &self.removals {
            match removal {
                Removal::Attribute(name) => account.attributes.retain(|(own, _)| stays(own, name)),
                Removal::Rate(name) => account.rates.retain(|(own, _)| stays(own, name)),
                Removal::RatesExpire => account.rates_expire = None,
                Removal::BillingDay => account.billing_day = None,
            }
        }
        account.rates_expire = self.set.rates_expire.or(account.rates_expire);
        account.billing_day = self.set.billing_day.or(account.billing_day);
        let account = self.set.attributes().fold(account, |account, (name, value)| account.with(name, value));
        self.set.rates().fold(account, |account, (limit, rate)| account.rate(limit, rate))
    }

    fn removing(mut self, removal: Removal) -> Self {
        self.removals.push(removal);
        self
    }
}

impl Account {
    /// The fields that this has and `next` lacks, if there are any.
    pub(crate) fn dropped_by(&self, next: &Self) -> Option<Self> {
        let mut dropped = self.clone();
        dropped.attributes.retain(|(name, _)| next.attributes().all(|(own, _)| own != name));
        dropped.rates.retain(|(limit, _)| next.rates().all(|(own, _)| !own.eq_ignore_ascii_case(limit)));
        dropped.rates_expire.take_if(|_| next.rates_expire.is_some());
        dropped.billing_day.take_if(|_| next.billing_day.is_some());
        (dropped != Self::default()).then_some(dropped)
    }
}

/// The outer `None` is a field that was left out, and the inner one is `null`.
type Patch<T> = Option<Option<T>>;

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(inline))]
#[serde(default, deny_unknown_fields, expecting = "an account's fields, such as {\"attributes\": {\"tier\": \"pro\"}}")]
struct Json {
    #[serde(deserialize_with = "given")]
    attributes: Patch<BTreeMap<SmolStr, Text>>,
    #[serde(deserialize_with = "given")]
    rates: Patch<BTreeMap<SmolStr, Option<Rate>>>,
    #[serde(deserialize_with = "given")]
    rates_expire: Patch<String>,
    #[serde(deserialize_with = "given")]
    billing_day: Patch<BillingDay>,
}

fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Patch<T>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl TryFrom<Json> for AccountUpdate {
    type Error = String;

    fn try_from(Json { attributes, rates, rates_expire, billing_day }: Json) -> Result<Self, String> {
        let nulls = [
            matches!(attributes, Some(None)).then_some(Removal::Attribute(None)),
            matches!(rates, Some(None)).then_some(Removal::Rate(None)),
            matches!(rates_expire, Some(None)).then_some(Removal::RatesExpire),
            matches!(billing_day, Some(None)).then_some(Removal::BillingDay),
        ];
        let (mut set, mut removals) = (Account::new(), Vec::from_iter(nulls.into_iter().flatten()));
        set.rates_expire = rates_expire.flatten().as_deref().map(parse_time).transpose()?;
        set.billing_day = billing_day.flatten();
        for (name, Text(value)) in attributes.into_iter().flatten().flatten() {
            match value {
                Some(value) => set = set.with(&name, &value),
                None => removals.push(Removal::Attribute(Some(name))),
            }
        }
        for (limit, rate) in rates.into_iter().flatten().flatten() {
            match rate {
                Some(rate) => set = set.rate(&limit, rate),
                None => removals.push(Removal::Rate(Some(limit))),
            }
        }
        Ok(Self { set, removals })
    }
}
