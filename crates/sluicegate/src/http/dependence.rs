//! What depends on an attribute, for one request.
//!
//! This decides whether a body is worth reading, and whether a value in doubt is a reason to turn the request away.
//! Only the built-in attributes are known at that point, so any other condition is taken to bring its limit on.

use std::borrow::Cow;
use std::net::IpAddr;

use smol_str::SmolStr;

use super::Incoming;
use crate::policy::{
    AttributeRule, Condition, Limit, Matcher, OnMissing, Readings, Source, Spelling, Subject, Trust, names,
    normal_path, other_forms,
};
use crate::{Limiter, Policy};

/// How much depends on an attribute, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependence {
    Nothing,
    /// It is read, but hiding it gains the client nothing.
    Noted,
    /// It picks the counter or the rate of an enforced limit.
    Counter,
    /// It picks the counter of an enforced limit that refuses a request without it.
    Required,
    /// It brings on an enforced limit, a price or the block list.
    Condition,
}

/// The attributes and conditions whose outcome one attribute can decide.
pub(super) struct Dependents {
    /// Its own name, and each `first_of` that leads to it.
    names: Vec<SmolStr>,
    /// Whether it may name an account or a tier, which bear on every limit.
    everything: bool,
    /// The conditions on any of those names.
    pub(super) conditions: Vec<Condition>,
}

impl Dependents {
    pub(super) fn of_name(policy: &Policy, name: &str) -> Self {
        let mut names = vec![SmolStr::new(name)];
        for rule in &policy.attributes {
            if matches!(&rule.source, Source::FirstOf(parts) if parts.iter().any(|part| names.contains(part))) {
                names.push(rule.name.clone());
            }
        }
        let conditions = policy.conditions().map(|(_, condition)| condition);
        let conditions = conditions.filter(|condition| names.contains(&condition.attribute)).cloned().collect();
        Self { everything: names.iter().any(|name| name == names::TIER), conditions, names }
    }

    pub(super) fn of_rule(policy: &Policy, rule: &AttributeRule) -> Self {
        let dependents = Self::of_name(policy, &rule.name);
        let is_credential = !matches!(rule.source, Source::Query(_)) && !rule.source.is_in_body();
        Self { everything: dependents.everything || is_credential || rule.trust == Some(Trust::Accounts), ..dependents }
    }

    pub(super) fn dependence(&self, policy: &Policy, limiter: &Limiter, request: &BuiltIns<'_>) -> Dependence {
        let brings_on = |matcher: &Matcher| {
            let possible = |all: &&Vec<Condition>| request.may_meet(all);
            matcher.alternatives.iter().filter(possible).flatten().any(|condition| self.has(&condition.attribute))
        };
        if policy.block.as_ref().is_some_and(brings_on) {
            return Dependence::Condition;
        }
        if request.is_let_off_by(&policy.exempt) {
            return Dependence::Nothing;
        }
        let of_limit = |limit: &Limit| {
            let dependence = if limit.when.as_ref().is_some_and(brings_on) {
                Dependence::Condition
            } else if limit.on_missing == OnMissing::Deny && limit.per.iter().any(|name| name == self.name()) {
                Dependence::Required
            } else if self.everything || limit.per.iter().any(|name| self.has(name)) {
                Dependence::Counter
            } else if [&limit.unless, &policy.exempt].into_iter().flatten().any(brings_on) {
                Dependence::Noted
            } else {
                Dependence::Nothing
            };
            let priced = policy.prices.iter().any(|price| price.of(&limit.unit).is_some() && brings_on(&price.when));
            let dependence = if priced { Dependence::Condition } else { dependence };
            if limiter.is_shadow(limit) { dependence.min(Dependence::Noted) } else { dependence }
        };
        policy
            .limits
            .iter()
            .filter(|limit| request.may_be_under(limit))
            .map(of_limit)
            .max()
            .unwrap_or(Dependence::Nothing)
    }

    pub(super) fn name(&self) -> &str {
        &self.names[0]
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }
}

/// What is known of a request before the policy's own attributes are read.
pub(super) struct BuiltIns<'a> {
    method: Cow<'a, str>,
    sent_path: &'a str,
    normal_path: Cow<'a, str>,
    other_forms: Vec<String>,
    address: Option<IpAddr>,
}

impl<'a> BuiltIns<'a> {
    pub(super) fn new(policy: &Policy, incoming: &Incoming<'a>, address: Option<IpAddr>) -> Self {
        let normal_path = normal_path(incoming.path);
        Self {
            method: policy.normal_value(names::METHOD, incoming.method),
            sent_path: incoming.path,
            other_forms: other_forms(incoming.path, &normal_path),
            normal_path,
            address,
        }
    }

    pub(super) fn may_be_under(&self, limit: &Limit) -> bool {
        limit.when.as_ref().is_none_or(|when| self.may_match(when)) && !self.is_let_off_by(&limit.unless)
    }

    pub(super) fn may_match(&self, when: &Matcher) -> bool {
        when.alternatives.iter().any(|all| self.may_meet(all))
    }

    fn may_meet(&self, conditions: &[Condition]) -> bool {
        let is_known = |condition: &&Condition| match condition.attribute.as_str() {
            names::IP => self.address.is_some(),
            name => name == names::METHOD || name == names::PATH,
        };
        conditions.iter().filter(is_known).all(|condition| condition.matches(self, Spelling::Any))
    }

    pub(super) fn is_let_off_by(&self, matcher: &Option<Matcher>) -> bool {
        matcher.as_ref().is_some_and(|matcher| matcher.matches(self, Spelling::Every))
    }
}

impl Subject for BuiltIns<'_> {
    fn value(&self, attribute: &SmolStr) -> Option<&str> {
        (attribute == names::METHOD).then_some(&self.method)
    }

    fn address(&self) -> Option<IpAddr> {
        self.address
    }

    fn paths(&self) -> Option<Readings<'_>> {
        Some(Readings { sent: self.sent_path, normal: &self.normal_path, others: &self.other_forms })
    }
}
