//! Targets for what people write or save: policies, single values, account files and logs.

use std::cell::RefCell;
use std::fs;

use clap::Parser;
use sluicegate::{Account, AccountUpdate, EventQuery, Grant, Limiter, Policy, Rate, ReportQuery, Request, Settlement};

use super::{at_once, scratch};
use crate::replay::{self, Reader};

const METERED: &str = "limits.api = { per = 'user', rate = { default = '2/month', pro = '9/day' }, \
                       algorithm = 'fixed-window', metered = true }";

const OF_LOGS: &str = r#"
    http.trusted_proxies = ["10.0.0.0/8"]
    attributes.api_key = { query = "key", trust = "client" }
    attributes.session = { cookie = "id", trust = "client" }
    attributes.client = { first_of = ["api_key", "session", "user", "ip"] }
    limits.log = { per = "client", rate = "2/min", refund_on = ["5xx"], ban = "1min" }
    limits.bucket = { per = ["ip", "route"], rate = "1/s", algorithm = "token-bucket", when.path = "/a/{id}" }
    limits.month = { per = [], rate = "9/month", algorithm = "fixed-window", time_zone = "America/New_York" }
    limits.tokens = { per = "host", rate = "9/h", algorithm = "sliding-window", unit = "tokens" }"#;

fn ann() -> Request<'static> {
    let attributes = [("user", "ann"), ("ip", "192.0.2.1"), ("method", "POST"), ("path", "/v1/a"), ("tier", "pro")];
    attributes.into_iter().fold(Request::new(), |request, (name, value)| request.with(name, value))
}

fn decide(limiter: &Limiter, request: &Request<'_>) {
    _ = limiter.explain(request).map(|explanation| explanation.to_string());
    for _ in 0..3 {
        let ticket = at_once(limiter.check(request)).ok().and_then(|decision| decision.ticket().cloned());
        ticket.inspect(|ticket| _ = at_once(limiter.settle(ticket, &Settlement::new())));
    }
}

/// A policy that loads must also decide. One that names files is not opened, since it could name any.
pub(super) fn policy(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Ok(policy) = Policy::from_toml(&text).or_else(|_| Policy::from_json(&text)) else { return };
    _ = (policy.describe(), policy.warnings());
    if policy.files().next().is_none()
        && let Ok(limiter) = policy.for_dry_run().and_then(Limiter::new)
    {
        decide(&limiter, &ann());
    }
}

/// Rates, durations, dates, tickets, and the JSON bodies of the APIs.
pub(super) fn values(bytes: &[u8]) {
    let (text, limiter) = (String::from_utf8_lossy(bytes), Limiter::new(METERED.parse().unwrap()).unwrap());
    if let Ok(rate) = text.parse::<Rate>() {
        assert_eq!(rate.to_string().parse::<Rate>().unwrap(), rate);
        decide(&limiter, &ann().rate("api", rate));
    }
    _ = sluicegate::parse_duration(&text);
    _ = text.parse().map(|ticket| at_once(limiter.settle(&ticket, &Settlement::new())));
    let grant = Grant::new("id", Grant::parse_amount(&text).unwrap_or(1));
    _ = at_once(limiter.grant(&Request::new().with("user", "ann"), "api", &grant.expires_on(&text)));
    _ = serde_json::from_str::<Request<'_>>(&text).map(|request| decide(&limiter, &request));
    _ = serde_json::from_str::<Account>(&text).map(|own| at_once(limiter.accounts().set("user", "ann", own)));
    _ = serde_json::from_str::<AccountUpdate>(&text).map(|own| at_once(limiter.accounts().update("user", "ann", &own)));
    decide(&limiter, &ann());
    _ = serde_json::from_str::<EventQuery>(&text).map(|query| at_once(limiter.event_page(&query)));
    _ = serde_json::from_str::<ReportQuery>(&text).map(|query| at_once(limiter.report_page(&query)));
}

pub(super) fn accounts(bytes: &[u8]) {
    let file = scratch("accounts.csv");
    fs::write(&file, bytes).unwrap();
    if let Ok(limiter) = Limiter::new(format!("accounts.files = ['{}']\n{METERED}", file.display()).parse().unwrap()) {
        decide(&limiter, &ann());
    }
    fs::remove_file(file).unwrap();
}

/// The log formats alone, which is many times quicker than a whole replay.
pub(super) fn lines(bytes: &[u8]) {
    const FIELDS: [&str; 3] = ["a=http_x_forwarded_for", "b=query.k", "c=request.host"];
    thread_local!(static READER: RefCell<Reader> = Reader::new(&[], &FIELDS, &["n=n", "n=body_bytes_sent"]).into());
    READER.with_borrow_mut(|reader| reader.count(&String::from_utf8_lossy(bytes)));
}

/// A whole replay. A first line that starts with `!` is a `--log-format`.
pub(super) fn log(bytes: &[u8]) {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: replay::Args,
    }
    let described =
        bytes.strip_prefix(b"!").and_then(|rest| rest.split_at_checked(rest.iter().position(|b| *b == b'\n')?));
    let files = ["policy.toml", "report.html", "log"].map(|name| scratch(name).display().to_string());
    let [policy, report, log] = &files;
    for (file, contents) in [(policy, OF_LOGS.as_bytes()), (report, b""), (log, described.map_or(bytes, |own| own.1))] {
        fs::write(file, contents).unwrap();
    }
    let layout = described.map(|(layout, _)| format!("--log-format={}", String::from_utf8_lossy(layout)));
    let flags = ["replay", "--config", policy, "--html", report, "--cost", "tokens=tokens", "--reorder", "4", log];
    _ = Command::try_parse_from(flags.into_iter().chain(layout.as_deref()))
        .map(|command| replay::run(command.args, std::io::sink()));
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
}
