//! The admin API. To add a route, give it an entry here and a handler whose body and reply derive `JsonSchema`.

mod accounts;
mod billing;
mod clients;
mod events;
mod fleet;
mod pauses;
mod status;
mod traffic;

use serde_json::json;

use super::problem::Problem;
use super::routes::Routes;

#[rustfmt::skip]
pub(super) fn routes() -> Routes {
    Routes::default()
        .reads("GET /status", "getStatus", "This instance's health, policy and traffic", status::status)
        .reads("GET /fleet", "getFleet", "Every instance on the store, with their traffic and top clients", fleet::fleet)
        .reads("GET /top", "getTopClients", "The clients most refused and most active", fleet::top)

        .reads("POST /usage", "getUsage", "Whether a client is refused and why, without charging it", clients::usage)
            .details("A POST, so that no credential stands in a URL. A masked one will do, as it is shown.")
            .example(json!({"attributes": {"user": "u1"}}))
        .changes("POST /reset", "resetUsage", "Forget a client's usage, and the bans that it earned", clients::reset)
            .example(json!({"attributes": {"user": "u1"}}))
        .reads("GET /bans", "listBans", "The bans in force, by operators and by limits", clients::bans)
        .changes("POST /ban", "ban", "Refuse one value of one attribute for a time", clients::ban)
            .example(json!({"attributes": {"user": "u1"}, "duration_ms": 3_600_000}))
        .changes("POST /unban", "unban", "End a client's bans, by an operator or by a limit", clients::unban)
            .example(json!({"attributes": {"user": "u1"}}))

        .changes("POST /pause", "pauseLimit", "Make a limit a shadow for a time, on every instance", pauses::pause)
            .example(json!({"limit": "api", "duration_ms": 1_800_000}))
        .changes("POST /resume", "resumeLimit", "End a limit's pause", pauses::resume)
            .example(json!({"limit": "api"}))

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
        .changes("PATCH /accounts/{attribute}/{value}", "updateAccount", "Change some of an account's fields", accounts::update)
            .details("Updates at the same moment all take effect. It is 404 if there is no such account.")
            .example(json!({"attributes": {"tier": "pro"}, "rates": null}))
        .changes("DELETE /accounts/{attribute}/{value}", "deleteAccount", "Delete an account that was set", accounts::delete)
            .details("An account of the same name in a file is then in force again.")
}

/// The `count` of a query, which says how long a list may be.
fn count_within(count: Option<usize>, default: usize, most: usize) -> Result<usize, Problem> {
    let count = Some(count.unwrap_or(default)).filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| Problem::bad_request(format!("`count` is from 1 to {most}")))
}
