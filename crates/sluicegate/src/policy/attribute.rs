//! The `[attributes]` of a policy: where each comes from, and whom it trusts.

use smol_str::SmolStr;

use super::PathPattern;

/// The built-in attributes.
pub(crate) mod names {
    pub(crate) const IP: &str = "ip";
    pub(crate) const METHOD: &str = "method";
    pub(crate) const PATH: &str = "path";
    pub(crate) const HOST: &str = "host";
    pub(crate) const TIER: &str = "tier";
    pub(crate) const ROUTE: &str = "route";
}

#[derive(Clone, Debug)]
pub(crate) struct AttributeRule {
    pub(crate) name: SmolStr,
    pub(crate) source: Source,
    /// `None` for `first_of` and for a verified JWT, which need no more trust.
    pub(crate) trust: Option<Trust>,
    /// Ignore letter case and spaces, as a login form does.
    pub(crate) fold: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Header(http::HeaderName),
    /// The token of `Authorization: Bearer`.
    Bearer,
    /// A key that clients send in either place.
    HeaderOrBearer(http::HeaderName),
    /// The user name of `Authorization: Basic`.
    BasicUser,
    Query(SmolStr),
    Cookie(SmolStr),
    /// The `{name}` segment of a pattern.
    PathParameter {
        pattern: PathPattern,
        name: SmolStr,
    },
    /// A field of a JSON body, as the keys that lead to it.
    JsonField(Vec<SmolStr>),
    /// The same, of a body that is JSON or a form.
    BodyField(Vec<SmolStr>),
    /// A claim of the verified bearer JWT.
    Jwt(SmolStr),
    /// The first of these attributes that the request has.
    FirstOf(Vec<SmolStr>),
}

impl Source {
    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self, Self::JsonField(_) | Self::BodyField(_))
    }
}

/// Who may have chosen the value of an attribute that is read from the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    /// It counts only if it is a known account.
    Accounts,
    /// It counts only if the peer is a trusted proxy.
    SetByProxy,
    Client,
}
