//! The host that a request names, which the limiter and the app must read alike (RFC 9112, section 3.2).

use std::net::Ipv6Addr;

use http::Version;
use http::header::HOST;
use http::request::Parts;
use sluicegate::control::binary::Problem;

/// Turns away a request whose host is missing, repeated or invalid. Only HTTP/1.0 may leave it out.
pub(super) fn check(head: &Parts) -> Result<(), Problem> {
    let mut lines = head.headers.get_all(HOST).iter();
    let (header, target) = (lines.next(), of_target(head));
    let is_missing = match head.version {
        Version::HTTP_10 => false,
        Version::HTTP_11 => header.is_none(),
        _ => header.is_none() && target.is_none(),
    };
    if is_missing || lines.next().is_some() {
        return Err(Problem::bad_request("send one Host header"));
    }
    if !(header.is_none_or(|host| is_valid(host.as_bytes())) && target.is_none_or(|host| is_valid(host.as_bytes()))) {
        return Err(Problem::bad_request("the host must be a name or an address, with or without a port"));
    }
    Ok(())
}

/// The host and port of an absolute target, or of HTTP/2's `:authority`. They take the place of `Host`.
pub(super) fn of_target(head: &Parts) -> Option<&str> {
    head.uri.authority()?.as_str().rsplit('@').next()
}

/// By the grammar of RFC 3986, section 3.2.2, except that an `http` URL may not have an empty host.
fn is_valid(text: &[u8]) -> bool {
    let port_digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'!' | b'$'..=b'.' | b';' | b'=' | b'_' | b'~');
    match text[..text.len() - port_digits].strip_suffix(b":").unwrap_or(text) {
        [b'[', address @ .., b']'] => str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok()),
        name => !name.is_empty() && name.iter().all(is_in_name),
    }
}
