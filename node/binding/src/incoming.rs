//! Attributes from what Express knows about a request.

use std::net::{IpAddr, Ipv4Addr};

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use sluicegate::Request;
use sluicegate::http::{HttpPolicy, Incoming, Rejection};

/// Stands for a peer with no address, as on a Unix socket. Such requests share a counter rather than escape the limit.
const NO_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// `Incoming` in `src/middleware/incoming.ts`.
#[derive(Deserialize)]
pub(crate) struct ExpressRequest {
    method: String,
    target: String,
    host: Option<String>,
    route: Option<String>,
    peer: Option<String>,
    ip: Option<String>,
    #[serde(default)]
    headers: Vec<String>,
    body: Option<String>,
}

impl ExpressRequest {
    /// Those that the policy reads.
    pub(crate) fn headers(&self, policy: &HttpPolicy) -> HeaderMap {
        header_map(&self.headers, |name| policy.request_headers().contains(name))
    }

    /// Adds the attributes that the application's code has not given itself.
    pub(crate) async fn complete<'a>(
        &'a self,
        mut request: Request<'a>,
        headers: &'a HeaderMap,
        policy: &'a HttpPolicy,
    ) -> Result<Request<'a>, Rejection> {
        let peer = self.peer.as_deref().and_then(address).unwrap_or(NO_ADDRESS);
        let mut incoming = Incoming::new(&self.method, &self.target, headers, peer);
        if !policy.has_trusted_proxies() {
            incoming = incoming.client(self.ip.as_deref().and_then(address).unwrap_or(peer));
        }
        incoming = self.host.iter().fold(incoming, |incoming, host| incoming.host(host));
        incoming = self.route.iter().fold(incoming, |incoming, route| incoming.route(route));
        incoming = self.body.iter().fold(incoming, |incoming, body| incoming.body(body.as_bytes()));

        let found = policy.request(&incoming).await?;
        // Express's address goes in as text, since a proxy may have written it with a port.
        for (name, value) in self.ip.iter().map(|ip| ("ip", ip.as_str())).chain(found.attributes()) {
            if request.get(name).is_none() {
                request.set(name.to_owned(), value.to_owned());
            }
        }
        Ok(request)
    }
}

/// Node writes a link-local address with its zone.
fn address(text: &str) -> Option<IpAddr> {
    text.split('%').next()?.parse().ok()
}

/// From names and values in turn. Node reads a header's bytes as Latin-1, so each character is one of those bytes.
pub(crate) fn header_map(list: &[String], is_wanted: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for [name, value] in list.as_chunks().0 {
        if let Some(name) = name.parse().ok().filter(&is_wanted)
            && let Ok(value) = HeaderValue::try_from(value.chars().map(|c| c as u8).collect::<Vec<_>>())
        {
            headers.append(name, value);
        }
    }
    headers
}
