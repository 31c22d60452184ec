//! `POST /v1/admin/events`, and who the events of the other admin routes name.

use std::net::SocketAddr;

use axum::Json;
use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use sluicegate::{EventPage, EventQuery};

use crate::problem::{JsonBody, Problem};
use crate::server::Server;

/// The name that a caller gives itself. All operators share one token, so nothing checks it.
pub(crate) const ACTOR_HEADER: &str = "x-sluicegate-actor";
const MAX_NAME_CHARS: usize = 50;

pub(super) async fn page(
    State(server): State<Server>,
    JsonBody(query): JsonBody<EventQuery>,
) -> Result<Json<EventPage>, Problem> {
    Ok(Json(server.limiter().event_page(&query).await?))
}

/// Has the changes that a call makes logged under the caller's name and address.
pub(crate) async fn as_caller(ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request, next: Next) -> Response {
    let given = request.headers().get(ACTOR_HEADER).filter(|name| !name.is_empty());
    let name = given.map_or("admin API".into(), |name| String::from_utf8_lossy(name.as_bytes()));
    let name: String = name.chars().take(MAX_NAME_CHARS).collect();
    sluicegate::acting_as(&format!("{name} ({})", peer.ip().to_canonical()), next.run(request)).await
}
