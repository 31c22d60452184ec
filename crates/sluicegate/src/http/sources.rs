//! Reading one value from a header, a credential, the query or a cookie.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use http::header::{AUTHORIZATION, COOKIE, HOST};
use http::{HeaderMap, HeaderName};

use super::address::forwarding_header;
use crate::Policy;
use crate::policy::Source;

/// As forgiving as most apps' decoders are, so that a respelling finds the same user.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// A value, its absence, or why nobody can say which value the app will see.
pub(super) type Reading<'a> = Result<Option<Cow<'a, str>>, Doubt>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Doubt {
    /// It was sent twice, with different values.
    Repeated,
    /// The body is longer than `max_body`.
    Oversized,
    /// It is not in the form that its source calls for, as when a body is not a JSON object.
    Unreadable,
}

pub(super) fn headers_read(policy: &Policy) -> impl Iterator<Item = HeaderName> {
    let of_attributes = policy.attributes.iter().filter_map(|rule| match &rule.source {
        Source::Header(name) => Some(name.clone()),
        Source::Bearer | Source::BasicUser | Source::Jwt(_) => Some(AUTHORIZATION),
        Source::Cookie(_) => Some(COOKIE),
        Source::Query(_) | Source::PathParameter { .. } | Source::JsonField(_) | Source::FirstOf(_) => None,
    });
    of_attributes.chain([HOST, forwarding_header(policy).clone()])
}

#[inline]
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Reading<'a> {
    Ok(header_bytes(headers, name)?.map(String::from_utf8_lossy))
}

pub(super) fn bearer(headers: &HeaderMap) -> Reading<'_> {
    Ok(credentials(headers, "bearer")?.map(String::from_utf8_lossy))
}

pub(super) fn basic_user(headers: &HeaderMap) -> Reading<'_> {
    let user = |encoded: &[u8]| {
        let pair = LENIENT_BASE64.decode(encoded).ok()?;
        Some(String::from_utf8_lossy(pair.split(|&byte| byte == b':').next()?).into_owned().into())
    };
    credentials(headers, "basic")?.map(|encoded| user(encoded).ok_or(Doubt::Unreadable)).transpose()
}

pub(super) fn query<'a>(query: &'a str, name: &str) -> Reading<'a> {
    only(form_urlencoded::parse(query.as_bytes()).filter(|(own, _)| own == name).map(|(_, value)| value))
}

/// Browsers do send one name twice, through no fault of the user's, and put the most specific first (RFC 6265, 5.4).
pub(super) fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let value = pairs.find_map(|pair| {
        pair.trim_ascii().strip_prefix(name.as_bytes())?.trim_ascii_start().strip_prefix(b"=").map(<[u8]>::trim_ascii)
    })?;
    let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
    Some(percent_encoding::percent_decode(unquoted).decode_utf8_lossy())
}

/// The one value that all of these are.
#[inline]
pub(super) fn only<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Result<Option<T>, Doubt> {
    let first = values.next();
    if values.all(|other| Some(other) == first) { Ok(first) } else { Err(Doubt::Repeated) }
}

#[inline]
fn header_bytes<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a [u8]>, Doubt> {
    only(headers.get_all(name).iter().map(|value| value.as_bytes().trim_ascii()))
}

/// What follows `scheme` in `Authorization`.
fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Result<Option<&'a [u8]>, Doubt> {
    Ok(header_bytes(headers, &AUTHORIZATION)?.and_then(|value| {
        let (own, rest) = value.split_at(value.iter().position(u8::is_ascii_whitespace)?);
        own.eq_ignore_ascii_case(scheme.as_bytes()).then(|| rest.trim_ascii())
    }))
}
