//! Who may ask for decisions, and who may administer.

use std::env::{self, VarError};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{bail, ensure};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

const API_TOKEN: &str = "SLUICEGATE_API_TOKEN";
const ADMIN_TOKEN: &str = "SLUICEGATE_ADMIN_TOKEN";

/// Carries a token where `Authorization` belongs to the end client, as it does in a gateway's check.
const TOKEN_HEADER: &str = "x-sluicegate-token";

/// The tokens from the environment. They are not flags, which any user of the machine can read.
pub(crate) struct Tokens {
    api: Option<Arc<str>>,
    admin: Option<Arc<str>>,
    open_decisions: bool,
}

/// Who may use one group of routes on one listener.
#[derive(Clone)]
pub(crate) enum Access {
    Open,
    Token { variable: &'static str, token: Arc<str> },
    Closed { remedy: &'static str },
}

impl Tokens {
    pub(crate) fn from_env(open_decisions: bool) -> anyhow::Result<Self> {
        Ok(Self { api: token(API_TOKEN)?, admin: token(ADMIN_TOKEN)?, open_decisions })
    }

    /// Who may ask for decisions on a listener bound to `listener`.
    pub(crate) fn decisions(&self, listener: SocketAddr) -> Access {
        match &self.api {
            Some(token) => Access::Token { variable: API_TOKEN, token: token.clone() },
            None if is_loopback(listener) || self.open_decisions => Access::Open,
            None => {
                Access::Closed { remedy: "set SLUICEGATE_API_TOKEN, or pass --open-decisions on a private network" }
            }
        }
    }

    /// Who may administer on a listener bound to `listener`.
    pub(crate) fn admin(&self, listener: SocketAddr) -> Access {
        match &self.admin {
            Some(token) => Access::Token { variable: ADMIN_TOKEN, token: token.clone() },
            None if is_loopback(listener) => Access::Open,
            None => Access::Closed { remedy: "set SLUICEGATE_ADMIN_TOKEN" },
        }
    }
}

impl Access {
    /// Refuses with 401 for a missing or wrong token, and with 403 while the group is closed.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        match self {
            Self::Open => Ok(()),
            Self::Token { token, .. } if offered(headers).any(|own| own.as_bytes().ct_eq(token.as_bytes()).into()) => {
                Ok(())
            }
            Self::Token { variable, .. } => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                format!("send the value of {variable} as `Authorization: Bearer TOKEN` or `X-Sluicegate-Token: TOKEN`"),
            )),
            Self::Closed { remedy } => Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("this is closed, because the port is not on loopback and has no token; {remedy}"),
            )),
        }
    }
}

pub(crate) fn is_loopback(listener: SocketAddr) -> bool {
    listener.ip().to_canonical().is_loopback()
}

/// One guess from each of the two headers.
fn offered(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let own = text(TOKEN_HEADER).map(|value| bearer(value).unwrap_or(value));
    own.into_iter().chain(text(AUTHORIZATION.as_str()).and_then(bearer))
}

fn bearer(value: &str) -> Option<&str> {
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A secret mounted from a file often ends in a line break. An empty one is unset, never a token that anyone has.
fn token(variable: &str) -> anyhow::Result<Option<Arc<str>>> {
    let value = match env::var(variable) {
        Ok(value) => value,
        Err(VarError::NotPresent) => return Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{variable} is not text; make one with `openssl rand -hex 32`"),
    };
    let token = value.trim();
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{variable} goes in a header, so it must be ASCII with no spaces; make one with `openssl rand -hex 32`"
    );
    Ok((!token.is_empty()).then(|| token.into()))
}
