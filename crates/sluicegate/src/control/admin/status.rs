//! `GET /v1/admin/status`: all that the dashboard shows but the clients.

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::LimitInfo;
use crate::control::Control;
use crate::control::tokens::Caller;

pub(super) async fn status(State(control): State<Control>, Extension(caller): Extension<Caller>) -> Json<Value> {
    let (policy, snapshot) = (control.limiter().policy(), control.limiter().snapshot());
    let in_words = |limit: LimitInfo<'_>| json!({"name": limit.name(), "words": limit.to_string(), "shadow": limit.is_shadow(), "metered": limit.is_metered()});
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_ms": Timestamp::now().duration_since(control.shared.started).as_millis().max(0),
        "draining": control.process.as_ref().is_some_and(|process| process.is_draining()),
        "reload_error": control.process.as_ref().and_then(|process| process.reload_error()),
        "caller": caller,
        "policy": {
            "limits": policy.limits().map(in_words).collect::<Vec<_>>(),
            "notes": policy.describe()[policy.limits().len()..],
            "attributes": super::clients::naming_attributes(control.limiter()),
        },
        "store": snapshot.store,
        "traffic": control.activity().traffic.lock().clone(),
    }))
}
