//! The normal form of an attribute's value.

mod address;

use std::borrow::Cow;
use std::net::Ipv6Addr;

use self::address::normal_address;
pub(crate) use self::address::{address_text, embedded_ipv4, parse_address};
use super::{Policy, Source, names, normal_path};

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
            _ => match self.attribute(name) {
                Some(rule) if rule.fold => value.split_whitespace().collect::<String>().to_lowercase().into(),
                Some(rule) if matches!(rule.source, Source::PathParameter { .. }) => value.to_lowercase().into(),
                _ => value.into(),
            },
        }
    }
}

/// Servers cut a host at its colon, whatever follows.
fn normal_host(text: &str) -> Cow<'_, str> {
    let end = match text.bytes().position(|b| b == b':') {
        Some(_) if text.starts_with('[') => text.find(']').map(|bracket| bracket + 1),
        Some(colon) if text[colon + 1..].contains(':') && text.parse::<Ipv6Addr>().is_ok() => None,
        colon => colon,
    };
    let host = text[..end.unwrap_or(text.len())].trim_end_matches('.');
    if host.bytes().any(|b| b.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}
