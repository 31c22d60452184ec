//! A request's attributes as the policy sees them, whichever front door it came through.
//!
//! Built-ins are normalised, then accounts are looked up, then each `first_of` is chosen.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use ipnet::Ipv6Net;
use smallvec::SmallVec;

use crate::accounts::{Account, BillingDay, Directory};
use crate::policy::{Source, Subject, Trust, names, normal_path, sent_path};
use crate::store::Part;
use crate::{Policy, Rate, Request};

/// The `route` of every path that no pattern matches.
const OTHER_ROUTE: &str = "(other)";

pub(super) struct Attributes<'a> {
    pub(super) request: &'a Request<'a>,
    /// What differs from the request as it was given.
    derived: SmallVec<[Derived<'a>; 4]>,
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
        let mut attributes = Self { request, derived: SmallVec::new(), accounts: SmallVec::new() };
        for (name, value) in request.attributes() {
            let normal = policy.normal_value(name, value);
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
        if let (None, Some((sent, normal))) = (self.request.value(names::ROUTE), self.paths()) {
            let by_normal_form = policy.routes.iter().find(|route| route.matches_normal(normal));
            let route = by_normal_form.or_else(|| policy.routes.iter().find(|route| route.matches_sent(sent)));
            self.put(names::ROUTE, Some(route.map_or(OTHER_ROUTE, |route| route.as_str()).into()), Origin::Request);
        }
    }

    fn find_path_parameters(&mut self, policy: &'a Policy) {
        for rule in &policy.attributes {
            if let Source::PathParameter { pattern, name } = &rule.source
                && self.request.value(&rule.name).is_none()
                && let Some(value) = self.value(names::PATH).and_then(|path| pattern.parameter(name, path))
            {
                let value = policy.normal_value(&rule.name, value).into_owned();
                self.put(&rule.name, Some(value.into()), Origin::Request);
            }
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

    fn paths(&self) -> Option<(&str, &str)> {
        Some((sent_path(self.request.value(names::PATH)?), self.value(names::PATH)?))
    }
}

impl Policy {
    /// The one spelling of a value that keys, accounts and conditions use.
    #[inline]
    pub(crate) fn normal_value<'v>(&self, name: &str, value: &'v str) -> Cow<'v, str> {
        match name {
            // An IPv4 address with no port has only one spelling.
            names::IP if value.bytes().all(|b| b.is_ascii_digit() || b == b'.') => value.into(),
            names::IP => normal_address(value, self.ipv6_prefix),
            names::PATH => normal_path(value),
            names::METHOD if value.bytes().any(|b| b.is_ascii_lowercase()) => value.to_ascii_uppercase().into(),
            names::HOST => normal_host(value),
            _ if self.attribute(name).is_some_and(|rule| rule.fold) => {
                value.split_whitespace().collect::<String>().to_lowercase().into()
            }
            _ => value.into(),
        }
    }

    #[inline]
    pub(crate) fn attribute(&self, name: &str) -> Option<&crate::policy::AttributeRule> {
        self.attributes.iter().find(|rule| rule.name == name)
    }
}

/// Takes an address with or without a port, brackets or a zone, and unmaps an IPv4-mapped one.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.split(']').next()).unwrap_or(text);
    let address = bare.split('%').next()?.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

/// Text that is no address, such as a host name in a log, names a client as it stands.
fn normal_address(text: &str, ipv6_prefix: u8) -> Cow<'_, str> {
    match parse_address(text) {
        Some(IpAddr::V4(address)) => address.to_string().into(),
        Some(IpAddr::V6(address)) => Ipv6Net::new_assert(address, ipv6_prefix.min(128)).trunc().to_string().into(),
        None => text.into(),
    }
}

pub(crate) fn normal_host(text: &str) -> Cow<'_, str> {
    let is_port = |(host, port): &(&str, &str)| {
        port.bytes().all(|b| b.is_ascii_digit()) && (host.ends_with(']') || !host.contains(':'))
    };
    let host = text.rsplit_once(':').filter(is_port).map_or(text, |(host, _)| host).trim_end_matches('.');
    if host.bytes().any(|b| b.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}
