//! `/v1/admin/accounts`: how a billing system tells the limiter who pays for what.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::NoContent;
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::count_within;
use crate::control::Control;
use crate::control::problem::{JsonBody, Problem};
use crate::events::Labels;
use crate::limiter::{NO_ACCOUNT, Saved};
use crate::{Account, AccountUpdate, ListedAccount, Request};

const MAX_PAGE: usize = 1000;
const NOT_DURABLE: &str = "The store is in memory, so this account lasts only until a restart.";
const REPLACED_ROW: &str = "Its row in the account file no longer counts, until this account is deleted.";

type Named = Result<Path<Name>, PathRejection>;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Name {
    #[schemars(example = &"tenant")]
    attribute: String,
    /// In clear, or as `sha256:` and its digest in hex, which keeps a credential out of URLs.
    #[schemars(example = &"acme")]
    value: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Attribute {
    #[schemars(example = &"tenant")]
    attribute: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    /// The `next` of the page before.
    after: Option<String>,
    /// The default is 100.
    #[schemars(range(min = 1, max = MAX_PAGE))]
    count: Option<usize>,
}

/// The attributes that have accounts.
#[derive(Serialize, JsonSchema)]
pub(super) struct AccountAttributes {
    /// In the order they are looked up.
    attributes: Vec<String>,
}

/// An account, and what it is the account of.
#[derive(Serialize, JsonSchema)]
pub(super) struct ShownAccount {
    #[serde(flatten)]
    listed: ListedAccount,
    /// What to show people in place of the account's attributes that are credentials, if it has any.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    masked: Labels,
}

/// A page of accounts, in the order of their ids.
#[derive(Serialize, JsonSchema)]
pub(super) struct AccountPage {
    accounts: Vec<ShownAccount>,
    /// The `after` of the next page, if there is one.
    next: Option<String>,
}

/// The account as it now is. With Redis, it is in force on every instance within two seconds.
#[derive(Serialize, JsonSchema)]
pub(super) struct SavedAccount {
    #[serde(flatten)]
    shown: ShownAccount,
    /// False with the memory store, where it lasts only until a restart.
    durable: bool,
    /// False if it was so already.
    changed: bool,
    /// The fields that it had and no longer has, if there are any. Credentials are masked.
    dropped: Option<Account>,
    /// Likely slips, such as a tier or an attribute that the policy does not know. The change is made all the same.
    warnings: Vec<String>,
    /// Says in words if it is not durable, or has taken the place of a file's row.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(super) async fn attributes(State(control): State<Control>) -> Result<Json<AccountAttributes>, Problem> {
    check_loaded(&control)?;
    Ok(Json(AccountAttributes { attributes: control.limiter().accounts().attributes() }))
}

pub(super) async fn list(
    State(control): State<Control>,
    attribute: Result<Path<Attribute>, PathRejection>,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<AccountPage>, Problem> {
    let (Path(Attribute { attribute }), Query(page)) = (attribute?, page?);
    let count = count_within(page.count, 100, MAX_PAGE)?;
    check_loaded(&control)?;
    let mut accounts = list_off_thread(control.clone(), attribute, page.after, count + 1).await?;
    let next = (accounts.len() > count).then(|| accounts[count - 1].id.clone());
    accounts.truncate(count);
    let accounts = accounts.into_iter().map(|listed| shown(&control, listed)).collect();
    Ok(Json(AccountPage { accounts, next }))
}

pub(super) async fn get(State(control): State<Control>, named: Named) -> Result<Json<ShownAccount>, Problem> {
    let (attribute, value) = unmasked(&control, named).await?;
    let found = control.limiter().accounts().find(&attribute, &value);
    if found.is_none() {
        check_loaded(&control)?;
    }
    Ok(Json(shown(&control, found.ok_or_else(no_account)?)))
}

pub(super) async fn set(
    State(control): State<Control>,
    named: Named,
    JsonBody(account): JsonBody<Account>,
) -> Result<Json<SavedAccount>, Problem> {
    let (attribute, value) = unmasked(&control, named).await?;
    let saved = control.limiter().accounts().replace(&attribute, &value, account).await?;
    reply(&control, &attribute, &value, saved)
}

pub(super) async fn update(
    State(control): State<Control>,
    named: Named,
    JsonBody(update): JsonBody<AccountUpdate>,
) -> Result<Json<SavedAccount>, Problem> {
    let (attribute, value) = unmasked(&control, named).await?;
    let saved = control.limiter().accounts().patch(&attribute, &value, &update).await?;
    reply(&control, &attribute, &value, saved.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, NO_ACCOUNT))?)
}

