//! The `[http]` and `[jwt]` tables of a policy.

use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ipnet::IpNet;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HttpSettings {
    /// IPv4-mapped ranges are already unmapped.
    pub(crate) trusted_proxies: Vec<IpNet>,
    /// Where a trusted proxy writes the client's address, if not in `X-Forwarded-For`.
    pub(crate) client_ip_header: Option<HeaderName>,
    pub(crate) headers: HeaderFamilies,
    /// Sent with a refusal in place of the `application/problem+json` body.
    pub(crate) refusal_body: Option<RefusalBody>,
    /// Added to every refusal, as CORS needs.
    pub(crate) refusal_headers: HeaderMap,
    /// The most bytes of a body that are read to find a JSON attribute.
    pub(crate) max_body: usize,
    /// The same where a price has `actual` or `per_byte`. Such a body is a prompt, so the default is larger.
    pub(crate) max_priced_body: usize,
    /// Whether `refusal_format` is `"llm"`: errors are shaped for the OpenAI and Anthropic SDKs.
    pub(crate) refuses_as_llm: bool,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            trusted_proxies: Vec::new(),
            client_ip_header: None,
            headers: HeaderFamilies { draft: true, draft_6: false, draft_7: false, x_ratelimit: true },
            refusal_body: None,
            refusal_headers: HeaderMap::new(),
            max_body: 16 << 10,
            max_priced_body: 4 << 20,
            refuses_as_llm: false,
        }
    }
}

/// The response headers that tell a client about its limits. `draft` excludes `draft_7`, which gives another meaning
/// to `RateLimit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HeaderFamilies {
    pub(crate) draft: bool,
    pub(crate) draft_6: bool,
    pub(crate) draft_7: bool,
    pub(crate) x_ratelimit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RefusalBody {
    pub(crate) content_type: HeaderValue,
    pub(crate) text: String,
}

/// How bearer JWTs are verified. A policy without these settings treats every token as unverified.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JwtSettings {
    pub(crate) key: JwtKey,
    /// A token must name one of them, unless there are none.
    pub(crate) issuer: Vec<String>,
    pub(crate) audience: Vec<String>,
    /// How far the issuer's clock may be from ours.
    pub(crate) leeway: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum JwtKey {
    /// The name of a variable that holds an HMAC secret.
    SecretEnv(String),
    SecretFile(PathBuf),
    /// A PEM file.
    PublicKeyFile(PathBuf),
    /// `https`, or `http` for a key server on a private network.
    JwksUrl(Uri),
}
