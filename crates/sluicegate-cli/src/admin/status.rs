//! `GET /v1/admin/status`: all that the dashboard shows but the clients.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde_json::{Value, json};
use sluicegate::LimitInfo;

use crate::server::Server;

pub(super) async fn status(State(server): State<Server>) -> Json<Value> {
    let (policy, snapshot) = (server.limiter().policy(), server.limiter().snapshot());
    let in_words = |limit: LimitInfo<'_>| json!({"name": limit.name(), "words": limit.to_string(), "shadow": limit.is_shadow(), "metered": limit.is_metered()});
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_ms": Timestamp::now().duration_since(server.started()).as_millis().max(0),
        "draining": server.is_draining(),
        "reload_error": server.reloads().last_error,
        "policy": {
            "limits": policy.limits().map(in_words).collect::<Vec<_>>(),
            "notes": policy.describe()[policy.limits().len()..],
            "attributes": super::clients::naming_attributes(server.limiter()),
        },
        "store": snapshot.store,
        "traffic": server.activity().traffic.lock().clone(),
    }))
}
