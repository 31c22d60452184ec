//! The attributes that an operator can name a client by, and advice on a name that is likely a mistake.

use std::collections::BTreeSet;

use super::subjects;
use crate::Request;
use crate::accounts::{parse_digest, parse_mask};
use crate::limiter::Limiter;
use crate::policy::{Trust, names, parse_address, spelling};
use crate::shown::shown;

impl Limiter {
    /// The attributes that lead to a counter: those that limits count by, then those that have accounts.
    pub(crate) fn counting_attributes(&self) -> Vec<String> {
        let policy = self.policy();
        let counted = policy.limits().flat_map(|limit| limit.per()).flat_map(|name| policy.sources_of(name));
        once_each(counted.map(String::from).chain(self.accounts().attributes()))
    }

    /// The attributes that an operator can name a client by: those, then what accounts give, and what has bans.
    pub(crate) fn naming_attributes(&self) -> Vec<String> {
        let counting = self.counting_attributes();
        self.with_directory(|directory| {
            let supplied = directory.kinds().into_iter().flat_map(|kind| directory.supplied_by(kind));
            let others = supplied.filter(|name| *name != names::TIER).chain(directory.banned_attributes());
            once_each(counting.into_iter().chain(others.map(String::from)))
        })
    }

    /// `client=ann` is not the counter of `user=ann`, which an operator who has read `per = "client"` would not expect.
    pub(crate) fn first_of_note(&self, client: &Request<'_>) -> Option<String> {
        let policy = self.policy();
        let (name, _) = client.attributes().find(|(name, _)| policy.sources_of(name) != [*name])?;
        let sources = policy.sources_of(name).join(", ");
        Some(format!(
            "`{name}` is a `first_of`. Unless your code gives it a value, name the client by one of: {sources}."
        ))
    }

    pub(super) fn is_attribute(&self, name: &str) -> bool {
        let is_it = |own: &str| own.eq_ignore_ascii_case(name);
        is_it(names::TIER)
            || self.policy().attribute_uses().any(|(_, own)| is_it(own))
            || self.naming_attributes().iter().any(|own| is_it(own))
    }

    /// Why a ban on this one value would stop nobody, if it likely would.
    pub(crate) async fn ban_advice(&self, attribute: &str, value: &str) -> Option<String> {
        let (policy, accounts) = (self.policy(), self.accounts());
        let needs_account = policy.attribute(attribute).is_some_and(|rule| rule.trust == Some(Trust::Accounts));
        let is_supplied =
            self.with_directory(|own| own.kinds().iter().any(|kind| own.supplied_by(kind).contains(attribute)));
        let is_only_in_accounts = needs_account || (is_supplied && policy.only_describes(attribute));
        if is_only_in_accounts
            && accounts.find(attribute, value).is_none()
            && self.accounts_under(attribute, value, false, &mut true).await.is_empty()
        {
            return Some(format!("no account has exactly that `{attribute}`"));
        }
        self.misnaming(&Request::new().with(attribute, value))
    }

    /// Why no client is likely to have this name.
    pub(crate) fn misnaming(&self, client: &Request<'_>) -> Option<String> {
        let given = subjects::personal(client);
        let policy = self.policy();
        if let Some(ip) = client.get(names::IP).filter(|ip| parse_address(ip).is_none()) {
            match ip.split_once('/').filter(|(address, _)| parse_address(address).is_some()) {
                // That is how a group of IPv6 addresses is shown.
                Some((address, _)) if policy.normal_value(names::IP, address) == policy.normal_value(names::IP, ip) => {
                }
                Some(_) => {
                    return Some(format!(
                        "`{}` is a range, which only the policy's `block` list can refuse",
                        shown(ip)
                    ));
                }
                None => return Some("what was given as `ip` is not an IP address".into()),
            }
        }
        let is_cut =
            |value: &str| value.starts_with("sha256:") && parse_mask(value).is_none() && parse_digest(value).is_none();
        if let Some((name, _)) = given.iter().find(|(_, value)| is_cut(value)) {
            return Some(format!("a masked `{name}` has 12 hex digits after `sha256:`"));
        }
        let (name, _) = given.first().filter(|_| !given.iter().any(|(name, _)| self.is_attribute(name)))?;
        let known = self.naming_attributes();
        let known: Vec<_> = known.iter().map(String::as_str).collect();
        let advice =
            if known.is_empty() { "no limit tells clients apart".into() } else { spelling::advice(name, &known) };
        Some(format!("neither the policy nor any account has an attribute `{}`; {advice}", shown(name)))
    }
}

fn once_each(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut listed = BTreeSet::new();
    names.filter(|name| listed.insert(name.clone())).collect()
}
