//! Reading one value from a header, a credential or the query.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};

use super::address::forwarding_header;
use super::doubt::Doubt;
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
pub(super) type Found<'a> = Result<Option<Cow<'a, str>>, Doubt>;

pub(super) fn headers_read(policy: &Policy) -> Vec<HeaderName> {
    let of_attributes = policy.attributes.iter().flat_map(|rule| match &rule.source {
        Source::Header(name) => vec![name.clone()],
        Source::HeaderOrBearer(name) => vec![name.clone(), AUTHORIZATION],
        Source::Bearer | Source::BasicUser | Source::Jwt(_) => vec![AUTHORIZATION],
        Source::Cookie(_) => vec![COOKIE],
        Source::JsonField(_) | Source::BodyField(_) => vec![CONTENT_TYPE, CONTENT_ENCODING],
        Source::Query(_) | Source::PathParameter { .. } | Source::FirstOf(_) => Vec::new(),
    });
    let mut names: Vec<_> = of_attributes.chain([HOST, forwarding_header(policy).clone()]).collect();
    if policy.variable_prices().next().is_some() {
        names.extend([CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING]);
    }
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names.dedup();
    names
}

#[inline]
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Found<'a> {
    Ok(header_bytes(headers, name)?.map(String::from_utf8_lossy))
}

pub(super) fn bearer(headers: &HeaderMap) -> Found<'_> {
    Ok(credentials(headers, "bearer")?.map(String::from_utf8_lossy))
}

/// The app might go by either, so the two must agree.
pub(super) fn header_or_bearer<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Found<'a> {
    only([header(headers, name)?, bearer(headers)?].into_iter().flatten().filter(|value| !value.is_empty()))
}

pub(super) fn basic_user(headers: &HeaderMap) -> Found<'_> {
    let user = |encoded: &[u8]| {
        let pair = any_base64(encoded)?;
        Some(String::from_utf8_lossy(pair.split(|&byte| byte == b':').next()?).into_owned().into())
    };
    credentials(headers, "basic")?.map(|encoded| user(encoded).ok_or(Doubt::Unreadable)).transpose()
}

pub(super) fn query<'a>(query: &'a str, name: &str) -> Found<'a> {
    only(form_urlencoded::parse(query.as_bytes()).filter(|(own, _)| own == name).map(|(_, value)| value))
}

/// Decodes either alphabet, padded or not.
pub(super) fn any_base64(text: &[u8]) -> Option<Vec<u8>> {
    let standard = |byte: &u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        byte => *byte,
    };
    let padding = text.iter().rev().take_while(|byte| **byte == b'=').count();
    LENIENT_BASE64.decode(text[..text.len() - padding].iter().map(standard).collect::<Vec<_>>()).ok()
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
