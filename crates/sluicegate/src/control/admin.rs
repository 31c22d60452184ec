//! The admin API. To add a route, give it an entry here and a handler whose body and reply derive `JsonSchema`.

mod accounts;
mod activity;
mod billing;
mod clients;
mod events;
mod status;
mod top;
mod traffic;

use serde_json::json;

pub(super) use self::activity::{Activity, Watcher, keep_sampling};
use super::routes::Routes;

#[rustfmt::skip]
pub(super) fn routes() -> Routes {
    Routes::default()
        .reads("GET /status", "getStatus", "Health, the policy in words, and recent traffic", status::status)
        .reads("GET /top", "getTopClients", "The clients most refused and most active", top::top)

        .reads("POST /usage", "getUsage", "A client's usage, without charging it", clients::usage)
            .details("A POST, so that no credential stands in a URL. A masked credential from the top clients will do.")
            .example(json!({"attributes": {"user": "u1"}}))
        .changes("POST /reset", "resetUsage", "Forget a client's usage, and the bans that it earned", clients::reset)
            .example(json!({"attributes": {"user": "u1"}}))
        .changes("POST /ban", "ban", "Refuse one value of one attribute for a time", clients::ban)
            .example(json!({"attributes": {"user": "u1"}, "duration_ms": 3_600_000}))
        .changes("POST /unban", "unban", "End a client's bans, by an operator or by a limit", clients::unban)
            .example(json!({"attributes": {"user": "u1"}}))

        .reads("POST /events", "listEvents", "A page of the event log, from every instance on the store", events::page)
            .details("To read on, send the same body with the reply's `next` as `after`.")
            .example(json!({"attributes": {"tenant": "acme"}, "since": "2027-01-01"}))

        .changes("POST /grant", "grant", "Give a client credit under a metered limit", billing::grant)
            .details("A client gets one grant for each `id`, so after an error or a timeout the same body can be sent again.")
            .example(json!({"attributes": {"tenant": "acme"}, "limit": "quota", "amount": 5000, "id": "inv_1"}))
        .reads("POST /report", "getReport", "A page of what each client used of a metered limit", billing::report)
            .details("To read on, send the same body with the reply's `next` as `after`. A page that fails can be asked for again.")
            .example(json!({"limit": "quota", "period": "last"}))

        .reads("GET /accounts", "listAccountAttributes", "The attributes that have accounts", accounts::attributes)
        .reads("GET /accounts/{attribute}", "listAccounts", "List one attribute's accounts", accounts::list)
        .reads("GET /accounts/{attribute}/{value}", "getAccount", "Show an account", accounts::get)
        .changes("PUT /accounts/{attribute}/{value}", "setAccount", "Create an account, or replace it whole", accounts::set)
            .example(json!({"attributes": {"tier": "pro"}, "billing_day": 15}))
        .changes("DELETE /accounts/{attribute}/{value}", "deleteAccount", "Delete an account that was set", accounts::delete)
            .details("An account of the same name in a file is then in force again.")
}
