//! `POST /v1/admin/grant` and `POST /v1/admin/report`.

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};
use sluicegate::{Grant, Granted, ReportQuery};

use super::clients::{Attributes, Reply, first_of_note, labels};
use crate::problem::{JsonBody, Problem};
use crate::server::Server;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TopUp {
    #[serde(default)]
    attributes: Attributes,
    limit: String,
    /// A number, or text such as `5k`.
    amount: Value,
    id: String,
    expires: Option<String>,
}

pub(super) async fn grant(State(server): State<Server>, JsonBody(body): JsonBody<TopUp>) -> Reply {
    let TopUp { attributes, limit, amount, id, expires } = body;
    let (limiter, client) = (server.limiter(), attributes.unmasked(&server)?);
    let amount = Grant::parse_amount(&amount.as_str().map_or_else(|| amount.to_string(), String::from))?;
    let grant = expires.iter().fold(Grant::new(&id, amount), |grant, date| grant.expires_on(date));
    let Granted { made, credit, .. } = limiter.grant(&client, &limit, &grant).await?;

    let (note, client) = (first_of_note(limiter, &client), labels(limiter, &client));
    if made {
        tracing::info!(?client, ?limit, amount, ?id, "an operator granted credit");
    }
    Ok(Json(json!({
        "client": client,
        "limit": limit,
        "amount": amount,
        "made": made,
        "credit": credit,
        "durable": limiter.accounts().durable(),
        "note": note,
    })))
}

pub(super) async fn report(
    State(server): State<Server>,
    JsonBody(query): JsonBody<ReportQuery>,
) -> Result<impl IntoResponse, Problem> {
    Ok(Json(server.limiter().report_page(&query).await?))
}
