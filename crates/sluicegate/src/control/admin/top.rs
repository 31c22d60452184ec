//! `GET /v1/admin/top`: the clients most refused and most active.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::activity::Ranked;
use super::clients::{Reply, labels};
use crate::control::Control;
use crate::control::problem::Problem;

const MAX_COUNT: usize = 100;
const MAX_LABEL_CHARS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    /// How many of each. The default is 10.
    #[schemars(range(min = 1, max = MAX_COUNT))]
    count: Option<usize>,
}

pub(super) async fn top(State(control): State<Control>, wanted: Result<Query<Wanted>, QueryRejection>) -> Reply {
    let count @ 1..=MAX_COUNT = wanted?.count.unwrap_or(10) else {
        return Err(Problem::bad_request(format!("`count` is from 1 to {MAX_COUNT}")));
    };
    let (limiter, activity) = (control.limiter(), control.activity());
    let policy = limiter.policy();
    let limit_of = |client: &Ranked| policy.limit(client.limit.as_deref().ok()?);
    // Not under a limit that a reload has dropped, nor under one that everyone shares.
    let listed = |(client, _): &(Arc<Ranked>, u64)| {
        client.limit.is_err() || limit_of(client).is_some_and(|limit| limit.per().len() > 0)
    };
    let entry = |(client, count): (Arc<Ranked>, u64)| {
        json!({
            "client": shortened(&client.label),
            "attributes": labels(limiter, &client.request),
            "limit": client.limit.as_ref().ok(),
            "barred": client.limit.as_ref().err(),
            "shadow": limit_of(&client).is_some_and(|limit| limit.is_shadow()),
            "count": count,
        })
    };
    let refused: Vec<_> = activity.refused.ranking().into_iter().filter(listed).take(count).map(entry).collect();
    // One request meets several limits, so an active client is listed only under the one that it met most.
    let mut seen = BTreeSet::new();
    let active =
        activity.active.ranking().into_iter().filter(|ranked| listed(ranked) && seen.insert(ranked.0.label.clone()));
    Ok(Json(json!({"refused": refused, "active": active.take(count).map(entry).collect::<Vec<_>>()})))
}

fn shortened(label: &str) -> String {
    label.char_indices().nth(MAX_LABEL_CHARS).map_or_else(|| label.into(), |(end, _)| format!("{}…", &label[..end]))
}
