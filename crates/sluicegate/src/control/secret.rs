//! A token's text, and whether a request carries it.

use std::env::{self, VarError};
use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

use crate::Error;

/// Carries a token where `Authorization` belongs to the end client, as it does in a gateway's check.
const TOKEN_HEADER: &str = "x-sluicegate-token";

/// A token that can be sent in a header. It is never empty, and has no `Debug`, so that nothing prints it.
#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    /// A secret mounted from a file often ends in a line break. An empty one is unset, never a token that anyone has.
    pub fn from_env(variable: &str) -> Result<Option<Self>, Error> {
        let fault = match env::var(variable) {
            Err(VarError::NotPresent) => return Ok(None),
            Ok(value) if value.trim().is_empty() => return Ok(None),
            Ok(value) => match Self::new(&value) {
                Some(secret) => return Ok(Some(secret)),
                None => "goes in a header, so it must be ASCII with no spaces",
            },
            Err(VarError::NotUnicode(_)) => "is not text",
        };
        Err(Error::input(format!("{variable} {fault}; make one with `openssl rand -hex 32`")))
    }

    pub(super) fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self(text.into()))
    }

    pub(super) fn reveal(&self) -> &str {
        &self.0
    }

    /// Whether a request with these headers carries it. Each of the two headers is one guess.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let own = text(TOKEN_HEADER).map(|value| bearer(value).unwrap_or(value));
        let mut offered = own.into_iter().chain(text(AUTHORIZATION.as_str()).and_then(bearer));
        offered.any(|offer| offer.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}

fn bearer(value: &str) -> Option<&str> {
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
