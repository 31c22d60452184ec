//! The admin API's replies in words. Tabs separate a table's cells.

use serde_json::Value;

pub(super) fn usage(reply: &Value) -> String {
    let limits: Vec<_> = items(&reply["limits"]).chain(items(&reply["unlimited"])).cloned().collect();
    // Only fixed windows have periods, or credit.
    let has_period = limits.iter().any(|limit| limit["period_end"].is_string());
    let row = |limit: &Value| {
        let [used, unit, credit, start, end] =
            ["used", "unit", "credit", "period_start", "period_end"].map(|field| text(&limit[field]));
        let (used, clear, state) = match limit.get("limit") {
            None => (format!("{used} {unit}"), "-".into(), "unlimited".into()),
            Some(capacity) => {
                let clear = if limit["used"] == 0 { "-".into() } else { duration(&limit["reset_ms"]) };
                (format!("{used} of {} {unit}", text(capacity)), clear, state(limit))
            }
        };
        let more = if has_period { format!("\t{credit}\t{start}\t{end}") } else { String::new() };
        format!("{}\t{used}\t{clear}\t{state}{more}\n", limit_name(limit, "name"))
    };
    let more = if has_period { "\tCREDIT\tPERIOD START\tPERIOD END" } else { "" };
    let headings = format!("LIMIT\tUSED\tCLEAR IN\tSTATE{more}");
    let limits = table(&headings, &limits.as_slice().into(), row, "No limit counts this client.");
    let degraded = if reply["degraded"] == true {
        "Redis does not answer, or the store is full: these are one instance's counts.\n"
    } else {
        ""
    };
    let account = pairs(&reply["account"]);
    let account = if account.is_empty() { account } else { format!(" ({account})") };
    format!("{}{account}: {}\n\n{limits}{degraded}{}", pairs(&reply["client"]), state(reply), note(reply))
}

pub(super) fn reset(reply: &Value) -> String {
    let limits: Vec<_> = items(&reply["limits"]).map(text).collect();
    format!("Reset {} under {}.\n{}", client_in(reply), limits.join(", "), note(reply))
}

pub(super) fn grant(reply: &Value) -> String {
    let (client, [limit, amount, credit]) = (client_in(reply), ["limit", "amount", "credit"].map(|f| text(&reply[f])));
    let done = match reply["made"] == true {
        true => format!("Granted {amount} to {client} under {limit}."),
        false => format!("Nothing was added: {client} has had this grant under {limit} already."),
    };
    let until = if reply["durable"] == true { "" } else { ", until the server restarts" };
    format!("{done} Its credit is {credit}{until}.\n{}", note(reply))
}

pub(super) fn ban(reply: &Value) -> String {
    let until = if reply["durable"] == true { "" } else { ", or until the server restarts" };
    format!("Banned {} for {}{until}.\n", pairs(&reply["client"]), duration(&reply["duration_ms"]))
}

pub(super) fn unban(reply: &Value) -> String {
    format!("Lifted any ban on {}.\n", pairs(&reply["client"]))
}

pub(super) fn top(reply: &Value) -> String {
    let row =
        |entry: &Value| format!("{}\t{}\t{}\n", text(&entry["client"]), limit_name(entry, "limit"), entry["count"]);
    let refused = table("MOST REFUSED\tLIMIT\tREFUSALS", &reply["refused"], row, "Nobody was refused.");
    let active = table("MOST ACTIVE\tLIMIT\tREQUESTS", &reply["active"], row, "No client was seen.");
    format!("On this instance, in the last 5 minutes\n\n{refused}\n{active}")
}

pub(super) fn accounts(reply: &Value) -> String {
    let more = if reply["more"] == true { "There are more; raise --count to see them.\n" } else { "" };
    table(ACCOUNT_HEADINGS, &reply["accounts"], account_row, "There are no accounts.") + more
}

pub(super) fn account(reply: &Value) -> String {
    format!("{ACCOUNT_HEADINGS}\n{}{}", account_row(reply), note(reply))
}

/// A value as a terminal may be given it: a client's name can hold a tab, a line end or an escape sequence.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.replace(char::is_control, "\u{fffd}"),
        other => other.to_string(),
    }
}

const ACCOUNT_HEADINGS: &str = "ACCOUNT\tATTRIBUTES\tRATES\tBILLING DAY\tFROM";

fn account_row(listed: &Value) -> String {
    let account = &listed["account"];
    let [attributes, mut rates] = ["attributes", "rates"]
        .map(|field| Some(pairs(&account[field])).filter(|p| !p.is_empty()).unwrap_or("-".into()));
    if account["rates_expire"].is_string() {
        rates += &format!(" until {}", text(&account["rates_expire"]));
    }
    let from = if listed["from_file"] == true { "file" } else { "store" };
    let name = format!("{}={}", text(&listed["attribute"]), text(&listed["label"]));
    format!("{name}\t{attributes}\t{rates}\t{}\t{from}\n", text(&account["billing_day"]))
}

fn table(headings: &str, rows: &Value, row: impl Fn(&Value) -> String, empty: &str) -> String {
    let rows: String = items(rows).map(row).collect();
    if rows.is_empty() { format!("{empty}\n") } else { format!("{headings}\n{rows}") }
}

/// Of a client, or of a client under one limit.
fn state(answer: &Value) -> String {
    let wait = &answer["retry_after_ms"];
    match answer["reason"].as_str() {
        None => "has room".into(),
        Some("blocked") => "on the block list".into(),
        Some("unavailable") => "refused while the store is away".into(),
        Some(_) if answer["shadow"] == true => "would be refused".into(),
        Some(_) if wait.is_null() && lacks_credit(answer) => "refused until it has credit".into(),
        Some(_) if wait.is_null() => "always refused".into(),
        Some("banned") => format!("banned for {}", duration(wait)),
        Some(_) => format!("refused for {}", duration(wait)),
    }
}

/// Whether only metered limits refuse for ever, so that a grant would help. A limit speaks for itself alone.
fn lacks_credit(answer: &Value) -> bool {
    match answer.get("limits") {
        Some(limits) => {
            items(limits).filter(|own| own["retry_after_ms"].is_null() && own["shadow"] != true).all(lacks_credit)
        }
        None => !answer["credit"].is_null(),
    }
}

fn limit_name(entry: &Value, field: &str) -> String {
    if entry["barred"].is_string() {
        return format!("({})", text(&entry["barred"]));
    }
    text(&entry[field]) + if entry["shadow"] == true { " (shadow)" } else { "" }
}

fn note(reply: &Value) -> String {
    reply.get("note").filter(|note| note.is_string()).map_or(String::new(), |note| text(note) + "\n")
}

pub(super) fn client_in(reply: &Value) -> String {
    Some(pairs(&reply["client"])).filter(|client| !client.is_empty()).unwrap_or("everyone".into())
}

pub(super) fn pairs(object: &Value) -> String {
    let pair = |(name, value): (&String, _)| format!("{}={}", text(&name.as_str().into()), text(value));
    object.as_object().into_iter().flatten().map(pair).collect::<Vec<_>>().join(" ")
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// In its two largest units, as in `59m 58s`.
fn duration(ms: &Value) -> String {
    let seconds = ms.as_u64().unwrap_or(0).div_ceil(1000);
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let words: Vec<_> = largest.map(|(count, unit)| format!("{count}{unit}")).collect();
    if words.is_empty() { "0s".into() } else { words.join(" ") }
}
