//! `/readyz`: whether to send this instance traffic.

use axum::extract::{RawQuery, State};
use http::StatusCode;
use sluicegate::control::binary::Problem;

use crate::server::Server;

/// An instance that lacks its accounts says so, but passes unless `?require=accounts` asks otherwise. If it failed, a
/// fleet that restarts while Redis is away would have no instance left.
pub(super) async fn answer(State(server): State<Server>, RawQuery(query): RawQuery) -> Result<&'static str, Problem> {
    let mut needs_accounts = false;
    for wanted in query.iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.strip_prefix("require=")) {
        if wanted != "accounts" {
            return Err(Problem::bad_request("`require` can only be `accounts`"));
        }
        needs_accounts = true;
    }
    let not_ready = |why| Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
    match server.limiter().accounts().loaded() {
        _ if server.is_draining() => not_ready("this instance is draining"),
        true => Ok("ready\n"),
        false if needs_accounts => not_ready("the accounts and bans in Redis are not loaded yet"),
        false => Ok("degraded: serving without the accounts and bans in Redis, which are not loaded yet\n"),
    }
}
