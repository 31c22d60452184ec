//! Support questions: why a client is refused, and how to free or ban it.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::bounds::MAX_WINDOW_MS;
use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};
use crate::events::{Labels, Time};
use crate::limiter::{Cleared, Fleet, Lifted, Named, Sought};
use crate::request::Text;
use crate::{Bans, Error, LookUp, Request};

/// A client's attributes, written as for `/v1/check`. A credential may be given as it is shown.
#[derive(Default, JsonSchema)]
#[schemars(rename = "ClientAttributes")]
pub(super) struct Attributes(#[schemars(with = "BTreeMap<String, Text>")] Request<'static>);

/// Give `attributes` or `name`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Who {
    attributes: Option<Attributes>,
    /// A value of any attribute, or `attribute=value`.
    name: Option<String>,
    /// Adds each metered limit's usage on the last 30 days.
    #[serde(default)]
    days: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reset {
    #[serde(default)]
    attributes: Attributes,
    /// Only this limit, which may be one that everyone shares.
    limit: Option<String>,
    /// Says what would be cleared, and changes nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewBan")]
pub(super) struct Ban {
    /// Exactly one.
    attributes: Attributes,
    #[schemars(range(min = 1, max = MAX_WINDOW_MS))]
    duration_ms: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Unban {
    attributes: Attributes,
    /// Also forgets its usage under each limit that had banned it, which would otherwise ban it again.
    #[serde(default)]
    reset: bool,
}

/// The client was reset, or in a dry run would be.
#[derive(Serialize, JsonSchema)]
pub(super) struct ResetReply {
    client: Labels,
    limits: Vec<SmolStr>,
    cleared: Vec<Cleared>,
    /// Whether anything still stops it. Null in a dry run.
    now: Option<LookUp>,
    /// Advice, when the client may have been misnamed.
    note: Option<String>,
}

/// The ban is in force.
#[derive(Serialize, JsonSchema)]
pub(super) struct BanReply {
    client: Labels,
    duration_ms: u64,
    until: Time,
    /// False with the memory store, where it lasts only until a restart.
    durable: bool,
    /// Advice, when the client may have been misnamed.
    note: Option<String>,
}

/// The client has no ban under this name. `now` says whether anything else still stops it.
#[derive(Serialize, JsonSchema)]
pub(super) struct UnbanReply {
    client: Labels,
    /// It is empty if there was no ban.
    lifted: Vec<Lifted>,
    /// What `reset` cleared.
    cleared: Vec<Cleared>,
    now: LookUp,
}

pub(super) async fn usage(
    State(control): State<Control>,
    JsonBody(body): JsonBody<Who>,
) -> Result<Json<LookUp>, Problem> {
    let sought = match (&body.attributes, body.name.as_deref().map(str::trim)) {
        (Some(Attributes(client)), None) => Sought::Client(client),
        (None, Some(name)) if !name.is_empty() => Sought::Name(name),
        _ => return Err(Problem::bad_request("name the client by either `attributes` or `name`")),
    };
    let found = control.limiter().seek(sought, body.days).await;
    if let (Err(_), Some(attributes)) = (&found, &body.attributes) {
        attributes.named(&control).await?;
    }
    Ok(Json(found?))
}

pub(super) async fn reset(
    State(control): State<Control>,
    JsonBody(Reset { attributes, limit, dry_run }): JsonBody<Reset>,
) -> Result<Json<ResetReply>, Problem> {
    let (limiter, (named, fleet)) = (control.limiter(), attributes.identified(&control).await?);
    let cleared = limiter.reset_named(&named, limit.as_deref(), dry_run).await?;
    if cleared.is_empty() && !dry_run {
        let known = limiter.counting_attributes().join(", ");
        let advice = "Its look-up shows whose counters it has";
        return Err(Problem::bad_request(format!(
            "no limit counts this client; name it by one or more of: {known}. {advice}"
        )));
    }
    let (client, limits) = (limiter.labels_of(&named.request), cleared.iter().map(|own| own.limit.clone()).collect());
    if !dry_run {
        tracing::info!(?client, ?limits, "an operator reset a client");
    }
    let now = if dry_run { None } else { Some(limiter.look_up_among(&attributes.0, &fleet, false).await?) };
    Ok(Json(ResetReply { client, limits, cleared, now, note: limiter.first_of_note(&named.request) }))
}

pub(super) async fn bans(State(control): State<Control>) -> Result<Json<Bans>, Problem> {
    Ok(Json(control.limiter().bans().await?))
}

pub(super) async fn ban(
    State(control): State<Control>,
    JsonBody(Ban { attributes, duration_ms }): JsonBody<Ban>,
) -> Result<Json<BanReply>, Problem> {
    let (limiter, Named { request, .. }) = (control.limiter(), attributes.named(&control).await?);
    let [(attribute, value)] = request.attributes().collect::<Vec<_>>()[..] else {
        return Err(Problem::bad_request("a ban is on one value of one attribute; give exactly one"));
    };
    let note = limiter.ban_advice(attribute, value).await.map(|why| format!("This may stop nobody: {why}"));
    let until = Time(limiter.now_ms().saturating_add(duration_ms));
    limiter.ban(attribute, value, Duration::from_millis(duration_ms)).await?;
    let client = limiter.labels_of(&request);
    tracing::info!(?client, duration_ms, "an operator banned a client");
    Ok(Json(BanReply { client, duration_ms, until, durable: limiter.accounts().durable(), note }))
}

pub(super) async fn unban(
    State(control): State<Control>,
    JsonBody(Unban { attributes, reset }): JsonBody<Unban>,
) -> Result<Json<UnbanReply>, Problem> {
    let (limiter, (named, fleet)) = (control.limiter(), attributes.identified(&control).await?);
    if named.request.attributes().next().is_none() {
        return Err(Problem::bad_request("name the client by one attribute or more"));
    }
    let (lifted, cleared) = limiter.unban_named(&named, reset).await?;
    let client = limiter.labels_of(&named.request);
    if !lifted.is_empty() {
        tracing::info!(?client, "an operator lifted a client's bans");
    }
    Ok(Json(UnbanReply { client, lifted, cleared, now: limiter.look_up_among(&attributes.0, &fleet, false).await? }))
}

impl Attributes {
    pub(super) async fn named(&self, control: &Control) -> Result<Named<'static>, Problem> {
        named(control, &self.0).await
    }

    /// The client as a look-up would find it, and what that rests on, which a remedy may erase.
    async fn identified(&self, control: &Control) -> Result<(Named<'static>, Fleet), Problem> {
        let (limiter, client) = (control.limiter(), &self.0);
        let fleet = limiter.with_banned(limiter.fleet().await).await;
        limiter.unmask(client, &fleet).map_err(not_found)?;
        Ok((limiter.identify(client, &fleet)?.named, fleet))
    }
}

/// Lets an operator paste a credential as it is shown.
pub(super) async fn named(control: &Control, client: &Request<'_>) -> Result<Named<'static>, Problem> {
    control.limiter().name(client).await.map_err(not_found)
}

fn not_found(unknown_mask: Error) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, unknown_mask.to_string())
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let body = json!({"attributes": Value::deserialize(deserializer)?});
        Request::deserialize(body).map(Self).map_err(serde::de::Error::custom)
    }
}
