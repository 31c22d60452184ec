//! One row of an account file.

use std::hash::{DefaultHasher, Hash, Hasher};

use ::csv::StringRecord;
use smol_str::SmolStr;

use super::header::SEPARATORS;
use super::{Column, Header, bare, dates};
use crate::accounts::identity::parse_digest;
use crate::accounts::{Account, Identity};
use crate::{Algorithm, Policy, Rate};

/// How databases and people write that a cell has no value.
const NO_VALUE: [&str; 6] = ["", "-", "null", "\\N", "n/a", "nan"];
const FORMULA_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#ERROR!"];

pub(super) struct Row<'a> {
    pub(super) cells: &'a StringRecord,
    pub(super) header: &'a Header,
    pub(super) policy: &'a Policy,
    /// Reads the whole file, so it is called only for a date that is ambiguous alone.
    pub(super) order: &'a dyn Fn() -> dates::Order,
}

impl Row<'_> {
    /// `None` for a row that is no account: an empty one, a comment, a total or the header again.
    pub(super) fn read(&self) -> Result<Option<(Identity, Account)>, String> {
        let Self { cells, header, policy, .. } = *self;
        let key = bare(cells.get(header.key).unwrap_or_default());
        let is_total = ["total", "totals", "grand total"].iter().any(|word| word.eq_ignore_ascii_case(key))
            && self.others().all(|(_, cell)| !cell.contains(char::is_alphabetic));
        let is_comment = cells.get(0).is_some_and(|cell| cell.starts_with("# "));
        let is_header = key == header.headings[header.key];
        let is_nobodys = is_empty(key) && (header.is_key_optional || self.others().next().is_none());
        if is_total || is_comment || is_header || is_nobodys {
            return Ok(None);
        }
        let separator = char::from(header.separator);
        if cells.len() == 1 && header.columns.len() > 1 && key.bytes().any(|byte| SEPARATORS.contains(&byte)) {
            return Err(format!("separate its cells with {separator:?}, as the header does"));
        }

        let in_column = |column: &Column, message: String| format!("column `{column}`: {message}");
        let identity = identity(key, header, policy).map_err(|why| in_column(&header.columns[header.key], why))?;
        let mut account = Account::new();
        for (at, cell) in self.others() {
            let Some(column) = header.columns.get(at) else {
                return Err(format!("it has more cells than the header; quote a value that has {separator:?} in it"));
            };
            account = self.with_cell(account, column, cell).map_err(|why| in_column(column, why))?;
        }
        account.check(policy).map_err(|error| error.to_string())?;
        Ok(Some((identity, account)))
    }

    /// What names the account, if that is a credential and the file has it in clear.
    pub(super) fn credential(&self) -> Option<SmolStr> {
        let Self { cells, header, policy, .. } = *self;
        let key = bare(cells.get(header.key)?);
        let is_digest = matches!(header.columns[header.key], Column::Digest(_)) || parse_digest(key).is_some();
        (!is_digest && policy.is_credential(&header.attribute))
            .then(|| policy.normal_value(&header.attribute, key).into())
    }

    /// The same for two rows that say the same of their accounts.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.others()
            .filter(|(at, _)| self.header.columns[*at] != Column::Unnamed)
            .for_each(|cell| cell.hash(&mut hasher));
        hasher.finish()
    }

    /// The cells that have a value, but for the key's, with their positions.
    fn others(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(bare).enumerate().filter(|(at, cell)| *at != self.header.key && !is_empty(cell))
    }

    fn with_cell(&self, mut account: Account, column: &Column, cell: &str) -> Result<Account, String> {
        match column {
            Column::Attribute(name) => account = account.with(name, check_name(cell)?),
            Column::Other(name) => account = account.with(name, cell),
            Column::Rate(limit) => account = account.rate(limit, rate(cell, limit, self.policy)?),
            Column::RatesExpire if cell.eq_ignore_ascii_case("never") => {}
            Column::RatesExpire => account.rates_expire = Some(dates::time_ms(cell, self.order)?),
            Column::BillingDay => account.billing_day = Some(dates::billing_day(cell, self.order)?),
            Column::Digest(_) | Column::Unnamed => {}
        }
        Ok(account)
    }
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
