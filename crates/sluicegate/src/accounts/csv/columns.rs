//! What a column's heading means to a policy.

use std::collections::HashMap;
use std::fmt;

use smol_str::SmolStr;

use crate::Policy;
use crate::policy::BUILT_IN;
use crate::shown::shown;

const EXPIRY: [&str; 7] =
    ["ratesexpire", "ratesexpires", "rateexpires", "ratesexpireat", "ratesexpireon", "ratesexpiry", "ratesuntil"];
const BILLING: [&str; 4] = ["billingday", "billingdate", "billinganchor", "billingcycleanchor"];

#[derive(Clone, PartialEq)]
pub(crate) enum Column {
    /// An attribute that the policy names.
    Attribute(SmolStr),
    /// The SHA-256 of such an attribute's values, in hex.
    Digest(SmolStr),
    /// The account's own rate under this limit.
    Rate(SmolStr),
    RatesExpire,
    BillingDay,
    /// An attribute that the policy does not name, though it may lead to another account.
    Other(SmolStr),
    Unnamed,
}

/// The headings that a policy gives a meaning, by their letters and digits.
pub(super) struct Headings(HashMap<String, Column>);

impl Headings {
    /// Where two meanings share a heading, the one added later wins.
    pub(super) fn of(policy: &Policy) -> Self {
        let mut known = HashMap::new();
        for limit in &policy.limits {
            let name = letters(&limit.name);
            let before = ["rate", "rates", "limit", "limits"].map(|word| format!("{word}{name}"));
            let after = ["rate", "limit", "ratelimit"].map(|word| format!("{name}{word}"));
            let alone = ["rate", "ratelimit"].into_iter().filter(|_| policy.limits.len() == 1).map(String::from);
            let all = before.into_iter().chain(after).chain(alone);
            known.extend(all.map(|heading| (heading, Column::Rate(limit.name.clone()))));
        }
        known.extend(EXPIRY.map(|heading| (heading.into(), Column::RatesExpire)));
        known.extend(BILLING.map(|heading| (heading.into(), Column::BillingDay)));

        let defined = policy.attributes.iter().map(|rule| rule.name.as_str());
        let mut attributes: Vec<_> = policy.attribute_uses().map(|(_, name)| name).chain(defined).collect();
        attributes.sort_unstable();
        attributes.dedup();
        for attribute in attributes.into_iter().chain(BUILT_IN) {
            let name = letters(attribute);
            for heading in [format!("{name}sha256"), format!("sha256{name}"), format!("{name}hash")] {
                known.entry(heading).or_insert(Column::Digest(attribute.into()));
            }
            known.insert(name, Column::Attribute(attribute.into()));
        }
        Self(known)
    }

    pub(super) fn column(&self, heading: &str) -> Column {
        let letters = letters(heading);
        if letters.is_empty() {
            return Column::Unnamed;
        }
        self.0.get(&letters).cloned().unwrap_or_else(|| {
            Column::Other(heading.split_whitespace().collect::<Vec<_>>().join("_").to_ascii_lowercase().into())
        })
    }
}

impl Column {
    pub(super) fn is_known(&self) -> bool {
        !matches!(self, Self::Other(_) | Self::Unnamed)
    }

    pub(crate) fn attribute(&self) -> Option<&SmolStr> {
        match self {
            Self::Attribute(name) | Self::Digest(name) | Self::Other(name) => Some(name),
            _ => None,
        }
    }
}

/// The heading as the manual spells it.
impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attribute(name) | Self::Other(name) => f.write_str(&shown(name)),
            Self::Digest(name) => write!(f, "{name}_sha256"),
            Self::Rate(limit) => write!(f, "rates.{limit}"),
            Self::RatesExpire => f.write_str("rates_expire"),
            Self::BillingDay => f.write_str("billing_day"),
            Self::Unnamed => Ok(()),
        }
    }
}

fn letters(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
