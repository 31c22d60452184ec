//! What the wrapper can ask of a limiter.

use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use sluicegate::http::HttpLimiter;
use sluicegate::{Account, AccountUpdate, EventQuery, Grant, ReportQuery, Request, Settlement, Ticket};

use crate::answer::{Failure, encode};
use crate::decision;
use crate::incoming::{ExpressRequest, header_map};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Command {
    Http(Box<Exchange>),
    BodyLimit(Box<ExpressRequest>),
    Check(Request<'static>),
    /// With the most milliseconds to wait, if the caller says.
    Acquire(Request<'static>, Option<u64>),
    Peek(Request<'static>),
    Reset(Request<'static>),
    Settle(Ticket, Settlement),
    Renew(Ticket),
    SetAccount(String, String, Account),
    UpdateAccount(String, String, AccountUpdate),
    GetAccount(String, String),
    DeleteAccount(String, String),
    LookUp(Request<'static>),
    Top(usize),
    Bans,
    Pause(String, String),
    Resume(String),
    Events(EventQuery),
    Usage(Request<'static>),
    Grant(Request<'static>, TopUp),
    Report(ReportQuery),
    Ready,
    Metrics,
}

/// A request as the middleware meets it.
#[derive(Deserialize)]
struct Exchange {
    incoming: ExpressRequest,
    /// What the application's own code says of it.
    request: Request<'static>,
    /// The response's rate-limit headers so far.
    #[serde(default)]
    earlier: Vec<String>,
}

/// `Grant` in `src/types.ts`, with its amount and its date as text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopUp {
    limit: String,
    amount: String,
    id: String,
    expires: Option<String>,
}

pub(crate) async fn run(front: &HttpLimiter, command: &str) -> String {
    try_run(front, command).await.unwrap_or_else(|failure| encode::<()>(Err(failure)))
}

async fn try_run(front: &HttpLimiter, command: &str) -> Result<String, Failure> {
    let (limiter, policy) = (front.limiter(), front.policy());
    let accounts = limiter.accounts();
    Ok(match serde_json::from_str(command)? {
        Command::Http(exchange) => {
            let Exchange { incoming, request, earlier } = *exchange;
            let (decision, pricing) = incoming.decide(request, &policy).await?;
            decision::encode_priced(&decision, pricing, &policy, header_map(&earlier, |_| true))
        }
        Command::BodyLimit(incoming) => encode(Ok(incoming.body_limit(&policy))),
        Command::Check(request) => decision::encode(&limiter.check(&request).await?, &policy, HeaderMap::new()),
        Command::Acquire(request, ms) => {
            let decision = match ms {
                Some(ms) => limiter.wait_at_most(&request, Duration::from_millis(ms)).await?,
                None => limiter.wait(&request).await?,
            };
            decision::encode(&decision, &policy, HeaderMap::new())
        }
        Command::Peek(request) => decision::encode(&limiter.peek(&request).await?, &policy, HeaderMap::new()),
        Command::Reset(request) => encode(Ok(limiter.reset(&request).await?)),
        Command::Settle(ticket, settlement) => encode(Ok(limiter.settle(&ticket, &settlement).await?)),
        Command::Renew(ticket) => encode(Ok(limiter.renew(&ticket).await?)),
        Command::SetAccount(attribute, value, account) => {
            encode(accounts.set(&attribute, &value, account).await.map_err(Failure::from))
        }
        Command::UpdateAccount(attribute, value, update) => {
            encode(Ok(accounts.update(&attribute, &value, &update).await?))
        }
        Command::GetAccount(attribute, value) => {
            limiter.ready().await;
            match accounts.get(&attribute, &value) {
                None if !accounts.loaded() => return Err(Failure::store("the accounts in Redis are not loaded yet")),
                account => encode(Ok(account)),
            }
        }
        Command::DeleteAccount(attribute, value) => encode(Ok(accounts.delete(&attribute, &value).await?)),
        Command::LookUp(client) => encode(Ok(limiter.look_up(&client).await?)),
        Command::Top(count) => encode(Ok(limiter.top(count).await)),
        Command::Bans => encode(Ok(limiter.bans().await?)),
        Command::Pause(limit, time) => encode(Ok(limiter.pause(&limit, sluicegate::parse_duration(&time)?).await?)),
        Command::Resume(limit) => encode(Ok(limiter.resume(&limit).await?)),
        Command::Events(query) => encode(Ok(limiter.event_page(&query).await?)),
        Command::Usage(client) => encode(Ok(limiter.usage(&client).await?.to_usage_json())),
        Command::Grant(client, TopUp { limit, amount, id, expires }) => {
            let grant = Grant::new(&id, Grant::parse_amount(&amount)?);
            let grant = expires.iter().fold(grant, |grant, date| grant.expires_on(date));
            encode(Ok(limiter.grant(&client, &limit, &grant).await?))
        }
        Command::Report(query) => encode(Ok(limiter.report_page(&query).await?)),
        Command::Ready => {
            limiter.ready().await;
            encode(Ok(()))
        }
        Command::Metrics => encode(Ok(limiter.metrics())),
    })
}
