//! `POST /v1/admin/pause` and `POST /v1/admin/resume`.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Pause;
use crate::bounds::MAX_WINDOW_MS;
use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToPause {
    limit: String,
    /// From now. It replaces any earlier pause of the limit.
    #[schemars(range(min = 1, max = MAX_WINDOW_MS))]
    duration_ms: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToResume {
    limit: String,
}

/// Where the limit now stands. With Redis, that holds on every instance within two seconds.
#[derive(Serialize, JsonSchema)]
pub(super) struct PauseReply {
    #[serde(flatten)]
    pause: Pause,
    /// Says so if the policy makes the limit a shadow, paused or not.
    note: Option<&'static str>,
}

pub(super) async fn pause(
    State(control): State<Control>,
    JsonBody(body): JsonBody<ToPause>,
) -> Result<Json<PauseReply>, Problem> {
    let pause = control.limiter().pause(&body.limit, Duration::from_millis(body.duration_ms)).await?;
    if pause.changed {
        tracing::info!(limit = ?pause.limit, duration_ms = body.duration_ms, "an operator paused a limit");
    }
    Ok(reply(&control, pause))
}

pub(super) async fn resume(
    State(control): State<Control>,
    JsonBody(body): JsonBody<ToResume>,
) -> Result<Json<PauseReply>, Problem> {
    let pause = control.limiter().resume(&body.limit).await?;
    if pause.changed {
        tracing::info!(limit = ?pause.limit, "an operator resumed a limit");
    }
    Ok(reply(&control, pause))
}

fn reply(control: &Control, pause: Pause) -> Json<PauseReply> {
    let is_shadow = control.limiter().policy().limit(&pause.limit).is_some_and(|limit| limit.is_shadow());
    Json(PauseReply { pause, note: is_shadow.then_some("The policy makes this limit a shadow, so it refuses nobody.") })
}
