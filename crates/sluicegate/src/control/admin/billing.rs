//! `POST /v1/admin/grant` and `POST /v1/admin/report`.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::clients::Attributes;
use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};
use crate::events::Labels;
use crate::{Grant, Granted, ReportQuery};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TopUp {
    #[serde(default)]
    attributes: Attributes,
    limit: String,
    /// In the limit's unit: a number, or text such as `5,000` or `5k`.
    #[schemars(extend("type" = ["integer", "string"], "minimum" = 1))]
    amount: Value,
    /// Up to 256 bytes, such as an invoice's id.
    #[schemars(length(min = 1))]
    id: String,
    /// An ISO 8601 time, or a date for its start in the limit's time zone. Left out, the credit lasts.
    expires: Option<String>,
}

/// The grant was made, now or before.
#[derive(Serialize, JsonSchema)]
pub(super) struct GrantReply {
    /// The client's attributes, with credentials masked.
    client: Labels,
    limit: String,
    amount: u64,
    /// False if the client has had this grant before, so that nothing was added.
    made: bool,
    /// All the credit that the client now has under the limit.
    credit: u64,
    /// False with the memory store, where it lasts only until a restart.
    durable: bool,
    /// Advice, when the client may have been misnamed.
    note: Option<String>,
}

pub(super) async fn grant(
    State(control): State<Control>,
    JsonBody(body): JsonBody<TopUp>,
) -> Result<Json<GrantReply>, Problem> {
    let TopUp { attributes, limit, amount, id, expires } = body;
    let (limiter, client) = (control.limiter(), attributes.named(&control).await?);
    let amount = Grant::parse_amount(&amount.as_str().map_or_else(|| amount.to_string(), String::from))?;
    let grant = expires.iter().fold(Grant::new(&id, amount), |grant, date| grant.expires_on(date));
    let Granted { made, credit, .. } = limiter.grant_named(&client, &limit, &grant).await?;

    let (note, client) = (limiter.first_of_note(&client.request), limiter.labels_of(&client.request));
    if made {
        tracing::info!(?client, ?limit, amount, ?id, "an operator granted credit");
    }
    Ok(Json(GrantReply { client, limit, amount, made, credit, durable: limiter.accounts().durable(), note }))
}

pub(super) async fn report(
    State(control): State<Control>,
    JsonBody(query): JsonBody<ReportQuery>,
) -> Result<Json<impl Serialize + JsonSchema>, Problem> {
    Ok(Json(control.limiter().report_page(&query).await?))
}
