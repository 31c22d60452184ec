//! The ways in which proxies write an address, and in which translators put an IPv4 address inside an IPv6 one.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::Ipv6Net;

/// Takes an address with or without quotes, brackets, a zone or a port, and unmaps an IPv4-mapped one.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim().trim_matches('"');
    let unbracketed = text.strip_prefix('[').and_then(|rest| rest.split(']').next()).unwrap_or(text);
    let bare = unbracketed.split('%').next()?;
    let address: IpAddr = bare.parse().ok().or_else(|| without_port(bare)?.parse().ok())?;
    Some(address.to_canonical())
}

/// A proxy may hide the port behind a name that starts with `_` (RFC 7239, 6).
fn without_port(text: &str) -> Option<&str> {
    let (address, port) = text.rsplit_once(':')?;
    (port.parse::<u16>().is_ok() || port.starts_with('_')).then_some(address)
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

/// The IPv4 client that an IPv6 address stands for. Grouped by prefix, all the clients of a translator would be one,
/// and one client of 6to4 would be hundreds.
pub(crate) fn embedded_ipv4(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(address) = address else { return None };
    let bits = address.to_bits();
    let embedded = match address.segments() {
        // NAT64's well-known prefix (RFC 6052), and a /96 in its prefix for local use (RFC 8215).
        [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 1, _, 0, 0, ..] => bits,
        // The translated form (RFC 2765), and the compatible form (RFC 4291), of which `::1` is not one.
        [0, 0, 0, 0, 0xffff, 0, ..] | [0, 0, 0, 0, 0, 0, 1..=0xffff, _] => bits,
        // 6to4 (RFC 3056).
        [0x2002, ..] => bits >> 80,
        // Teredo (RFC 4380) inverts the client's address.
        [0x2001, 0, ..] => !bits,
        _ => return None,
    };
    Some(Ipv4Addr::from_bits(embedded as u32).into())
}

/// Text that is no address, such as a host name in a log, names a client as it stands.
pub(super) fn normal_address(text: &str, ipv6_prefix: u8) -> Cow<'_, str> {
    let network = |address: Ipv6Addr| Ipv6Net::new_assert(address, ipv6_prefix.min(128)).trunc();
    match parse_address(text).map(|address| embedded_ipv4(address).unwrap_or(address)) {
        Some(address @ IpAddr::V4(_)) => address_text(address).into(),
        Some(IpAddr::V6(address)) => network(address).to_string().into(),
        None => text.into(),
    }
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
