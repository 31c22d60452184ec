//! Commands against a running server.

mod account;
mod api;
mod events;
mod grant;
mod print;
mod report;
mod terminal;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use self::api::Target;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show a client's usage under every limit, without charging it
    #[command(after_help = "Example: sluicegate usage user=ann tier=pro")]
    Usage(Who),
    /// Forget a client's usage, and the bans that it earned
    #[command(after_help = "Example: sluicegate reset ip=203.0.113.7 --limit login")]
    Reset {
        /// The client's attributes
        #[arg(value_name = "NAME=VALUE", value_parser = pair, required_unless_present = "limit")]
        attributes: Vec<Pair>,
        /// Only under this limit, which may be one that everyone shares
        #[arg(long)]
        limit: Option<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Refuse every request that has this value of an attribute, for a time
    #[command(after_help = "Example: sluicegate ban ip=203.0.113.7 --for 1h")]
    Ban {
        /// An attribute and its value
        #[arg(value_name = "NAME=VALUE", value_parser = pair)]
        attribute: Pair,
        /// How long, such as 15min, 1h or 7d
        #[arg(long = "for", value_name = "DURATION", value_parser = milliseconds)]
        duration_ms: u64,
        #[command(flatten)]
        target: Target,
    },
    /// End a client's bans, by an operator or by a limit
    Unban(Who),
    /// List the clients most refused and most active on one instance, in the last 5 minutes
    Top {
        /// How many of each
        #[arg(long, default_value_t = 10)]
        count: usize,
        #[command(flatten)]
        target: Target,
    },
    /// List thresholds crossed, bans, admin changes and the most refused clients, from every instance
    Events(events::Args),
    /// Give a client credit under a metered limit
    Grant(grant::Args),
    /// List what each client used of a metered limit, for invoices
    Report(report::Args),
    /// List, show, set and delete accounts
    Account {
        #[command(subcommand)]
        command: account::Command,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub(crate) struct Who {
    /// The client's attributes
    #[arg(value_name = "NAME=VALUE", value_parser = pair, required = true)]
    attributes: Vec<Pair>,
    #[command(flatten)]
    target: Target,
}

type Pair = (String, String);

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Usage(Who { attributes, target }) => {
            let body = json!({"attributes": object(&attributes)?});
            target.print(&target.call(Method::POST, "usage", body).await?, print::usage)
        }
        Command::Reset { attributes, limit, target } => {
            let body = json!({"attributes": object(&attributes)?, "limit": limit});
            target.print(&target.call(Method::POST, "reset", body).await?, print::reset)
        }
        Command::Ban { attribute, duration_ms, target } => {
            let body = json!({"attributes": object(&[attribute])?, "duration_ms": duration_ms});
            target.print(&target.call(Method::POST, "ban", body).await?, print::ban)
        }
        Command::Unban(Who { attributes, target }) => {
            let body = json!({"attributes": object(&attributes)?});
            target.print(&target.call(Method::POST, "unban", body).await?, print::unban)
        }
        Command::Top { count, target } => target.print(&target.get(&format!("top?count={count}")).await?, print::top),
        Command::Events(args) => events::run(args).await,
        Command::Grant(args) => grant::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Account { command, target } => account::run(command, &target).await,
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The value is kept as it is, and may hold more `=` signs.
fn pair(text: &str) -> Result<Pair, &'static str> {
    let halves = text.split_once('=').filter(|(name, value)| !name.trim().is_empty() && !value.is_empty());
    let (name, value) = halves.ok_or("write a name and a value, as in user=ann or ip=203.0.113.7")?;
    Ok((name.trim().to_ascii_lowercase(), value.into()))
}

fn object(pairs: &[Pair]) -> Result<Value> {
    let mut object = BTreeMap::new();
    for (name, value) in pairs {
        ensure!(object.insert(name, value).is_none(), "`{name}` is given twice; a command takes one value of each");
    }
    Ok(json!(object))
}

fn milliseconds(text: &str) -> Result<u64, &'static str> {
    const ADVICE: &str = "write a number and a unit, as in 15min, 1h or 7d, up to 366 days";
    sluicegate::parse_duration(text).map(|duration| duration.as_millis() as u64).map_err(|_| ADVICE)
}
