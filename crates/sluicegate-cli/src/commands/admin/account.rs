//! `sluicegate account`.

use anyhow::Result;
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::account_change::{Fields, was_set, was_updated};
use super::api::Target;
use super::{Pair, pair, print};

/// The most that the API gives at once.
const PAGE: usize = 1000;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List accounts, from the policy's files and from the store
    List {
        /// Only the accounts of this attribute, such as tenant
        attribute: Option<String>,
        /// The most to list
        #[arg(long, default_value_t = 100)]
        count: usize,
    },
    /// Show one account
    Get(Named),
    /// Create an account, or replace it whole
    #[command(after_help = "Example: sluicegate account set tenant=acme tier=pro --rate api=900/min")]
    #[command(mut_arg("rates_expire", |flag| flag.requires("rates")))]
    Set {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        fields: Fields,
    },
    /// Change only the fields given, and keep the rest
    #[command(after_help = "Example: sluicegate account update tenant=acme tier=pro --unset rates.api")]
    Update {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        fields: Fields,
        /// Remove an attribute such as tier, or else rates.LIMIT, rates, rates_expire or billing_day
        #[arg(long, value_name = "NAME")]
        unset: Vec<String>,
    },
    /// Delete an account that was set
    Delete(Named),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The account, such as tenant=acme or api_key=sha256:<digest>
    #[arg(value_name = "ATTRIBUTE=VALUE", value_parser = pair)]
    account: Pair,
}

pub(super) async fn run(command: Command, target: &Target) -> Result<()> {
    match command {
        Command::List { attribute, count } => target.print(&list(target, attribute, count).await?, print::accounts),
        Command::Get(named) => target.print(&target.get(&named.route()).await?, print::account),
        Command::Set { named, fields } => {
            target.print(&target.call(Method::PUT, &named.route(), fields.to_json()?).await?, was_set)
        }
        Command::Update { named, fields, unset } => {
            target.print(&target.call(Method::PATCH, &named.route(), fields.to_patch(&unset)?).await?, was_updated)
        }
        Command::Delete(named) => {
            target.call(Method::DELETE, &named.route(), Value::Null).await?;
            target.print(&json!({"deleted": true}), |_| "Deleted.\n".into())
        }
    }
}

/// Reads page after page, of one attribute or of all.
async fn list(target: &Target, attribute: Option<String>, count: usize) -> Result<Value> {
    let attributes: Vec<String> = match attribute {
        Some(attribute) => vec![attribute],
        None => serde_json::from_value(target.get("accounts").await?["attributes"].take())?,
    };
    let mut accounts = Vec::new();
    for attribute in attributes {
        let mut after = Some(String::new());
        // One past the count shows whether there are more.
        while let Some(cursor) = after.filter(|_| accounts.len() <= count) {
            let wanted = (count - accounts.len()).min(PAGE - 1) + 1;
            let mut page = target.get(&format!("accounts/{}?count={wanted}{cursor}", encoded(&attribute))).await?;
            accounts.extend(serde_json::from_value::<Vec<Value>>(page["accounts"].take())?);
            after = page["next"].as_str().map(|id| format!("&after={}", encoded(id)));
        }
    }
    Ok(json!({"accounts": accounts[..count.min(accounts.len())], "more": accounts.len() > count}))
}

impl Named {
    fn route(&self) -> String {
        format!("accounts/{}/{}", encoded(&self.account.0), encoded(&self.account.1))
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
