//! From the claims of a verified JWT to the value of an attribute.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dependence::Dependents;
use super::{HttpPolicy, json};
use crate::policy::{Condition, Limit, names};

impl HttpPolicy {
    /// A list gives the items that matter to the policy, or else its first.
    pub(super) fn claim(&self, claims: &Value, path: &str, dependents: &Dependents) -> Option<String> {
        let claim = find(claims, path)?;
        let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        if items.iter().any(Value::is_object) {
            self.warned.of_object_claim.call_once(|| {
                tracing::warn!(
                    "the JWT claim `{path}` holds an object, which is no value; add the path to one inside it"
                );
            });
        }
        // A user who can choose a claim's text must not be able to pass it off as a list.
        let text = |item| Some(json::scalar(item)?.replace(Condition::ITEM_SEPARATOR, "\u{fffd}"));
        let mut items: Vec<String> = items.iter().filter_map(text).collect();
        if items.len() < 2 {
            return items.pop();
        }
        let tested = self.tested_items(&items, dependents);
        let chosen = if dependents.has(names::TIER) {
            self.best_tier(&items).or(tested.first().copied()).map(str::to_owned)
        } else {
            (!tested.is_empty()).then(|| Vec::from_iter(tested).join(Condition::ITEM_SEPARATOR))
        };
        chosen.or(items.into_iter().next())
    }

    /// For each condition on the attribute, the first item that meets it.
    fn tested_items<'a>(&self, items: &'a [String], dependents: &Dependents) -> BTreeSet<&'a str> {
        let meeting = |condition: &Condition| {
            items.iter().find(|item| condition.accepts(&self.policy.normal_value(dependents.name(), item)))
        };
        dependents.conditions.iter().filter_map(meeting).map(String::as_str).collect()
    }

    /// Of those that have rates, the one with the highest under the first limit where they differ.
    fn best_tier<'a>(&self, items: &'a [String]) -> Option<&'a str> {
        let limits = &self.policy.limits;
        let is_listed = |tier: &&str| limits.iter().any(|limit| limit.rate.position(Some(tier)).is_some());
        let rate = |limit: &Limit, tier| {
            let rate = limit.rate.pick(Some(tier));
            rate.0
                .zip(rate.window())
                .map_or(f64::INFINITY, |((amount, _), window)| amount as f64 / window.as_secs_f64())
        };
        items.iter().map(String::as_str).filter(is_listed).max_by(|a, b| {
            let mut orders = limits.iter().map(|limit| rate(limit, *a).total_cmp(&rate(limit, *b)));
            orders.find(|order| order.is_ne()).unwrap_or_else(|| b.cmp(a))
        })
    }
}

/// Follows a dotted path. A name may have dots of its own, as a URL does, so the longest one that leads anywhere counts.
fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let step = |name: &str| value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?));
    let mut splits = path.rmatch_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
    step(path).or_else(|| splits.find_map(|(name, rest)| find(step(name)?, rest)))
}
