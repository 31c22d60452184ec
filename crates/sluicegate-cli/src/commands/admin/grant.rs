//! `sluicegate grant`.

use anyhow::Result;
use http::Method;
use serde_json::json;
use sluicegate::Grant;

use super::api::Target;
use super::{Pair, object, pair, print};

#[derive(clap::Args)]
#[command(after_help = "Example: sluicegate grant tenant=acme --limit quota --amount 5000 --id inv_1")]
pub(crate) struct Args {
    /// The client's value of each attribute that the limit counts by
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    attributes: Vec<Pair>,
    /// The metered limit
    #[arg(long)]
    limit: String,
    /// How much, in the limit's unit: 5000, 5,000 or 5k
    #[arg(long, value_parser = Grant::parse_amount, allow_hyphen_values = true)]
    amount: u64,
    /// Such as an invoice's id. A client gets one grant for each, so the command is safe to repeat
    #[arg(long)]
    id: String,
    /// When what is left of it is gone: the start of a date in the limit's time zone, or a time
    #[arg(long, value_name = "DATE")]
    expires: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub(super) async fn run(Args { attributes, limit, amount, id, expires, target }: Args) -> Result<()> {
    let body =
        json!({"attributes": object(&attributes)?, "limit": limit, "amount": amount, "id": id, "expires": expires});
    target.print(&target.call(Method::POST, "grant", body).await?, print::grant)
}
