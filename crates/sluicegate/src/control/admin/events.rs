//! `POST /v1/admin/events`.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};
use crate::events::EventPage;
use crate::{EventQuery, Request};

/// A page of events.
#[derive(Serialize, JsonSchema)]
pub(super) struct FoundEvents {
    #[serde(flatten)]
    page: EventPage,
    /// On a last page with no events, what is likely to be mistyped in the query.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(super) async fn page(
    State(control): State<Control>,
    JsonBody(query): JsonBody<EventQuery>,
) -> Result<Json<FoundEvents>, Problem> {
    let limiter = control.limiter();
    let page = limiter.event_page(&query).await?;
    // An event must match every attribute, so one slip is enough to find none.
    let slip =
        || query.attributes.iter().find_map(|(name, value)| limiter.misnaming(&Request::new().with(name, value)));
    let note = (page.events.is_empty() && !page.more && limiter.accounts().loaded()).then(slip).flatten();
    Ok(Json(FoundEvents { page, note }))
}
