//! `POST /v1/admin/events`.

use axum::Json;
use axum::extract::State;

use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};
use crate::{EventPage, EventQuery};

pub(super) async fn page(
    State(control): State<Control>,
    JsonBody(query): JsonBody<EventQuery>,
) -> Result<Json<EventPage>, Problem> {
    Ok(Json(control.limiter().event_page(&query).await?))
}
