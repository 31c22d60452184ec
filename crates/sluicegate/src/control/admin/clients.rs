//! Support questions: where a client stands, and how to free or ban it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};
use crate::request::Text;
use crate::{Account, Limiter, Request};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Who {
    attributes: Attributes,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reset {
    #[serde(default)]
    attributes: Attributes,
    /// Only this limit, which may be one that everyone shares.
    limit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ban {
    attributes: Attributes,
    duration_ms: u64,
}

/// A client's attributes, such as `{"user": "u1"}`. A null is an attribute left out.
#[derive(Default, JsonSchema)]
pub(super) struct Attributes(#[schemars(with = "BTreeMap<String, Text>")] Request<'static>);

pub(super) async fn usage(State(control): State<Control>, JsonBody(body): JsonBody<Who>) -> Reply {
    let (limiter, client) = (control.limiter(), body.attributes.unmasked(&control)?);
    let mut usage = limiter.usage(&client).await?.to_usage_json();
    usage["client"] = json!(labels(limiter, &client));
    usage["account"] = json!(account_labels(limiter, &client));
    usage["note"] = json!(first_of_note(limiter, &client));
    Ok(Json(usage))
}

pub(super) async fn reset(State(control): State<Control>, JsonBody(body): JsonBody<Reset>) -> Reply {
    let (limiter, client) = (control.limiter(), body.attributes.unmasked(&control)?);
    let limits = match body.limit {
        Some(limit) => limiter.reset_limit(&client, &limit).await.map(|()| vec![limit])?,
        None => limiter.reset(&client).await?,
    };
    if limits.is_empty() {
        let known = naming_attributes(limiter).join(", ");
        return Err(Problem::bad_request(format!("no limit counts this client; name it by one or more of: {known}")));
    }
    let (note, client) = (first_of_note(limiter, &client), labels(limiter, &client));
    tracing::info!(?client, ?limits, "an operator reset a client");
    Ok(Json(json!({"client": client, "limits": limits, "note": note})))
}

pub(super) async fn ban(State(control): State<Control>, JsonBody(body): JsonBody<Ban>) -> Reply {
    let (limiter, client) = (control.limiter(), body.attributes.unmasked(&control)?);
    let [(attribute, value)] = client.attributes().collect::<Vec<_>>()[..] else {
        return Err(Problem::bad_request("a ban is on one value of one attribute; give exactly one"));
    };
    limiter.ban(attribute, value, Duration::from_millis(body.duration_ms)).await?;
    let client = labels(limiter, &client);
    tracing::info!(?client, duration_ms = body.duration_ms, "an operator banned a client");
    Ok(Json(json!({"client": client, "duration_ms": body.duration_ms, "durable": limiter.accounts().durable()})))
}

pub(super) async fn unban(State(control): State<Control>, JsonBody(body): JsonBody<Who>) -> Reply {
    let (limiter, client) = (control.limiter(), body.attributes.unmasked(&control)?);
    if client.attributes().next().is_none() {
        return Err(Problem::bad_request("name the client by one attribute or more"));
    }
    limiter.unban(&client).await?;
    let client = labels(limiter, &client);
    tracing::info!(?client, "an operator lifted a client's bans");
    Ok(Json(json!({"client": client})))
}

pub(super) type Reply = Result<Json<Value>, Problem>;

/// The attributes that an operator can name a client by.
pub(super) fn naming_attributes(limiter: &Limiter) -> Vec<String> {
    let policy = limiter.policy();
    let counted = policy.limits().flat_map(|limit| limit.per()).flat_map(|name| policy.sources_of(name));
    let (mut names, mut seen) = (counted.map(String::from).collect::<Vec<_>>(), BTreeSet::new());
    names.extend(limiter.accounts().attributes());
    names.retain(|name| seen.insert(name.clone()));
    names
}

/// Whether a value is a credential as it is shown: `sha256:` and the first 12 hex digits of its digest.
pub(super) fn is_masked(value: &str) -> bool {
    value.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 12 && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

pub(super) fn unknown_mask(label: &str) -> Problem {
    let detail =
        format!("{label} is a masked credential that this instance has not seen lately; give the value itself");
    Problem::new(StatusCode::NOT_FOUND, detail)
}

impl Attributes {
    /// Lets an operator paste a top client as it is shown.
    pub(super) fn unmasked(self, control: &Control) -> Result<Request<'static>, Problem> {
        let mut request = self.0.clone();
        for (name, label) in self.0.attributes().filter(|(_, value)| is_masked(value)) {
            let value = control.activity().unmask(control.limiter(), name, label).ok_or_else(|| unknown_mask(label))?;
            request.set(name.to_owned(), value);
        }
        Ok(request)
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let body = json!({"attributes": Value::deserialize(deserializer)?});
        Request::deserialize(body).map(Self).map_err(serde::de::Error::custom)
    }
}

/// `client=ann` is not the counter of `user=ann`, which an operator who has read `per = "client"` would not expect.
pub(super) fn first_of_note(limiter: &Limiter, client: &Request<'_>) -> Option<String> {
    let policy = limiter.policy();
    let (name, _) = client.attributes().find(|(name, _)| policy.sources_of(name) != [*name])?;
    let sources = policy.sources_of(name).join(", ");
    Some(format!("`{name}` is a `first_of`. Unless your code gives it a value, name the client by one of: {sources}."))
}

pub(super) fn labels(limiter: &Limiter, client: &Request<'_>) -> BTreeMap<String, String> {
    client.attributes().map(|(name, value)| (name.to_owned(), limiter.label(name, value))).collect()
}

/// What the client's own accounts add, which tells an operator whose a masked key is.
fn account_labels(limiter: &Limiter, client: &Request<'_>) -> BTreeMap<String, String> {
    let accounts: Vec<_> =
        client.attributes().filter_map(|(name, value)| limiter.accounts().get(name, value)).collect();
    let added = accounts.iter().flat_map(Account::attributes).filter(|(name, _)| client.get(name).is_none());
    added.map(|(name, value)| (name.to_owned(), limiter.label(name, value))).collect()
}
