//! What a proxy must change in the messages that it passes on (RFC 9110, section 7.6). The rest goes as it was sent.

use std::net::IpAddr;

use http::header::{CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, HOST, HeaderName, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri, Version};
use sluicegate::http::HttpPolicy;

use crate::problem::Problem;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The other end of a connection.
pub(super) struct Peer {
    pub(super) address: IpAddr,
    text: HeaderValue,
}

impl Peer {
    pub(super) fn new(address: IpAddr) -> Self {
        let address = address.to_canonical();
        Self { address, text: address.to_string().try_into().expect("an address is plain ASCII") }
    }
}

/// Turns away a request that the upstream could read differently from the limiter.
pub(super) fn check(head: &Parts) -> Result<(), Problem> {
    if head.method == Method::CONNECT {
        return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, "this is a reverse proxy, which takes no CONNECT"));
    }
    if head.headers.get_all(HOST).iter().nth(1).is_some() {
        return Err(Problem::bad_request("send one Host header"));
    }
    Ok(())
}

/// Leaves a request as HTTP/1.1 spells it, with a path for its target and the host in `Host`.
pub(super) fn prepare_request(head: &mut Parts, peer: &Peer, policy: &HttpPolicy, is_websocket: bool) {
    let is_trusted = policy.trusts(peer.address);
    let headers = &mut head.headers;
    let takes_trailers = tokens(headers, TE).any(|token| token.eq_ignore_ascii_case("trailers"));
    // hyper has answered an `Expect` already, or does when the body is first read.
    strip(headers, |name| {
        name == EXPECT || !is_trusted && claims_an_origin(name.as_str()) || is_disguised(name, policy)
    });
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.insert(CONNECTION, HeaderValue::from_static("te"));
    }
    if is_websocket {
        announce_websocket(headers);
    }
    if head.version == Version::HTTP_2
        && let Some(cookies) = joined(headers.get_all(COOKIE), "; ")
    {
        headers.insert(COOKIE, cookies);
    }

    if let Some(authority) = head.uri.authority() {
        let host = authority.as_str().rsplit('@').next().and_then(|host| HeaderValue::from_str(host).ok());
        headers.remove(HOST);
        headers.extend(host.map(|host| (HOST, host)));
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    head.version = Version::HTTP_11;

    let earlier = is_trusted.then(|| headers.get_all(X_FORWARDED_FOR)).filter(|hops| hops.iter().next().is_some());
    let hops = earlier.and_then(|hops| joined(hops.iter().chain([&peer.text]), ", "));
    headers.insert(X_FORWARDED_FOR, hops.unwrap_or_else(|| peer.text.clone()));
    headers.entry(X_FORWARDED_PROTO).or_insert(HeaderValue::from_static("http"));
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(X_FORWARDED_HOST).or_insert(host);
    }
}

pub(super) fn prepare_response<B>(response: &mut Response<B>) {
    *response.version_mut() = Version::HTTP_11;
    strip(response.headers_mut(), |_| false);
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        announce_websocket(response.headers_mut());
    }
}

/// The items of a comma-separated header.
pub(super) fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

/// Removes the headers that belong to one connection, and those that `also` picks.
///
/// `Transfer-Encoding` stays, for hyper to chunk again what it has unchunked, or to drop the header for HTTP/2.
fn strip(headers: &mut HeaderMap, also: impl Fn(&HeaderName) -> bool) {
    let mut unwanted: Vec<HeaderName> = Vec::new();
    for name in headers.keys() {
        if name == CONNECTION {
            // Were these to go, the limiter and the upstream would not see the same host or body.
            let may_go = |name: &&HeaderName| ![HOST, CONTENT_LENGTH, TRANSFER_ENCODING].contains(name);
            for token in tokens(headers, CONNECTION).filter(|token| !token.eq_ignore_ascii_case("keep-alive")) {
                unwanted.extend(HeaderName::try_from(token).ok().filter(|name| may_go(&name)));
            }
        } else if name == TRANSFER_ENCODING {
            unwanted.push(CONTENT_LENGTH);
        }
        if is_hop_by_hop(name.as_str()) || also(name) {
            unwanted.push(name.clone());
        }
    }
    for name in unwanted {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "upgrade"
    )
}

/// Apps believe these of their proxy.
fn claims_an_origin(name: &str) -> bool {
    let starts_with = |start: &str| name.get(..start.len()).is_some_and(|own| read_alike(own, start));
    name == "forwarded" || starts_with("x-forwarded-") || starts_with("x-real-ip")
}

/// Whether an app could take it for a header that the policy reads, though the limiter did not.
fn is_disguised(name: &HeaderName, policy: &HttpPolicy) -> bool {
    let read = policy.request_headers();
    read.iter().any(|own| read_alike(own.as_str(), name.as_str())) && !read.contains(name)
}

/// CGI, WSGI and Rack do not tell `_` in a name from `-`.
fn read_alike(one: &str, other: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte };
    one.len() == other.len() && one.bytes().map(fold).eq(other.bytes().map(fold))
}

fn announce_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// `None` for no values.
fn joined<'a>(values: impl IntoIterator<Item = &'a HeaderValue>, separator: &str) -> Option<HeaderValue> {
    let values: Vec<_> = values.into_iter().map(HeaderValue::as_bytes).collect();
    values.first()?;
    HeaderValue::try_from(values.join(separator.as_bytes())).ok()
}
