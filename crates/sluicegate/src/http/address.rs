//! The client's address: the peer's, or what trusted proxies say it is.

use std::net::IpAddr;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

use super::{HttpPolicy, Incoming};
use crate::Policy;
use crate::policy::parse_address;
use crate::shown::shown;

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

impl HttpPolicy {
    /// Whether `trusted_proxies` lists anything.
    #[doc(hidden)]
    pub fn has_trusted_proxies(&self) -> bool {
        !self.policy.http.trusted_proxies.is_empty()
    }

    /// Whether `trusted_proxies` lists this address.
    pub fn trusts(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.policy.http.trusted_proxies.iter().any(|range| range.contains(&address))
    }

    /// The peer's address or, while that hop is a trusted proxy, the one that it wrote in the forwarding header.
    ///
    /// The walk ends at an entry that is no address, since nothing to its left can be vouched for.
    pub fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let name = forwarding_header(&self.policy);
        let mut client = peer.to_canonical();
        if !self.trusts(client) {
            if !self.warned.of_untrusted_peer.state().done() && self.is_forwarded(headers) {
                self.warned.of_untrusted_peer.call_once(|| {
                    tracing::warn!(
                        "ignoring {name} from {client}, which is not a trusted proxy. If that is your load balancer, \
                         all its clients share one limit: add it to `trusted_proxies` in the policy's [http] table"
                    );
                });
            }
            return client;
        }
        // A proxy's own health checks have neither header.
        if name != X_FORWARDED_FOR && !self.is_forwarded(headers) && headers.contains_key(&X_FORWARDED_FOR) {
            self.warned.of_missing_header.call_once(|| {
                tracing::warn!(
                    "the proxy {client} sent {X_FORWARDED_FOR} but no {name}, so all such clients share one limit; \
                     have it send that header, or change `client_ip_header` in the policy's [http] table"
                );
            });
        }
        // Bytes are split before they are read as text, so that what a client wrote cannot spoil a proxy's entry.
        let entries = headers.get_all(name).iter().rev().flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        for entry in entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty()) {
            let entry = String::from_utf8_lossy(entry);
            let Some(hop) = self.forwarded_address(address_part(name, &entry)) else { break };
            client = hop;
            if !self.trusts(client) {
                break;
            }
        }
        client
    }

    /// The address that a trusted proxy wrote. If it is none, the log says so.
    #[doc(hidden)]
    pub fn forwarded_address(&self, text: &str) -> Option<IpAddr> {
        let address = parse_address(text);
        if address.is_none() {
            self.warned.of_no_address.call_once(|| {
                let (header, text) = (forwarding_header(&self.policy), shown(text));
                tracing::warn!(
                    "a trusted proxy wrote {text:?} in {header}, which is no address, so all such clients share one \
                     limit; have it write each client's address"
                );
            });
        }
        address
    }

    /// Whether the forwarding header is there. Looking through a request's few names costs less than hashing one.
    pub(super) fn is_forwarded(&self, headers: &HeaderMap) -> bool {
        headers.keys().any(|name| name == forwarding_header(&self.policy))
    }

    #[inline]
    pub(super) fn client_of(&self, incoming: &Incoming<'_>) -> Option<IpAddr> {
        let given = incoming.client.map(|client| client.to_canonical());
        given.or_else(|| Some(self.client_address(incoming.peer?, incoming.headers)))
    }
}

pub(super) fn forwarding_header(policy: &Policy) -> &HeaderName {
    policy.http.client_ip_header.as_ref().unwrap_or(&X_FORWARDED_FOR)
}

/// The part of one entry that holds the address.
fn address_part<'a>(header: &HeaderName, entry: &'a str) -> &'a str {
    if header == FORWARDED {
        // The `for` parameter (RFC 7239).
        let mut pairs = entry.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case("for")).map_or("", |(_, node)| node)
    } else if header == "cloudfront-viewer-address" {
        // It always has a port and no brackets, so `2001:db8::5:443` would pass for another address.
        entry.rsplit_once(':').map_or(entry, |(address, _)| address)
    } else {
        entry
    }
}
