//! What a proxy must change in the messages that it passes on (RFC 9110, section 7.6). The rest goes as it was sent.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, Entry, HOST, HeaderName, TE, TRANSFER_ENCODING, UPGRADE, VIA,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use sluicegate::control::binary::Problem;
use sluicegate::http::HttpPolicy;

use super::host;
use crate::server::listener::Activity;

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
    host::check(head)
}

/// Leaves a request as HTTP/1.1 spells it, with a path for its target and the host in `Host`.
pub(super) fn prepare_request(head: &mut Parts, peer: &Peer, policy: &HttpPolicy, is_websocket: bool) {
    let is_trusted = policy.trusts(peer.address);
    let target_host = host::of_target(head).and_then(|host| HeaderValue::from_str(host).ok());
    let headers = &mut head.headers;
    let takes_trailers = tokens(headers, TE).any(|token| token.eq_ignore_ascii_case(b"trailers"));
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

    if let Some(host) = target_host {
        headers.insert(HOST, host);
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    add_hop(headers, VIA, via(head.version));
    head.version = Version::HTTP_11;

    add_hop(headers, X_FORWARDED_FOR, peer.text.clone());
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

/// Passes the app's interim responses on to an HTTP/1.1 client (RFC 9110, section 15.2).
///
/// A 100 stops here, since the gate answers `Expect` itself, and a 101 is a final response.
pub(super) fn relay_interim<B>(request: &mut Request<B>, client: &Arc<Activity>) {
    let (exchange, client) = (client.interim.exchange(), client.clone());
    hyper::ext::on_informational(request, move |response| {
        if response.status().as_u16() > 101 {
            let mut headers = response.headers().clone();
            strip(&mut headers, |name| name == CONTENT_LENGTH || name == TRANSFER_ENCODING);
            client.interim.send(exchange, response.status(), &headers);
        }
    });
}

/// The gate's entry in `Via` (RFC 9110, section 7.6.3), for a request that arrived in this version.
fn via(version: Version) -> HeaderValue {
    match version {
        Version::HTTP_10 => const { HeaderValue::from_static("1.0 sluicegate") },
        Version::HTTP_2 => const { HeaderValue::from_static("2 sluicegate") },
        _ => const { HeaderValue::from_static("1.1 sluicegate") },
    }
}

/// Adds to the end of a list of hops, and leaves it on one line.
fn add_hop(headers: &mut HeaderMap, name: HeaderName, hop: HeaderValue) {
    match headers.entry(name) {
        Entry::Vacant(none) => drop(none.insert(hop)),
        Entry::Occupied(mut earlier) => drop(earlier.insert(joined(earlier.iter().chain([&hop]), ", ").unwrap_or(hop))),
    }
}

/// The items of a comma-separated header.
pub(super) fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    headers.get_all(name).into_iter().flat_map(items)
}

fn items(line: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    line.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Removes the headers that belong to one connection, and those that `also` picks.
///
/// `Transfer-Encoding` stays, for hyper to chunk again what it has unchunked, or to drop the header for HTTP/2.
fn strip(headers: &mut HeaderMap, also: impl Fn(&HeaderName) -> bool) {
    let mut unwanted: Vec<HeaderName> = Vec::new();
    for (name, value) in &*headers {
        if name == CONNECTION {
            // Were these to go, the limiter and the upstream would not see the same host or body.
            let may_go = |name: &&HeaderName| ![HOST, CONTENT_LENGTH, TRANSFER_ENCODING].contains(name);
            for token in items(value).filter(|token| !token.eq_ignore_ascii_case(b"keep-alive")) {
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
