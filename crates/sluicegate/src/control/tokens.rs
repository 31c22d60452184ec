//! The admin tokens, and who has each.

use http::HeaderMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::secret::Secret;
use crate::Error;

const VARIABLE: &str = "SLUICEGATE_ADMIN_TOKEN";

/// Who makes a call, by the token that it carries.
// Every admin handler can take it as `Extension<Caller>`.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(super) struct Caller {
    /// Null for a token with no name, and where none is needed.
    pub(super) name: Option<String>,
    /// Whether the routes that change something refuse this token.
    pub(super) read_only: bool,
}

#[derive(Clone)]
pub(super) struct Tokens(Option<Secret>);

impl Tokens {
    pub(super) fn from_env() -> Result<Self, Error> {
        Secret::from_env(VARIABLE).map(Self)
    }

    /// Whether a call needs a token.
    pub(super) fn are_set(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        self.0.as_ref().filter(|secret| secret.is_in(headers)).map(|_| Caller::default())
    }
}
