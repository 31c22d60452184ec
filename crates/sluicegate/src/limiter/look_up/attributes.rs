//! The attributes that an operator can name a client by, and advice on a name that is likely a mistake.

use std::collections::BTreeSet;

use super::subjects;
use crate::Request;
use crate::limiter::Limiter;
use crate::policy::{names, parse_address, spelling};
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

    /// Why no client is likely to have this name.
    pub(crate) fn misnaming(&self, client: &Request<'_>) -> Option<String> {
        let given = subjects::personal(client);
        let is_address = |ip: &&str| parse_address(ip.split('/').next().unwrap_or(ip)).is_some();
        if let Some(ip) = client.get(names::IP).filter(|ip| !is_address(ip)) {
            return Some(format!("`{}` is not an IP address", shown(ip)));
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
