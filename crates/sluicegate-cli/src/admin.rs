//! The admin API and `/metrics`.

mod accounts;
mod activity;
mod billing;
mod clients;
mod events;
mod status;
mod top;
mod traffic;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;

pub(crate) use self::activity::{Activity, keep_sampling};
pub(crate) use self::events::{ACTOR_HEADER, as_caller};
use crate::control::Routes;
use crate::server::Server;

/// Mounted under the admin guard.
pub(crate) fn routes() -> Routes {
    Routes::new(include_str!("admin/openapi.json"))
        .operation("getStatus", status::status)
        .operation("getTopClients", top::top)
        .operation("getUsage", clients::usage)
        .operation("resetUsage", clients::reset)
        .operation("ban", clients::ban)
        .operation("unban", clients::unban)
        .operation("listAccountAttributes", accounts::attributes)
        .operation("listAccounts", accounts::list)
        .operation("getAccount", accounts::get)
        .operation("setAccount", accounts::set)
        .operation("deleteAccount", accounts::delete)
}

/// Mounted under the admin guard too.
pub(crate) fn event_routes() -> Routes {
    Routes::new(include_str!("admin/events.openapi.json")).operation("listEvents", events::page)
}

/// Mounted under the admin guard too.
pub(crate) fn billing_routes() -> Routes {
    Routes::new(include_str!("admin/billing.openapi.json"))
        .operation("grant", billing::grant)
        .operation("getReport", billing::report)
}

/// Mounted with no guard.
pub(crate) fn open_routes() -> Routes {
    Routes::new(include_str!("admin/metrics.openapi.json")).operation("getMetrics", metrics)
}

/// The limiter's metrics, and those of the files that only the server watches.
async fn metrics(State(server): State<Server>) -> impl IntoResponse {
    let reloads = server.reloads();
    let text = format!(
        "{}\
         # HELP sluicegate_reloads_total Attempts to reload the policy and account files.\n\
         # TYPE sluicegate_reloads_total counter\n\
         sluicegate_reloads_total{{outcome=\"succeeded\"}} {}\n\
         sluicegate_reloads_total{{outcome=\"failed\"}} {}\n\
         # HELP sluicegate_policy_stale 1 while the files on disk are not in force, because a reload failed.\n\
         # TYPE sluicegate_policy_stale gauge\n\
         sluicegate_policy_stale {}\n",
        server.limiter().metrics(),
        reloads.succeeded,
        reloads.failed,
        u8::from(reloads.last_error.is_some()),
    );
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}
