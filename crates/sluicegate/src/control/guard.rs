//! Who may make an admin call, and whom the events of its changes name.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, Method, StatusCode};

use super::Control;
use super::browser::Hosts;
use super::problem::{self, Problem};
use super::routes::Effect;
use super::tokens::{Caller, MAX_NAME_CHARS};

/// The name that a caller gives itself. Nothing checks it, so the name of a token takes its place.
pub const ACTOR_HEADER: &str = "x-sluicegate-actor";

/// Who can reach the routes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Exposure {
    Loopback,
    /// A port of its own that is not on loopback.
    Network,
    /// Inside an app that checks who calls.
    BehindAuth,
    /// Inside an app that may be public.
    Unknown,
}

impl Exposure {
    pub(super) fn of_port(address: SocketAddr) -> Self {
        if is_loopback(address) { Self::Loopback } else { Self::Network }
    }
}

/// Whether only this machine can reach a port bound to `address`.
pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// Stands before every admin handler, and gives it the [`Caller`] as an extension.
pub(super) async fn admin(
    State((control, effect)): State<(Control, Effect)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let hosts = control.browser_hosts();
    hosts.check_host(&request)?;
    hosts.check_origin(&request)?;
    let (caller, others_have_names) = control.caller(request.headers()).await?;
    if caller.read_only && effect == Effect::Changes {
        return Err(Problem::new(StatusCode::FORBIDDEN, "this token is read-only, and this call changes something"));
    }
    if [Method::POST, Method::PUT, Method::PATCH].contains(request.method()) {
        problem::require_json(request.headers())?;
    }
    let who = who(&request, &caller, others_have_names);
    request.extensions_mut().insert(caller);
    Ok(crate::acting_as(&who, next.run(request)).await)
}

/// A port of its own is for operators, but an app's port may be public, so there `/metrics` needs a token.
pub(super) async fn metrics(State(control): State<Control>, request: Request, next: Next) -> Result<Response, Problem> {
    if control.exposure == Exposure::Unknown {
        control.caller(request.headers()).await?;
    }
    Ok(next.run(request).await)
}

/// The dashboard's files hold no data, so they need no token.
pub(super) async fn page(State(control): State<Control>, request: Request, next: Next) -> Result<Response, Problem> {
    control.browser_hosts().check_host(&request)?;
    Ok(next.run(request).await)
}

impl Control {
    /// Why nobody may make an admin call, and what would let them.
    pub(super) fn closed(&self) -> Option<&'static str> {
        match self.exposure {
            _ if self.tokens.are_set() => None,
            Exposure::Loopback | Exposure::BehindAuth => None,
            Exposure::Network => Some(
                "the admin API is closed, since its port is not on loopback; set SLUICEGATE_ADMIN_TOKEN or SLUICEGATE_ADMIN_TOKEN_FILE",
            ),
            Exposure::Unknown => Some(
                "the admin API is closed, since the app that mounts it may be public; set SLUICEGATE_ADMIN_TOKEN or \
                 SLUICEGATE_ADMIN_TOKEN_FILE, or have the app call `on_loopback` or `behind_own_auth`",
            ),
        }
    }

    pub(super) fn warn_if_closed(&self) {
        if let Some(why) = self.closed() {
            tracing::warn!("{why}");
        }
    }

    /// Who calls, and whether any token has a name. Refuses with 403 while the API is closed, and with 401 for a
    /// missing or wrong token.
    async fn caller(&self, headers: &HeaderMap) -> Result<(Caller, bool), Problem> {
        if let Some(why) = self.closed() {
            return Err(Problem::new(StatusCode::FORBIDDEN, why));
        }
        if !self.tokens.are_set() {
            return Ok((Caller::default(), false));
        }
        let found = self.tokens.look_up(headers).await;
        let advice = if found.any_file_is_broken {
            "the server cannot use its file of tokens, so none of those works; its log says why"
        } else {
            "send an admin token, such as the value of SLUICEGATE_ADMIN_TOKEN, as `Authorization: Bearer TOKEN` or \
             `X-Sluicegate-Token: TOKEN`"
        };
        Ok((found.caller.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, advice))?, found.any_has_name))
    }

    fn browser_hosts(&self) -> Hosts {
        Hosts::new(self.exposure == Exposure::Loopback, self.hosts.clone())
    }
}

/// Such as `ann (token, 10.0.4.7)` for a named token, and `ann (10.0.4.7)` for a caller that names itself. The address
/// is there if the server passes it on.
fn who(request: &Request, caller: &Caller, others_have_names: bool) -> String {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip().to_canonical());
    let doubt = if others_have_names { "unverified: " } else { "" };
    match (&caller.name, peer) {
        (Some(name), Some(peer)) => format!("{name} (token, {peer})"),
        (Some(name), None) => format!("{name} (token)"),
        (None, Some(peer)) => format!("{doubt}{} ({peer})", declared_name(request.headers())),
        (None, None) => format!("{doubt}{}", declared_name(request.headers())),
    }
}

/// It keeps no brackets, so it cannot spell what follows the name of a token.
fn declared_name(headers: &HeaderMap) -> String {
    let given = String::from_utf8_lossy(headers.get(ACTOR_HEADER).map_or(&[], |name| name.as_bytes()));
    let is_plain = |c: &char| c.is_alphanumeric() || (matches!(c, ' '..='~') && !matches!(c, '(' | ')'));
    let name: String = given.chars().filter(is_plain).take(MAX_NAME_CHARS).collect();
    if name.is_empty() { "admin API".into() } else { name }
}
