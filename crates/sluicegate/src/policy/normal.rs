//! The normal form of an attribute's value.

mod address;

use std::borrow::Cow;
use std::net::Ipv6Addr;

use self::address::normal_address;
pub(crate) use self::address::{address_text, embedded_ipv4, parse_address};
use super::{Policy, Source, names, normal_path};

/// How an attribute's values are put in the one spelling that keys, accounts and conditions use.
#[derive(Clone, Copy)]
pub(crate) enum NormalForm {
    AsGiven,
    Address {
        ipv6_prefix: u8,
    },
    Path,
    Method,
    Host,
    LowerCase,
    /// Lower case, with no spaces.
    Folded,
}

impl Policy {
    pub(crate) fn normal_form(&self, name: &str) -> NormalForm {
        match name {
            names::IP => NormalForm::Address { ipv6_prefix: self.ipv6_prefix },
            names::PATH => NormalForm::Path,
            names::METHOD => NormalForm::Method,
            names::HOST => NormalForm::Host,
            _ => match self.attribute(name) {
                Some(rule) if rule.fold => NormalForm::Folded,
                Some(rule) if matches!(rule.source, Source::PathParameter { .. }) => NormalForm::LowerCase,
                _ => NormalForm::AsGiven,
            },
        }
    }

    pub(crate) fn normal_value<'v>(&self, name: &str, value: &'v str) -> Cow<'v, str> {
        self.normal_form(name).of(value)
    }
}

impl NormalForm {
    #[inline(always)]
    pub(crate) fn of(self, value: &str) -> Cow<'_, str> {
        match self {
            // An IPv4 address with no port has only one spelling.
            Self::Address { .. } if value.bytes().all(|b| b.is_ascii_digit() || b == b'.') => value.into(),
            Self::Address { ipv6_prefix } => normal_address(value, ipv6_prefix),
            Self::Path => normal_path(value),
            Self::Method if value.bytes().any(|b| b.is_ascii_lowercase()) => value.to_ascii_uppercase().into(),
            Self::Host => normal_host(value),
            Self::LowerCase => value.to_lowercase().into(),
            Self::Folded => value.split_whitespace().collect::<String>().to_lowercase().into(),
            Self::AsGiven | Self::Method => value.into(),
        }
    }
}

/// Servers cut a host at its colon, whatever follows.
fn normal_host(text: &str) -> Cow<'_, str> {
    let end = match text.bytes().position(|b| b == b':') {
        Some(_) if text.starts_with('[') => text.find(']').map(|bracket| bracket + 1),
        Some(colon) if text[colon + 1..].contains(':') && text.parse::<Ipv6Addr>().is_ok() => None,
        colon => colon,
    };
    let host = text[..end.unwrap_or(text.len())].trim_end_matches('.');
    if host.bytes().any(|b| b.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}
