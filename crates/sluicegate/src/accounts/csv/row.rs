//! One row of an account file.

use ::csv::StringRecord;

use super::header::SEPARATORS;
use super::{Column, Header, bare, dates};
use crate::accounts::identity::parse_digest;
use crate::accounts::{Account, Identity};
use crate::{Algorithm, Policy, Rate};

/// How databases and people write that a cell has no value.
const NO_VALUE: [&str; 6] = ["", "-", "null", "\\N", "n/a", "nan"];
const FORMULA_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#ERROR!"];

/// `None` for a row that is no account: an empty one, a comment, a total or the header again.
pub(super) fn read(
    row: &StringRecord,
    header: &Header,
    policy: &Policy,
) -> Result<Option<(Identity, Account)>, String> {
    let key = bare(row.get(header.key).unwrap_or_default());
    let others = || row.iter().map(bare).enumerate().filter(|(at, cell)| *at != header.key && !is_empty(cell));
    let is_total = ["total", "totals", "grand total"].iter().any(|word| word.eq_ignore_ascii_case(key))
        && others().all(|(_, cell)| !cell.contains(char::is_alphabetic));
    let is_comment = row.get(0).is_some_and(|cell| cell.starts_with("# "));
    if is_total || is_comment || key == header.key_heading || is_empty(key) && others().next().is_none() {
        return Ok(None);
    }
    if row.len() == 1 && header.columns.len() > 1 && key.bytes().any(|byte| SEPARATORS.contains(&byte)) {
        return Err(format!("separate its cells with {:?}, as the header does", char::from(header.separator)));
    }

    let in_column = |column: &Column, message: String| format!("column `{column}`: {message}");
    let key_column = &header.columns[header.key];
    let identity = identity(key, header, policy).map_err(|message| in_column(key_column, message))?;
    let mut account = Account::new();
    for (at, cell) in others() {
        let Some(column) = header.columns.get(at) else {
            let separator = char::from(header.separator);
            return Err(format!(
                "it has more cells than the header; put quotes around a value with {separator:?} in it"
            ));
        };
        account = with_cell(account, column, cell, policy).map_err(|message| in_column(column, message))?;
    }
    account.check(policy).map_err(|error| error.to_string())?;
    Ok(Some((identity, account)))
}

fn identity(key: &str, header: &Header, policy: &Policy) -> Result<Identity, String> {
    if is_empty(key) {
        return Err("the cell is empty; fill it in, or remove the row".into());
    }
    check_name(key)?;
    let has_prefix = key.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("sha256:"));
    let is_digest = matches!(header.columns[header.key], Column::Digest(_));
    // PostgreSQL exports bytes as `\x` and hex.
    let prefixed = (is_digest && !has_prefix).then(|| format!("sha256:{}", key.trim_start_matches("\\x")));
    let value = prefixed.as_deref().unwrap_or(key);
    if (is_digest || has_prefix) && parse_digest(value).is_none() {
        return Err("this is not a SHA-256; write its 64 hex digits".into());
    }
    if header.attribute == "ip" && value.contains('/') {
        return Err("an account is one address; for a range, use `when`, `unless` or `exempt` in the policy".into());
    }
    Identity::new(policy, &header.attribute, value).map_err(|error| error.to_string())
}

fn with_cell(mut account: Account, column: &Column, cell: &str, policy: &Policy) -> Result<Account, String> {
    match column {
        Column::Attribute(name) => account = account.with(name, check_name(cell)?),
        Column::Other(name) => account = account.with(name, cell),
        Column::Rate(limit) => account = account.rate(limit, rate(cell, limit, policy)?),
        Column::RatesExpire if cell.eq_ignore_ascii_case("never") => {}
        Column::RatesExpire => account.rates_expire = Some(dates::time_ms(cell)?),
        Column::BillingDay => account.billing_day = Some(dates::billing_day(cell)?),
        Column::Digest(_) | Column::Unnamed => {}
    }
    Ok(account)
}

/// A concurrency limit's rate is a number of slots, whatever its window.
fn rate(cell: &str, limit: &str, policy: &Policy) -> Result<Rate, String> {
    let is_slots = || policy.limit(limit).is_some_and(|limit| limit.algorithm() == Algorithm::Concurrency);
    let parsed = Rate::parse(cell).or_else(|why| if is_slots() { Rate::parse(&format!("{cell}/s")) } else { Err(why) });
    parsed.map_err(|why| format!("this is not a rate; write {}", why.rsplit_once("write ").unwrap_or_default().1))
}

/// Refuses what a spreadsheet leaves in place of a name.
fn check_name(cell: &str) -> Result<&str, &'static str> {
    if FORMULA_ERRORS.contains(&cell) {
        Err("this is a spreadsheet's error; mend its formula, or empty the cell")
    } else if cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
        Err("a spreadsheet has rounded this long number; format the column as text, and enter it again")
    } else if cell.contains(char::is_control) {
        Err("the cell has a line break or a control character in it; remove that")
    } else {
        Ok(cell)
    }
}

fn is_empty(cell: &str) -> bool {
    NO_VALUE.iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}
