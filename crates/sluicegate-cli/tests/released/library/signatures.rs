//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! The exact types that functions take and give, which a call alone would leave to inference. The compiler does the
//! checking.

#![allow(dead_code, clippy::type_complexity, reason = "these are compiled and never run")]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use http::request::Parts;
use http::{HeaderMap, Response, StatusCode};
use sluicegate::http::{HttpLimiter, HttpPolicy, Incoming, RateLimitLayer, Rejection, RequestBody, ResponseBody};
use sluicegate::metrics::{Counts, Snapshot, StoreHealth};
use sluicegate::{
    Account, Accounts, Algorithm, Clock, Decision, Error, ErrorKind, Explanation, Guard, LimitBuilder, LimitDecision,
    LimitInfo, Limiter, ListedAccount, Policy, PolicyBuilder, Rate, Reason, Request, Settlement, Ticket,
};

/// A future must be `Send` to be awaited in a spawned task or an axum handler.
fn gives<T>(_: impl Future<Output = T> + Send) {}

fn yields<T>(_: impl Iterator<Item = T> + Send) {}

fn yields_again<T>(_: impl Iterator<Item = T> + Send + Clone) {}

fn yields_exactly<T>(_: impl ExactSizeIterator<Item = T> + Send) {}

fn limiter(limiter: &Limiter, request: &Request<'_>, requests: &[Request<'_>], ticket: &Ticket) {
    let _: fn(Policy) -> Result<Limiter, Error> = Limiter::new;
    let _: fn(Policy, Clock) -> Result<Limiter, Error> = Limiter::with_clock;
    let _: fn(&Limiter, Policy) -> Result<Limiter, Error> = Limiter::sharing_store;
    let _: fn(&Limiter, Policy) -> Result<(), Error> = Limiter::set_policy;
    let _: fn(&Limiter) -> Arc<Policy> = Limiter::policy;
    let _: fn(&Limiter) -> Accounts<'_> = Limiter::accounts;
    let _: fn(&Limiter, Ticket) -> Guard = Limiter::guard;
    let _: fn(&Limiter, &Request<'_>) -> Result<Explanation, Error> = Limiter::explain;
    let _: fn(&Limiter) -> String = Limiter::metrics;
    let _: fn(&Limiter) -> Snapshot = Limiter::snapshot;
    gives::<()>(limiter.ready());
    gives::<Result<Decision, Error>>(limiter.check(request));
    gives::<Result<Decision, Error>>(limiter.check_all(requests));
    gives::<Result<Decision, Error>>(limiter.peek(request));
    gives::<Result<Decision, Error>>(limiter.peek_all(requests));
    gives::<Result<Decision, Error>>(limiter.wait(request));
    gives::<Result<Decision, Error>>(limiter.usage(request));
    gives::<Result<(), Error>>(limiter.record(requests));
    gives::<Result<bool, Error>>(limiter.settle(ticket, &Settlement::new()));
    gives::<Result<bool, Error>>(limiter.renew(ticket));
    gives::<Result<Vec<String>, Error>>(limiter.reset(request));
    gives::<Result<(), Error>>(limiter.reset_limit(request, ""));
    gives::<Result<(), Error>>(limiter.ban("", "", Duration::ZERO));
    gives::<Result<(), Error>>(limiter.unban(request));

    let _: fn() -> Clock = Clock::system;
    let _: fn(u64) -> Clock = Clock::manual;
    let _: fn(&Clock, u64) = Clock::set;
    let _: fn(&Clock) -> u64 = Clock::now_ms;
    let _: fn(&Error) -> ErrorKind = Error::kind;
}

fn request<'a>(mut request: Request<'a>, text: &'a str) {
    let _: fn(Request<'a>, u64) -> Request<'a> = Request::cost;
    let _: fn(Request<'a>, &str, u64) -> Request<'a> = Request::cost_in;
    let _: fn(Request<'a>, &str, Rate) -> Request<'a> = Request::rate;
    let _: [fn(Request<'a>) -> Request<'a>; 2] = [Request::reserve, Request::without_ticket];
    let _: fn(Request<'a>) -> Request<'static> = Request::into_owned;
    let _: Option<&str> = request.get(text);
    yields::<(&str, &str)>(request.attributes());
    request.set(String::new(), Cow::Borrowed(text));
    let _: Request<'a> = request.with(text, String::new()).with(Cow::Borrowed(text), text);
}

/// A request that lives long serves where one that borrows briefly is wanted.
fn shorter<'a>(request: Request<'static>, incoming: Incoming<'static>) -> (Request<'a>, Incoming<'a>) {
    (request, incoming)
}

fn decision(decision: &Decision, explanation: &Explanation) {
    let _: [fn(&Decision) -> bool; 2] = [Decision::allowed, Decision::degraded];
    let _: fn(&Decision) -> Option<Duration> = Decision::retry_after;
    let _: fn(&Decision) -> Option<Reason> = Decision::reason;
    let _: fn(&Decision) -> Option<&Ticket> = Decision::ticket;
    yields_again::<&LimitDecision>(decision.limits());
    yields_again::<&LimitDecision>(decision.shadows());
    yields::<&str>(explanation.attributes());

    type Of = LimitDecision;
    let _: [fn(&Of) -> &str; 2] = [Of::name, Of::unit];
    let _: [fn(&Of) -> u64; 5] = [Of::limit, Of::used, Of::remaining, Of::cost, Of::amount];
    let _: [fn(&Of) -> Option<Duration>; 2] = [Of::retry_after, Of::window];
    let _: fn(&Of) -> bool = Of::allowed;
    let _: fn(&Of) -> Option<Reason> = Of::reason;
    let _: fn(&Of) -> Duration = Of::reset;
    let _: fn(&Of) -> Algorithm = Of::algorithm;
    let _: fn(&Of, usize) -> bool = Of::applies_to;
}

fn ticket(guard: Guard) {
    let _: fn(&Ticket) -> Duration = Ticket::lease;
    let _: fn(Settlement, u16) -> Settlement = Settlement::status;
    let _: fn(Settlement, u64) -> Settlement = Settlement::cost;
    let _: fn(Settlement, &str, u64) -> Settlement = Settlement::cost_in;
    let _: fn(&mut Guard, u16) = Guard::set_status;
    let _: fn(&mut Guard, &str, u64) = Guard::set_cost;
    gives::<Result<bool, Error>>(guard.settle());
}

fn policy<'a>(policy: &'a Policy, limit: LimitInfo<'a>) {
    let _: [fn(&str) -> Result<Policy, Error>; 2] = [Policy::from_toml, Policy::from_json];
    let _: [Result<Policy, Error>; 2] = [Policy::from_file(""), Policy::from_file(Path::new(""))];
    let _: fn(Policy, &str) -> Result<Policy, Error> = Policy::with_store;
    let _: [fn(&Policy) -> Vec<String>; 2] = [Policy::describe, Policy::warnings];
    let _: fn(&Policy) -> String = Policy::describe_store;
    let _: Option<LimitInfo<'a>> = policy.limit("");
    yields_exactly::<LimitInfo<'a>>(policy.limits());
    yields::<&'a Path>(policy.files());

    let _: [fn(LimitInfo<'a>) -> &'a str; 2] = [LimitInfo::name, LimitInfo::unit];
    let _: (Algorithm, Rate, bool) = (limit.algorithm(), limit.rate(), limit.is_shadow());
    yields_exactly::<&'a str>(limit.per());
    yields_exactly::<(&'a str, Rate)>(limit.tiers());

    const _: Rate = Rate::UNLIMITED;
    let _: fn(u64, Duration) -> Result<Rate, Error> = Rate::new;
    let _: fn(Rate) -> Option<u64> = Rate::amount;
    let _: fn(Rate) -> Option<Duration> = Rate::window;
    let _: fn(Algorithm) -> &'static str = Algorithm::name;

    type Of = LimitBuilder;
    let _: fn(&str, u64) -> Of = Of::concurrency;
    let _: fn(Of, u64) -> Of = Of::burst;
    let _: fn(Of, &str, u64) -> Of = Of::tier_burst;
    let _: fn(Of, u16) -> Of = Of::status;
    let _: fn(PolicyBuilder) -> Result<Policy, Error> = PolicyBuilder::build;
}

fn accounts(accounts: Accounts<'_>, account: &Account, listed: ListedAccount) {
    gives::<Result<(), Error>>(accounts.set("", "", Account::new()));
    gives::<Result<bool, Error>>(accounts.delete("", ""));
    let _: (Option<Account>, Option<ListedAccount>) = (accounts.get("", ""), accounts.find("", ""));
    let _: (Vec<String>, bool) = (accounts.attributes(), accounts.durable());
    let _: Result<Vec<ListedAccount>, Error> = accounts.list("", None, 1_usize);

    let _: fn(Account, &str, &str) -> Account = Account::with;
    let _: fn(Account, &str, Rate) -> Account = Account::rate;
    let _: fn(Account, SystemTime) -> Account = Account::rates_expire;
    let _: fn(Account, &str) -> Result<Account, Error> = Account::billing_day;
    yields::<(&str, &str)>(account.attributes());
    yields::<(&str, Rate)>(account.rates());

    let ListedAccount { attribute, label, id, from_file, account, .. } = listed;
    let _: ([String; 3], bool, Account) = ([attribute, label, id], from_file, account);
}

fn metrics(Snapshot { requests, limits, store, .. }: Snapshot) {
    let _: (Counts, BTreeMap<String, Counts>, StoreHealth) = (requests, limits, store);
    let _: [u64; 2] = [requests.admitted, requests.refused];
    let _: fn(&StoreHealth) -> bool = StoreHealth::is_up;
}

fn http<'a>(policy: &'a Arc<HttpPolicy>, incoming: Incoming<'a>, decision: &Decision) {
    let _: fn(Limiter) -> Result<RateLimitLayer, Error> = RateLimitLayer::new;
    let _: fn(Limiter) -> Result<HttpLimiter, Error> = HttpLimiter::new;
    let _: fn(&HttpLimiter) -> &Limiter = HttpLimiter::limiter;
    let _: fn(&HttpLimiter) -> Arc<HttpPolicy> = HttpLimiter::policy;
    let _: fn(&HttpLimiter, Policy) -> Result<(), Error> = HttpLimiter::set_policy;

    let _: fn(&HttpPolicy, IpAddr) -> bool = HttpPolicy::trusts;
    let _: fn(&HttpPolicy, IpAddr, &HeaderMap) -> IpAddr = HttpPolicy::client_address;
    let _: fn(&HttpPolicy, &Incoming<'_>) -> Option<usize> = HttpPolicy::body_limit;
    let _: fn(&HttpPolicy, &Decision, &mut HeaderMap) = HttpPolicy::write_headers;
    let _: fn(&HttpPolicy, &Decision) -> Response<String> = HttpPolicy::refusal;
    let _: fn(&HttpPolicy, &Rejection) -> Response<String> = HttpPolicy::rejection;
    let _: fn(&HttpPolicy, &mut Guard, StatusCode, &HeaderMap) = HttpPolicy::record;
    gives::<Result<Request<'a>, Rejection>>(policy.request(&incoming));
    gives::<RequestBody<Body>>(policy.read_body(&incoming, Body::empty()));
    gives::<Response<ResponseBody<Body>>>(policy.finish(decision, None, Response::new(Body::empty())));

    let _: fn(&'a str, &'a str, &'a HeaderMap, IpAddr) -> Incoming<'a> = Incoming::new;
    let _: fn(&'a Parts, IpAddr) -> Incoming<'a> = Incoming::from_parts;
    let _: [fn(Incoming<'a>, &'a str) -> Incoming<'a>; 2] = [Incoming::host, Incoming::route];
    let _: fn(Incoming<'a>, IpAddr) -> Incoming<'a> = Incoming::client;
    let _: fn(Incoming<'a>, &'a [u8]) -> Incoming<'a> = Incoming::body;
    let _: fn(&RequestBody<Body>) -> &[u8] = RequestBody::start;
    let _: fn(&Rejection) -> StatusCode = Rejection::status;
}
