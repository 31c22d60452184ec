//! The normal form of an attribute's value.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use ipnet::Ipv6Net;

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

/// Takes an address with or without a port, brackets or a zone, and unmaps an IPv4-mapped one.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.split(']').next()).unwrap_or(text);
    let address = bare.split('%').next()?.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

/// The same as `to_string`, which takes as long for an IPv4 address as a whole decision does.
pub(crate) fn address_text(address: IpAddr) -> String {
    let IpAddr::V4(address) = address else { return address.to_string() };
    let mut text = String::with_capacity(16);
    for octet in address.octets() {
        text.push_str(itoa::Buffer::new().format(octet));
        text.push('.');
    }
    text.pop();
    text
}

/// Text that is no address, such as a host name in a log, names a client as it stands.
fn normal_address(text: &str, ipv6_prefix: u8) -> Cow<'_, str> {
    match parse_address(text) {
        Some(address @ IpAddr::V4(_)) => address_text(address).into(),
        Some(IpAddr::V6(address)) => Ipv6Net::new_assert(address, ipv6_prefix.min(128)).trunc().to_string().into(),
        None => text.into(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_written_as_the_standard_library_writes_it() {
        let addresses = (0..=255).map(|octet| IpAddr::from([octet, 0, 255 - octet, octet]));
        for address in addresses.chain([Ipv6Addr::LOCALHOST.into()]) {
            assert_eq!(address_text(address), address.to_string());
        }
    }
}
