//! `sluicegate usage`, `reset` and `unban`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::api::Target;
use super::print::{amount, client_in, items, note, text};
use super::{Pair, look_up, object, pair};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sluicegate usage user=ann tier=pro\n  sluicegate usage acme")]
pub(crate) struct Usage {
    /// The client's attributes, or any one value that it is known by
    #[arg(value_name = "NAME=VALUE", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(after_help = "Example: sluicegate reset ip=203.0.113.7 --limit login")]
pub(crate) struct Reset {
    /// The client's attributes
    #[arg(value_name = "NAME=VALUE", value_parser = pair, required_unless_present = "limit")]
    attributes: Vec<Pair>,
    /// Only under this limit, which may be one that everyone shares
    #[arg(long)]
    limit: Option<String>,
    /// On a terminal, do not ask before clearing a quota of a day or more
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(after_help = "Example: sluicegate unban ip=203.0.113.7 --reset")]
pub(crate) struct Unban {
    /// The client's attributes
    #[arg(value_name = "NAME=VALUE", value_parser = pair, required = true)]
    attributes: Vec<Pair>,
    /// Also forget the usage that earned a limit's ban, which would otherwise bring another
    #[arg(long)]
    reset: bool,
    /// On a terminal, do not ask before clearing a quota of a day or more
    #[arg(long, short, requires = "reset")]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

pub(super) async fn usage(Usage { names, target }: Usage) -> Result<()> {
    // A key in base64 ends in `=` signs, and is no name with a value.
    let body = match &names[..] {
        [name] if !name.trim_end_matches('=').contains('=') => json!({"name": name}),
        _ => {
            let pairs = names.iter().map(|text| pair(text)).collect::<Result<Vec<_>, _>>();
            json!({"attributes": object(&pairs.map_err(anyhow::Error::msg)?)?})
        }
    };
    target.print(&target.call(Method::POST, "usage", body).await?, look_up::in_words)
}

pub(super) async fn reset(Reset { attributes, limit, yes, target }: Reset) -> Result<()> {
    let body = json!({"attributes": object(&attributes)?, "limit": limit});
    if !yes {
        confirm(&target, body.clone(), |_| true).await?;
    }
    let in_words = |reply: &Value| {
        let limits: Vec<_> = items(&reply["limits"]).map(text).collect();
        let done = match items(&reply["cleared"]).any(had_something) {
            true => format!("Reset {} under {}.", client_in(reply), limits.join(", ")),
            false => format!("Nothing changed: {} had used nothing under {}.", client_in(reply), limits.join(", ")),
        };
        let is_stopped = ["refused", "partly-refused"].iter().any(|verdict| reply["now"]["verdict"] == *verdict);
        let still = if is_stopped { format!("Still: {}", look_up::headline(&reply["now"])) } else { String::new() };
        format!("{done}\n{}{still}{}", cleared(reply), note(reply))
    };
    target.print(&target.call(Method::POST, "reset", body).await?, in_words)
}

pub(super) async fn unban(Unban { attributes, reset, yes, target }: Unban) -> Result<()> {
    let mut body = json!({"attributes": object(&attributes)?});
    if reset {
        if !yes {
            confirm(&target, body.clone(), |own| own["was_banned"] == true).await?;
        }
        body["reset"] = true.into();
    }
    target.print(&target.call(Method::POST, "unban", body).await?, unbanned)
}

/// Asks a person before a reset clears what was used of a quota. A script is never asked.
async fn confirm(target: &Target, mut reset: Value, is_cleared: fn(&Value) -> bool) -> Result<()> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Ok(());
    }
    reset["dry_run"] = true.into();
    let plan = target.call(Method::POST, "reset", reset).await?;
    let quotas = items(&plan["cleared"]).filter(|own| own["is_quota"] == true && had_something(own) && is_cleared(own));
    let quotas: String = quotas.map(what_is_cleared).collect();
    if !quotas.is_empty() {
        write!(io::stderr(), "This clears a quota of a day or more, and cannot be undone:\n{quotas}Go on? [y/N] ")?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        let is_yes = ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes));
        ensure!(is_yes, "nothing was changed; `reset --limit NAME` clears one limit alone");
    }
    Ok(())
}

fn unbanned(reply: &Value) -> String {
    let lifted = |ban: &Value| {
        let by = if ban["limit"].is_null() { "an operator".into() } else { text(&ban["limit"]) };
        format!("Lifted the ban on {} by {by}.\n", client_in(ban))
    };
    let mut words: String = items(&reply["lifted"]).map(lifted).collect();
    if words.is_empty() {
        words = format!("Nothing changed: {} has no ban of its own.\n", client_in(reply));
    }
    words += &cleared(reply);
    let now = &reply["now"];
    if now["verdict"] != "no-such-client" {
        words += &look_up::headline(now);
    }
    let was_lifted = |row: &&Value| items(&reply["lifted"]).any(|ban| ban["limit"] == row["name"]);
    if let Some(full) = items(&now["limits"]).filter(was_lifted).find(|row| row["reason"].is_string()) {
        let limit = text(&full["name"]);
        words +=
            &format!("If it tries before then, {limit} bans it again. To let it in, reset it with --limit {limit}.\n");
    }
    words
}

fn had_something(cleared: &Value) -> bool {
    cleared["used"] != 0 || cleared["was_banned"] == true
}

fn cleared(reply: &Value) -> String {
    items(&reply["cleared"]).filter(|own| had_something(own)).map(what_is_cleared).collect()
}

fn what_is_cleared(cleared: &Value) -> String {
    let limit = text(&cleared["limit"]);
    let used = if cleared["used"].is_null() { "the usage".into() } else { amount(&cleared["used"], &cleared["unit"]) };
    let ban = if cleared["was_banned"] == true { ", and a ban" } else { "" };
    format!("  {limit}: {used} of {}{ban}\n", client_in(cleared))
}
