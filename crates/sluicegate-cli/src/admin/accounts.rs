//! `/v1/admin/accounts`: how a billing system tells the limiter who pays for what.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use sluicegate::Account;

use super::clients::{Reply, is_masked, unknown_mask};
use crate::problem::{JsonBody, Problem};
use crate::server::Server;

const MAX_PAGE: usize = 1000;
const NOT_DURABLE: &str = "The store is in memory, so this account lasts only until a restart.";

/// An attribute and its value.
type Named = Result<Path<(String, String)>, PathRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    after: Option<String>,
    count: Option<usize>,
}

pub(super) async fn attributes(State(server): State<Server>) -> Reply {
    check_loaded(&server)?;
    Ok(Json(json!({"attributes": server.limiter().accounts().attributes()})))
}

pub(super) async fn list(
    State(server): State<Server>,
    attribute: Result<Path<String>, PathRejection>,
    page: Result<Query<Page>, QueryRejection>,
) -> Reply {
    let (Path(attribute), Query(page)) = (attribute?, page?);
    let count @ 1..=MAX_PAGE = page.count.unwrap_or(100) else {
        return Err(Problem::bad_request(format!("`count` is from 1 to {MAX_PAGE}")));
    };
    check_loaded(&server)?;
    let mut accounts = list_off_thread(server, attribute, page.after, count + 1).await?;
    let next = (accounts.len() > count).then(|| accounts[count - 1].id.clone());
    accounts.truncate(count);
    Ok(Json(json!({"accounts": accounts, "next": next})))
}

pub(super) async fn get(State(server): State<Server>, named: Named) -> Reply {
    let (attribute, value) = unmasked(&server, named).await?;
    let found = server.limiter().accounts().find(&attribute, &value);
    if found.is_none() {
        check_loaded(&server)?;
    }
    Ok(Json(json!(found.ok_or_else(no_account)?)))
}

pub(super) async fn set(State(server): State<Server>, named: Named, JsonBody(account): JsonBody<Account>) -> Reply {
    let (attribute, value) = unmasked(&server, named).await?;
    let accounts = server.limiter().accounts();
    accounts.set(&attribute, &value, account).await?;
    let overtaken = || Problem::new(StatusCode::CONFLICT, "another call deleted the account as soon as it was set");
    let listed = accounts.find(&attribute, &value).ok_or_else(overtaken)?;
    tracing::debug!(attribute = ?listed.attribute, account = ?listed.label, "an account was set");
    let mut reply = json!(listed);
    reply["durable"] = accounts.durable().into();
    if !accounts.durable() {
        reply["note"] = NOT_DURABLE.into();
    }
    Ok(Json(reply))
}

pub(super) async fn delete(State(server): State<Server>, named: Named) -> Result<StatusCode, Problem> {
    let (attribute, value) = unmasked(&server, named).await?;
    let accounts = server.limiter().accounts();
    if accounts.delete(&attribute, &value).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    Err(match accounts.find(&attribute, &value) {
        Some(listed) if listed.from_file => Problem::new(
            StatusCode::CONFLICT,
            "this account comes from one of the policy's files; remove its row there",
        ),
        _ => no_account(),
    })
}

/// A masked label is the start of an account's id, so a listing from there finds the account.
async fn unmasked(server: &Server, named: Named) -> Result<(String, String), Problem> {
    let Path((attribute, value)) = named?;
    if !is_masked(&value) {
        return Ok((attribute, value));
    }
    let just_before = value.clone() + &"0".repeat(64 - 12);
    let first = list_off_thread(server.clone(), attribute.clone(), Some(just_before), 1).await?.pop();
    let id = first.map(|listed| listed.id).filter(|id| id.starts_with(&value));
    let seen = || server.activity().unmask(server.limiter(), &attribute.to_ascii_lowercase(), &value);
    let value = id.or_else(seen).ok_or_else(|| unknown_mask(&value))?;
    Ok((attribute, value))
}

/// A listing reads every account of the attribute, which must not hold up decisions.
async fn list_off_thread(
    server: Server,
    attribute: String,
    after: Option<String>,
    count: usize,
) -> Result<Vec<sluicegate::ListedAccount>, Problem> {
    let list = move || server.limiter().accounts().list(&attribute, after.as_deref(), count);
    let stopped = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down");
    Ok(tokio::task::spawn_blocking(list).await.map_err(stopped)??)
}

/// Until then, "there is none" could be untrue.
fn check_loaded(server: &Server) -> Result<(), Problem> {
    match server.limiter().accounts().loaded() {
        true => Ok(()),
        false => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the accounts in Redis are not loaded yet")),
    }
}

fn no_account() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such account")
}
