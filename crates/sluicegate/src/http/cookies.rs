//! Reading a cookie, which a browser may send twice through no fault of its user's.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::COOKIE;
use percent_encoding::percent_decode;

use super::HttpPolicy;
use super::dependence::Dependence;
use super::doubt::Doubt;
use super::sources::{Found, only};
use crate::policy::{AttributeRule, Trust};

impl HttpPolicy {
    /// Browsers put the most specific of two cookies first (RFC 6265, 5.4), but some apps read the last.
    pub(super) fn cookie<'a>(
        &self,
        headers: &'a HeaderMap,
        name: &str,
        rule: &AttributeRule,
        dependence: impl Fn() -> Dependence,
    ) -> Found<'a> {
        let all = || values(headers, name);
        only(all()).or_else(|doubt: Doubt| match rule.trust {
            // A value that names no account gets its sender nothing, so only those that do must agree.
            Some(Trust::Accounts) => {
                only(all().filter(|value| self.limiter.accounts().get(&rule.name, value).is_some()))
            }
            // Such a client may choose its counter anyway.
            Some(Trust::Client) if dependence() < Dependence::Condition => Ok(all().next()),
            _ => Err(doubt),
        })
    }
}

fn values<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    pairs.filter_map(move |pair| {
        let value =
            pair.trim_ascii().strip_prefix(name.as_bytes())?.trim_ascii_start().strip_prefix(b"=")?.trim_ascii();
        Some(match value {
            [b'"', quoted @ .., b'"'] => percent_decode(&unescaped(quoted)).decode_utf8_lossy().into_owned().into(),
            _ => percent_decode(value).decode_utf8_lossy(),
        })
    })
}

/// Between quotes, Python's servers read `\141` and `\a` as `a`.
fn unescaped(mut rest: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), rest)
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
    }
}
