//! The client's address: the peer's, or what trusted proxies say it is.

use std::net::IpAddr;
use std::sync::atomic::Ordering;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

use super::{HttpPolicy, Incoming};
use crate::Policy;
use crate::policy::parse_address;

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
            if !self.warned_of_proxy.load(Ordering::Relaxed) && headers.contains_key(name) {
                self.warn_of_proxy(client, name);
            }
            return client;
        }
        // Bytes are split before they are read as text, so that what a client wrote cannot spoil a proxy's entry.
        let entries = headers.get_all(name).iter().rev().flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        for entry in entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty()) {
            let text = str::from_utf8(entry).ok();
            let text = if name == FORWARDED { text.and_then(forwarded_for) } else { text };
            let Some(hop) = text.and_then(parse_address) else { break };
            client = hop;
            if !self.trusts(client) {
                break;
            }
        }
        client
    }

    #[inline]
    pub(super) fn client_of(&self, incoming: &Incoming<'_>) -> Option<IpAddr> {
        let given = incoming.client.map(|client| client.to_canonical());
        given.or_else(|| Some(self.client_address(incoming.peer?, incoming.headers)))
    }

    #[cold]
    fn warn_of_proxy(&self, peer: IpAddr, header: &HeaderName) {
        if !self.warned_of_proxy.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "ignoring {header} from {peer}, which is not a trusted proxy. If that is your load balancer, all its \
                 clients share one limit: add it to `trusted_proxies` in the policy's [http] table"
            );
        }
    }
}

pub(super) fn forwarding_header(policy: &Policy) -> &HeaderName {
    policy.http.client_ip_header.as_ref().unwrap_or(&X_FORWARDED_FOR)
}

/// The `for` parameter of one element of `Forwarded` (RFC 7239).
fn forwarded_for(element: &str) -> Option<&str> {
    let mut pairs = element.split(';').filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(name, _)| name.eq_ignore_ascii_case("for")).map(|(_, node)| node.trim_matches('"'))
}
