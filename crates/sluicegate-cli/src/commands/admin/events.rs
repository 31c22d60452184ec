//! `sluicegate events`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use sluicegate::EventQuery;

use super::api::Target;
use super::print::{client_in, items, text};
use super::{Pair, object, pair};

/// The pause before `--follow` asks again a server that has failed.
const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "Example: sluicegate events tenant=acme --since 2h --follow\n\nWith --json, each line is one event."
)]
pub(crate) struct Args {
    /// Only those about a client with these attributes
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    attributes: Vec<Pair>,
    /// From this time: 2027-01-31, 2027-01-31T18:00:00Z, or an age such as 2h. Without an offset it is in UTC
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time, and not including it
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Go on printing events as they come
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    target: Target,
}

pub(super) async fn run(Args { attributes, since, until, follow, target }: Args) -> Result<()> {
    let mut query = json!({"attributes": object(&attributes)?, "since": since, "until": until});
    // A wrong time is the user's to mend whether or not a server answers.
    drop(serde_json::from_value::<EventQuery>(query.clone())?);
    let (mut page, mut found_any) = (target.call(Method::POST, "events", query.clone()).await?, false);
    loop {
        for event in items(&page["events"]) {
            let line = if target.json { event.to_string() } else { in_words(event) };
            match writeln!(io::stdout(), "{line}") {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                outcome => outcome?,
            }
            found_any = true;
        }
        if page["more"] != true {
            let Some(pause_ms) = page["poll_ms"].as_u64().filter(|_| follow) else { break };
            tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        }
        query["after"] = page["next"].take();
        page = if follow {
            insist(&target, &query).await
        } else {
            target.call(Method::POST, "events", query.clone()).await?
        };
    }
    if !found_any && !target.json {
        writeln!(io::stdout(), "No events were found.")?;
    }
    Ok(())
}

/// Asks until the server answers, so that following outlasts its restart or an outage of Redis.
async fn insist(target: &Target, query: &Value) -> Value {
    let mut has_warned = false;
    loop {
        match target.call(Method::POST, "events", query.clone()).await {
            Ok(page) => return page,
            Err(error) if !std::mem::replace(&mut has_warned, true) => eprintln!("warning: {error:#}; trying again"),
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn in_words(event: &Value) -> String {
    let field = |name: &str| text(&event[name]);
    let (client, limit) = (client_in(event), field("limit"));
    let words = match event["type"].as_str() {
        Some("threshold") => {
            let [percent, used, rate, unit] = ["percent", "used", "rate", "unit"].map(field);
            format!("{client} reached {percent}% of {limit}: {used} of {rate} {unit}")
        }
        Some("ban") => format!("{client} is banned by {limit} until {}", time(&event["until"])),
        Some("admin") => {
            let [action, who, before, after] = ["action", "who", "before", "after"].map(field);
            let under = if event["limit"].is_null() { String::new() } else { format!(" under {limit}") };
            format!("{client} {action}{under} by {who}: {} -> {}", printable(&before), printable(&after))
        }
        Some("refusals") => {
            let count = |entry| format!("{} {} by {}", client_in(entry), text(&entry["count"]), text(&entry["limit"]));
            items(&event["clients"]).map(count).collect::<Vec<_>>().join(", ")
        }
        _ => printable(&event.to_string()),
    };
    format!("{}  {:<9}  {words}", time(&event["timestamp"]), field("type"))
}

/// JSON leaves some control characters as they are, and a terminal would act on them.
fn printable(json: &str) -> String {
    text(&json.into())
}

/// To the second, so that the lines align.
fn time(value: &Value) -> String {
    let time = text(value);
    time.split_once('.').map_or_else(|| time.clone(), |(seconds, _)| format!("{seconds}Z"))
}