fn reply(control: &Control, attribute: &str, value: &str, saved: Saved) -> Result<Json<SavedAccount>, Problem> {
    let (accounts, Saved { account, dropped, changed, replaced_row, warnings }) = (control.limiter().accounts(), saved);
    let overtaken = || Problem::new(StatusCode::CONFLICT, "another call deleted the account as soon as it was set");
    let listed = ListedAccount { account, ..accounts.find(attribute, value).ok_or_else(overtaken)? };
    tracing::debug!(attribute = ?listed.attribute, account = ?listed.label, "an account was set");
    let durable = accounts.durable();
    let notes = [(!durable && !listed.from_file).then_some(NOT_DURABLE), replaced_row.then_some(REPLACED_ROW)];
    let note = notes.into_iter().flatten().map(String::from).reduce(|all, note| format!("{all} {note}"));
    let dropped = dropped
        .map(|fields| masks(control, &fields).iter().fold(fields, |fields, (name, mask)| fields.with(name, mask)));
    Ok(Json(SavedAccount { shown: shown(control, listed), durable, changed, dropped, warnings, note }))
}

fn shown(control: &Control, listed: ListedAccount) -> ShownAccount {
    ShownAccount { masked: masks(control, &listed.account), listed }
}

fn masks(control: &Control, account: &Account) -> Labels {
    let policy = control.limiter().policy();
    let credentials = account.attributes().filter(|(name, _)| policy.is_credential(name));
    credentials.map(|(name, value)| (name, policy.shown_as_given(name, value))).collect()
}

pub(super) async fn delete(State(control): State<Control>, named: Named) -> Result<NoContent, Problem> {
    let (attribute, value) = unmasked(&control, named).await?;
    let accounts = control.limiter().accounts();
    if accounts.delete(&attribute, &value).await? {
        return Ok(NoContent);
    }
    Err(match accounts.find(&attribute, &value) {
        Some(listed) if listed.from_file => Problem::new(
            StatusCode::CONFLICT,
            "this account comes from one of the policy's files; remove its row there",
        ),
        _ => no_account(),
    })
}

async fn unmasked(control: &Control, named: Named) -> Result<(String, String), Problem> {
    let Path(Name { attribute, value }) = named?;
    let client = super::clients::named(control, &Request::new().with(&*attribute, &*value)).await?;
    let value = client.request.get(&attribute).map_or(value, String::from);
    Ok((attribute, value))
}

/// A listing reads every account of the attribute, which must not hold up decisions.
async fn list_off_thread(
    control: Control,
    attribute: String,
    after: Option<String>,
    count: usize,
) -> Result<Vec<ListedAccount>, Problem> {
    let list = move || control.limiter().accounts().list(&attribute, after.as_deref(), count);
    let stopped = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down");
    Ok(tokio::task::spawn_blocking(list).await.map_err(stopped)??)
}

/// Until then, "there is none" could be untrue.
fn check_loaded(control: &Control) -> Result<(), Problem> {
    match control.limiter().accounts().loaded() {
        true => Ok(()),
        false => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the accounts in Redis are not loaded yet")),
    }
}

fn no_account() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such account")
}
