//! A request's attributes as the policy sees them, whichever front door it came through.
//!
//! Built-ins are normalised, then accounts are looked up, then each `first_of` is chosen.

use std::borrow::Cow;
use std::net::IpAddr;

use smallvec::SmallVec;

use crate::accounts::{Account, BillingDay, Directory};
use crate::policy::{Reading, Readings, Source, Subject, Trust, names, other_forms, parse_address, sent_path};
use crate::store::Part;
use crate::{Policy, Rate, Request};

/// The `route` of every path that no pattern matches.
const OTHER_ROUTE: &str = "(other)";
/// A path parameter that depends on whether the app resolves dot segments.
const AMBIGUOUS: &str = "(ambiguous)";

pub(super) struct Attributes<'a> {
    pub(super) request: &'a Request<'a>,
    /// What differs from the request as it was given.
    derived: SmallVec<[Derived<'a>; 4]>,
    /// The path as it was sent, and its forms besides the normal one.
    sent_path: Option<(&'a str, Vec<String>)>,
    /// What the attributes that come from the path are in its other readings, where that differs.
    other_values: Vec<(&'a str, Option<String>)>,
    /// Most specific first: an API key's before its tenant's.
    accounts: SmallVec<[&'a Account; 2]>,
}

struct Derived<'a> {
    name: &'a str,
    /// `None` hides what the request gave.
    value: Option<Cow<'a, str>>,
    origin: Origin<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin<'a> {
    Request,
    /// The account of this attribute.
    Account(&'a str),
    /// This attribute, chosen by a `first_of`.
    Chosen(&'a str),
}

impl<'a> Attributes<'a> {
    #[inline]
    pub(super) fn resolve(policy: &'a Policy, request: &'a Request<'a>, directory: &'a Directory<'a>) -> Self {
        let (derived, accounts) = (SmallVec::new(), SmallVec::new());
        let mut attributes = Self { request, derived, sent_path: None, other_values: Vec::new(), accounts };
        for (name, value) in request.attributes() {
            let normal = policy.normal_value(name, value);
            if name == names::PATH {
                attributes.sent_path = Some(match &normal {
                    Cow::Borrowed(plain) => (plain, Vec::new()),
                    Cow::Owned(normal) => (sent_path(value), other_forms(sent_path(value), normal)),
                });
            }
            if matches!(normal, Cow::Owned(_)) || normal.len() != value.len() {
                attributes.put(name, Some(normal), Origin::Request);
            }
        }
        if !policy.routes.is_empty() {
            attributes.find_route(policy);
        }
        if !policy.attributes.is_empty() || !directory.is_empty() {
            attributes.find_path_parameters(policy);
            attributes.look_up_accounts(policy, directory);
            attributes.choose_firsts(policy);
        }
        attributes
    }

    /// An attribute as a key's part.
    #[inline]
    pub(super) fn part<'s>(&'s self, name: &'s str) -> Part<'s> {
        match self.derived(name) {
            Some(Derived { value, origin: Origin::Chosen(source), .. }) => Some((source, value.as_deref()?)),
            Some(Derived { value, .. }) => Some((name, value.as_deref()?)),
            None => Some((name, self.given(name)?)),
        }
    }

    pub(super) fn account_rate(&self, limit: &str, now: u64) -> Option<Rate> {
        self.accounts.iter().find_map(|account| account.rate_at(limit, now))
    }

    pub(super) fn billing_day(&self) -> Option<BillingDay> {
        self.accounts.iter().find_map(|account| account.billing_day)
    }

    /// Every attribute that is present or was hidden, with its value and origin.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>, Origin<'_>)> {
        let unchanged = self.request.attributes().filter(|(name, _)| self.derived(name).is_none());
        let derived = self.derived.iter().map(|derived| (derived.name, derived.value.as_deref(), derived.origin));
        unchanged.map(|(name, value)| (name, Some(value), Origin::Request)).chain(derived)
    }

    fn find_route(&mut self, policy: &'a Policy) {
        let (None, Some(readings)) = (self.request.value(names::ROUTE), self.paths()) else { return };
        let route = |reading| policy.routes.iter().find(|route| route.matches(reading)).map(|route| route.as_str());
        let routes: SmallVec<[_; 2]> = readings.iter().map(route).collect();
        let first = routes.iter().copied().flatten().next();
        let others = routes.into_iter().filter(|route| *route != first);
        self.other_values.extend(others.map(|route| (names::ROUTE, Some(route.unwrap_or(OTHER_ROUTE).into()))));
        self.put(names::ROUTE, Some(first.unwrap_or(OTHER_ROUTE).into()), Origin::Request);
    }

    fn find_path_parameters(&mut self, policy: &'a Policy) {
        for rule in policy.attributes.iter().filter(|rule| self.request.value(&rule.name).is_none()) {
            let (Source::PathParameter { pattern, name }, Some(readings)) = (&rule.source, self.paths()) else {
                continue;
            };
            let forms = readings.iter().filter(|reading| matches!(reading, Reading::Normal(_)));
            let read = |form| Some(policy.normal_value(&rule.name, pattern.parameter(name, form)?).into_owned());
            let values: SmallVec<[_; 1]> = forms.map(read).collect();
            let Some(first) = values.iter().flatten().next() else { continue };
            let climbs = readings.others.iter().any(|form| form.split('/').any(|part| matches!(part, "." | "..")));
            let is_ambiguous = climbs && values.iter().flatten().any(|value| value != first);
            let value = if is_ambiguous { AMBIGUOUS.to_owned() } else { first.clone() };
            let others = values.into_iter().filter(|other| other.as_ref() != Some(&value));
            self.other_values.extend(others.map(|other| (rule.name.as_str(), other)));
            self.put(&rule.name, Some(value.into()), Origin::Request);
        }
    }

    fn look_up_accounts(&mut self, policy: &'a Policy, directory: &'a Directory<'a>) {
        let mut known = SmallVec::<[&str; 4]>::new();
        for kind in directory.kinds() {
            let Some(account) = self.value(kind).and_then(|value| directory.get(kind, value)) else { continue };
            known.push(kind);
            self.accounts.push(account);
            for (name, value) in account.attributes().filter(|(name, _)| *name != kind) {
                // The calling code's word stands, and a more specific account's. What the client sent does not.
                let from_account = matches!(self.derived(name), Some(Derived { origin: Origin::Account(_), .. }));
                if self.value(name).is_none() || !from_account && policy.attribute(name).is_some() {
                    self.put(name, Some(policy.normal_value(name, value)), Origin::Account(kind));
                }
            }
        }
        for rule in policy.attributes.iter().filter(|rule| rule.trust == Some(Trust::Accounts)) {
            let from_request = self.derived(&rule.name).is_none_or(|derived| derived.origin == Origin::Request);
            if from_request && self.value(&rule.name).is_some() && !known.contains(&rule.name.as_str()) {
                self.put(&rule.name, None, Origin::Request);
            }
        }
    }

    fn choose_firsts(&mut self, policy: &'a Policy) {
        for rule in &policy.attributes {
            let Source::FirstOf(choices) = &rule.source else { continue };
            if self.value(&rule.name).is_some() {
                continue;
            }
            let Some(chosen) = choices.iter().find(|name| self.value(name).is_some_and(|v| !v.is_empty())) else {
                continue;
            };
            let (value, source) = match self.derived(chosen) {
                Some(Derived { value, origin: Origin::Chosen(source), .. }) => (value.clone(), *source),
                Some(Derived { value, .. }) => (value.clone(), chosen.as_str()),
                None => (self.given(chosen).map(Cow::Borrowed), chosen.as_str()),
            };
            self.put(&rule.name, value, Origin::Chosen(source));
        }
    }

    /// A path has a route even under a policy with no patterns.
    #[inline]
    fn given(&self, name: &str) -> Option<&'a str> {
        let other_route = || (name == names::ROUTE && self.request.value(names::PATH).is_some()).then_some(OTHER_ROUTE);
        self.request.value(name).or_else(other_route)
    }

    #[inline]
    fn derived(&self, name: &str) -> Option<&Derived<'a>> {
        self.derived.iter().find(|derived| derived.name == name)
    }

    fn put(&mut self, name: &'a str, value: Option<Cow<'a, str>>, origin: Origin<'a>) {
        self.derived.retain(|derived| derived.name != name);
        self.derived.push(Derived { name, value, origin });
    }
}

impl Subject for Attributes<'_> {
    #[inline]
    fn value(&self, attribute: &str) -> Option<&str> {
        self.derived(attribute).map_or_else(|| self.given(attribute), |derived| derived.value.as_deref())
    }

    fn address(&self) -> Option<IpAddr> {
        parse_address(self.request.value(names::IP)?)
    }

    #[inline]
    fn paths(&self) -> Option<Readings<'_>> {
        let (sent, others) = self.sent_path.as_ref()?;
        let normal = self.derived(names::PATH).and_then(|derived| derived.value.as_deref()).unwrap_or(sent);
        Some(Readings { sent, normal, others })
    }

    fn other_values(&self, attribute: &str) -> impl Iterator<Item = Option<&str>> {
        self.other_values.iter().filter(move |(name, _)| *name == attribute).map(|(_, value)| value.as_deref())
    }
}
