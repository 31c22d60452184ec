//! The `[http]` and `[jwt]` tables.

use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::values::Fields;
use super::{Parsed, Parser};
use crate::policy::document::{Node, Value};
use crate::policy::{HeaderFamilies, HttpSettings, JwtKey, JwtSettings, RefusalBody};
use crate::units;

const KEYS: &[&str] = &[
    "trusted_proxies",
    "ipv6_prefix",
    "client_ip_header",
    "headers",
    "refusal_format",
    "refusal_body",
    "refusal_content_type",
    "refusal_headers",
    "max_body",
];
const JWT_KEYS: [&str; 4] = ["secret_env", "secret_file", "public_key_file", "jwks_url"];
const DEFAULT_IPV6_PREFIX: u8 = 56;
const DEFAULT_LEEWAY: Duration = Duration::from_secs(60);
const MAX_REFUSAL_HEADERS: usize = 64;

/// The settings, and the IPv6 prefix, which every front door needs.
pub(super) fn settings(node: Node) -> Parsed<(HttpSettings, u8)> {
    let mut fields = node.fields(KEYS)?;
    let max_body = |node: Node| node.size(64..=16 << 20, "from 64 bytes to 16MiB, such as \"16KiB\"");
    let max_body = fields.read("max_body", max_body)?;
    let refusal_body = refusal_body(&mut fields)?;
    let refuses_as_llm = fields.read("refusal_format", |node| match refusal_body {
        Some(_) => Err(node.problem("write `refusal_body` or `refusal_format`, not both")),
        None => node.choice(&[("problem", false), ("llm", true)]),
    })?;
    let default = HttpSettings::default();
    let settings = HttpSettings {
        trusted_proxies: fields.read("trusted_proxies", |node| node.list(Node::range))?.unwrap_or_default(),
        client_ip_header: fields.read("client_ip_header", Node::header_name)?,
        headers: fields.read("headers", header_families)?.unwrap_or(default.headers),
        refusal_body,
        refuses_as_llm: refuses_as_llm.unwrap_or_default(),
        refusal_headers: fields.read("refusal_headers", refusal_headers)?.unwrap_or_default(),
        max_body: max_body.unwrap_or(default.max_body),
        max_priced_body: max_body.unwrap_or(default.max_priced_body),
    };
    Ok((settings, fields.read("ipv6_prefix", |node| node.number(1..=128))?.unwrap_or(DEFAULT_IPV6_PREFIX)))
}

impl Parser<'_> {
    pub(super) fn jwt(&self, node: Node) -> Parsed<JwtSettings> {
        let mut fields = node.fields(&[&JWT_KEYS[..], &["issuer", "audience", "leeway"]].concat())?;
        let key = match fields.one_of(&JWT_KEYS)? {
            ("secret_env", node) => JwtKey::SecretEnv(node.variable_name()?),
            ("secret_file", node) => JwtKey::SecretFile(self.file(node)?),
            ("public_key_file", node) => JwtKey::PublicKeyFile(self.file(node)?),
            (_, node) => JwtKey::JwksUrl(node.parse(jwks_url)?),
        };
        let leeway = fields.read("leeway", |node| node.parse(units::duration_ms))?;
        Ok(JwtSettings {
            key,
            issuer: fields.read("issuer", |node| node.filled_list(Node::text))?.unwrap_or_default(),
            audience: fields.read("audience", |node| node.filled_list(Node::text))?.unwrap_or_default(),
            leeway: leeway.map_or(DEFAULT_LEEWAY, Duration::from_millis),
        })
    }
}

fn header_families(node: Node) -> Parsed<HeaderFamilies> {
    let place = node.place();
    let choices = ["draft", "draft-6", "draft-7", "x-ratelimit"].map(|name| (name, name));
    let chosen = node.list(|item| item.choice(&choices))?;
    let [draft, draft_6, draft_7, x_ratelimit] = choices.map(|(name, _)| chosen.contains(&name));
    if draft && draft_7 {
        return Err(place.problem("`draft` and `draft-7` give different meanings to `RateLimit`; keep one"));
    }
    Ok(HeaderFamilies { draft, draft_6, draft_7, x_ratelimit })
}

/// Unless the policy says, a body that starts like JSON is JSON, and any other is plain text.
fn refusal_body(fields: &mut Fields) -> Parsed<Option<RefusalBody>> {
    let (text, content_type) = match (fields.take("refusal_body"), fields.take("refusal_content_type")) {
        (None, None) => return Ok(None),
        (None, Some(content_type)) => return Err(content_type.problem("add the `refusal_body` that has this type")),
        (Some(Node { value: Value::Text(text), .. }), content_type) => (text, content_type),
        (Some(other), _) => return Err(other.problem("write the body as text, such as '{\"error\": \"slow down\"}'")),
    };
    let content_type = match content_type {
        Some(content_type) => header_value(&content_type)?,
        None if text.trim_start().starts_with(['{', '[']) => HeaderValue::from_static("application/json"),
        None => HeaderValue::from_static("text/plain; charset=utf-8"),
    };
    Ok(Some(RefusalBody { content_type, text }))
}

fn refusal_headers(node: Node) -> Parsed<HeaderMap> {
    let mut headers = HeaderMap::new();
    for entry in node.entries("{ access-control-allow-origin = \"*\" }")? {
        let name: HeaderName = entry.key.parse().map_err(|_| entry.problem("this cannot be the name of a header"))?;
        if [CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, TRANSFER_ENCODING].contains(&name) {
            return Err(entry.problem("a refusal sets this header itself; leave it out"));
        }
        if headers.len() == MAX_REFUSAL_HEADERS {
            return Err(entry.problem(format!("a refusal may have {MAX_REFUSAL_HEADERS} extra headers at most")));
        }
        headers.insert(name, header_value(&entry)?);
    }
    Ok(headers)
}

fn header_value(node: &Node) -> Parsed<HeaderValue> {
    node.parse(|text| text.parse().map_err(|_| "write a header's value on one line"))
}

fn jwks_url(text: &str) -> Result<Uri, &'static str> {
    let is_web = |url: &Uri| matches!(url.scheme_str(), Some("https" | "http")) && !text.contains('@');
    text.parse().ok().filter(is_web).ok_or("write a URL such as \"https://example.com/.well-known/jwks.json\"")
}
