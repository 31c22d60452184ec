//! What the policy makes of one request, in words.

use std::fmt;

use serde::Serialize;

use super::Limiter;
use super::attributes::{Attributes, Origin, Scope};
use super::client::label;
use super::limit::{CompiledLimit, Skip};
use crate::bounds::MAX_USED;
use crate::decision::Block;
use crate::policy::Spelling;
use crate::{Algorithm, Error, Policy, Rate, Request};

/// The attributes that a request has, the limits that apply to it, and why the others do not.
///
/// It prints for people and serializes for programs. Credentials are masked in both.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    attributes: Vec<Found>,
    /// Why no limit is asked at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    overruled: Option<&'static str>,
    limits: Vec<Effect>,
}

#[derive(Clone, Debug, Serialize)]
struct Found {
    name: String,
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Effect {
    name: String,
    applies: bool,
    detail: String,
}

impl Explanation {
    /// The names of the attributes that the request has, once accounts and `first_of` have added theirs.
    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().filter(|found| found.value.is_some()).map(|found| found.name.as_str())
    }
}

impl Limiter {
    /// Says what the policy makes of a request, without asking the store.
    pub fn explain(&self, request: &Request<'_>) -> Result<Explanation, Error> {
        let now = self.now_ms();
        self.with_attributes(request, Scope::All, |compiled, attributes| {
            let overruled = match compiled.block(attributes, now) {
                Some(Block::Listed) => Some("it is refused, because it is on the `block` list"),
                Some(Block::Banned { .. }) => Some("it is refused, because an operator has banned it"),
                None => compiled.exempts(attributes).then_some("it is exempt from every limit"),
            };
            let limits = compiled.limits.iter().filter(|_| overruled.is_none());
            Explanation {
                attributes: attributes.iter().map(|attribute| found(&compiled.policy, attributes, attribute)).collect(),
                overruled,
                limits: limits.map(|limit| effect(&compiled.policy, limit, attributes, now)).collect(),
            }
        })
    }
}

fn found(policy: &Policy, attributes: &Attributes<'_>, (name, value, origin): (&str, Option<&str>, Origin)) -> Found {
    let (holder, note) = match origin {
        Origin::Request => (name, None),
        Origin::Unknown => (name, Some("it is not a known account".to_owned())),
        Origin::Account(kind) => (name, Some(format!("from the account of its {}", attributes.name(kind)))),
        Origin::Chosen(source) => (attributes.name(source), Some(format!("its {}", attributes.name(source)))),
    };
    Found { name: name.into(), value: value.map(|value| policy.label(holder, value).into()), note }
}

fn effect(policy: &Policy, compiled: &CompiledLimit, attributes: &Attributes<'_>, now: u64) -> Effect {
    let (limit, offer) = (&compiled.limit, compiled.apply(attributes, now));
    let shadow = match &offer {
        _ if limit.shadow => ", as a shadow",
        Ok(offer) if offer.terms.shadow => ", as a shadow while it is paused",
        _ => "",
    };
    let detail = match &offer {
        Ok(offer) if offer.lacks_attribute => {
            let refuses = if offer.terms.shadow { "would refuse" } else { "refuses" };
            format!("{refuses} it, for lack of a `per` attribute (on_missing = \"deny\"){shadow}")
        }
        Ok(offer) if offer.terms.is_unlimited => {
            format!("its rate is unlimited, and the usage of {} is metered", label(policy, compiled, attributes))
        }
        Ok(offer) => {
            let allowance = offer.allowance;
            let terms = match limit.algorithm {
                Algorithm::Concurrency => format!("{} at once", allowance.amount),
                _ => Rate(Some((allowance.amount, allowance.window))).to_string(),
            };
            let burst = if allowance.capacity == allowance.amount {
                String::new()
            } else {
                format!(" with a burst of {}", allowance.capacity)
            };
            let (client, cost) = (label(policy, compiled, attributes), compiled.cost(attributes));
            let actual = compiled.prices.actual_in_words(attributes);
            let beyond = match offer.overage {
                _ if limit.metering.is_none() => String::new(),
                0 => ", then any credit".into(),
                MAX_USED => ", then any credit, then unlimited overage".into(),
                overage => format!(", then any credit, then up to {overage} of overage"),
            };
            format!("{terms}{burst} for {client}{beyond}{shadow}; its cost in {} is {cost}{actual}", limit.unit)
        }
        Err(Skip::When) => {
            let conditions = compiled.when.iter().flat_map(|when| when.alternatives.iter().flatten());
            let mut failed: Vec<_> = conditions
                .filter(|one| !one.matches(attributes, Spelling::Any))
                .map(|one| attributes.name(one.attribute))
                .collect();
            failed.sort_unstable();
            failed.dedup();
            format!("`when` does not match its {}", failed.join(" or "))
        }
        Err(Skip::Unless) => "`unless` matches".into(),
        Err(Skip::Lacks(slot)) => format!("it has no {}", attributes.name(*slot)),
        Err(Skip::Ticketless) => "nobody will see it end".into(),
        Err(Skip::Unlimited) => "its rate is unlimited".into(),
    };
    Effect { name: limit.name.to_string(), applies: offer.is_ok(), detail }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A value can hold a line end or a terminal's escape sequence.
        let plain = |text: &str| text.replace(char::is_control, "\u{fffd}");
        writeln!(f, "Attributes")?;
        for Found { name, value, note } in &self.attributes {
            let value = value.as_ref().map_or(" is ignored".into(), |value| format!(" = {value}"));
            let note = note.as_ref().map_or(String::new(), |note| format!(" ({note})"));
            writeln!(f, "  {}", plain(&format!("{name}{value}{note}")))?;
        }
        if let Some(overruled) = self.overruled {
            return writeln!(f, "No limit applies: {overruled}");
        }
        for (applies, title) in [(true, "Limits that apply"), (false, "Limits that do not")] {
            let mut limits = self.limits.iter().filter(|limit| limit.applies == applies).peekable();
            match limits.peek() {
                Some(_) => writeln!(f, "{title}")?,
                None if applies => writeln!(f, "No limit applies")?,
                None => {}
            }
            limits.try_for_each(|limit| writeln!(f, "  {}: {}", limit.name, plain(&limit.detail)))?;
        }
        Ok(())
    }
}
