//! Who may make an admin call, and whom the events of its changes name.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{Method, StatusCode};

use super::Control;
use super::browser::Hosts;
use super::problem::{self, Problem};
use super::routes::Effect;
use super::tokens::Caller;

/// The name that a caller gives itself. Nothing checks it.
pub const ACTOR_HEADER: &str = "x-sluicegate-actor";
const MAX_NAME_CHARS: usize = 50;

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
    control.start_sampling();
    let hosts = control.browser_hosts();
    hosts.check_host(&request)?;
    hosts.check_origin(&request)?;
    let caller = control.caller(&request)?;
    if caller.read_only && effect == Effect::Changes {
        return Err(Problem::new(StatusCode::FORBIDDEN, "this token is read-only, and this call changes something"));
    }
    if [Method::POST, Method::PUT, Method::PATCH].contains(request.method()) {
        problem::require_json(request.headers())?;
    }
    let who = who(&request);
    request.extensions_mut().insert(caller);
    Ok(crate::acting_as(&who, next.run(request)).await)
}

/// A port of its own is for operators, but an app's port may be public, so there `/metrics` needs a token.
pub(super) async fn metrics(State(control): State<Control>, request: Request, next: Next) -> Result<Response, Problem> {
    if control.exposure == Exposure::Unknown {
        control.caller(&request)?;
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
            Exposure::Network => {
                Some("the admin API is closed, since its port is not on loopback; set SLUICEGATE_ADMIN_TOKEN")
            }
            Exposure::Unknown => Some(
                "the admin API is closed, since the app that mounts it may be public; set SLUICEGATE_ADMIN_TOKEN, \
                 or have the app call `on_loopback` or `behind_own_auth`",
            ),
        }
    }

    pub(super) fn warn_if_closed(&self) {
        if let Some(why) = self.closed() {
            tracing::warn!("{why}");
        }
    }

    /// Refuses with 403 while the API is closed, and with 401 for a missing or wrong token.
    fn caller(&self, request: &Request) -> Result<Caller, Problem> {
        if let Some(why) = self.closed() {
            return Err(Problem::new(StatusCode::FORBIDDEN, why));
        }
        if !self.tokens.are_set() {
            return Ok(Caller::default());
        }
        let advice = "send an admin token, such as the value of SLUICEGATE_ADMIN_TOKEN, as `Authorization: Bearer TOKEN` \
                      or `X-Sluicegate-Token: TOKEN`";
        self.tokens.caller(request.headers()).ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, advice))
    }

    fn browser_hosts(&self) -> Hosts {
        Hosts::new(self.exposure == Exposure::Loopback, self.hosts.clone())
    }
}

/// The caller's name, and its address if the server passes that on.
fn who(request: &Request) -> String {
    let given = request.headers().get(ACTOR_HEADER).filter(|name| !name.is_empty());
    let name = given.map_or("admin API".into(), |name| String::from_utf8_lossy(name.as_bytes()));
    let name: String = name.chars().take(MAX_NAME_CHARS).collect();
    match request.extensions().get::<ConnectInfo<SocketAddr>>() {
        Some(ConnectInfo(peer)) => format!("{name} ({})", peer.ip().to_canonical()),
        None => name,
    }
}
