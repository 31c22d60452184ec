//! Account files, as a spreadsheet or a billing system exports them.
//!
//! A cell may be a credential, even in the wrong column, so a message gives its place and never its text.

mod columns;
pub(crate) mod dates;
mod header;
mod key_column;
mod row;
mod rows;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use smol_str::SmolStr;

pub(crate) use self::columns::Column;
pub(crate) use self::header::Header;
use self::row::Row;
use self::rows::{Rows, bare};
use super::{Account, Identity};
use crate::policy::names;
use crate::{Error, Policy};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// The header row is in this much of a file's start.
const START_BYTES: u64 = 256 << 10;
/// The most spellings of tiers that are looked at for slips.
const MAX_TIERS: usize = 1000;

/// What is wrong with the row at a byte offset, or with the whole file.
struct FileError {
    offset: Option<usize>,
    message: String,
}

/// Calls `each` for every account in the file, with its credential if the file has that in clear. After an error, what
/// it was given must be thrown away.
pub(super) fn read(
    path: &Path,
    policy: &Policy,
    mut each: impl FnMut(Identity, Account, Option<SmolStr>),
) -> Result<(), Error> {
    let text = text(path)?;
    let in_file = |fault: FileError| fault.into_error(path, text.as_bytes());
    let header = Header::find(&text, policy).map_err(in_file)?;
    let Some(without_unused) = header.without_unused(path, policy) else {
        return accounts(&text, &header, policy, each).map_err(in_file);
    };
    // The calling code may pass the first column's attribute, unknown to the policy. So the accounts are by each of
    // the two columns that can name them.
    let mut read_whole = |header| {
        let mut all = Vec::new();
        accounts(&text, header, policy, |identity, account, credential| all.push((identity, account, credential)))?;
        all.into_iter().for_each(|(identity, account, credential)| each(identity, account, credential));
        Ok(())
    };
    let by_first: Result<(), FileError> = read_whole(&header);
    read_whole(&without_unused).or_else(|fault| by_first.map_err(|_| in_file(fault)))
}

/// Why the rows cannot be read as accounts under this header, if they cannot.
pub(crate) fn error_under(header: &Header, path: &Path, policy: &Policy) -> Option<Error> {
    let text = text(path).ok()?;
    accounts(&text, header, policy, |_, _, _| {}).err().map(|fault| fault.into_error(path, text.as_bytes()))
}

/// The file's columns, if it has a header row that can be read.
pub(crate) fn header(path: &Path, policy: &Policy) -> Option<Header> {
    Header::find(&String::from_utf8_lossy(&bytes(path, START_BYTES).ok()?), policy).ok()
}

/// Each spelling of a tier in the file, as far as it can be read.
pub(crate) fn tiers(path: &Path, policy: &Policy) -> BTreeSet<String> {
    let (text, mut tiers) = (text(path).unwrap_or_default(), BTreeSet::new());
    if let Ok(header) = Header::find(&text, policy) {
        let is_tier = |column: &Column| column.attribute().is_some_and(|name| name == names::TIER);
        visit_cells(&text, &header, is_tier, |tier| {
            if tiers.len() < MAX_TIERS && !tiers.contains(tier) {
                tiers.insert(tier.to_owned());
            }
        });
    }
    tiers
}

fn text(path: &Path) -> Result<String, Error> {
    let text = String::from_utf8(bytes(path, MAX_FILE_BYTES)?).map_err(|error| {
        FileError::at(error.utf8_error().valid_up_to(), "this is not UTF-8 text; save the file as \"CSV UTF-8\"")
            .into_error(path, error.as_bytes())
    })?;
    Ok(if text.contains('\u{a0}') { text.replace('\u{a0}', " ") } else { text })
}

fn bytes(path: &Path, most: u64) -> Result<Vec<u8>, Error> {
    let read = || {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        if length > MAX_FILE_BYTES {
            return Err(io::Error::other("it is over 1 GiB; leave out the columns that the policy does not use"));
        }
        let mut bytes = Vec::with_capacity(length.min(most) as usize);
        file.take(most).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| Error::policy(format!("cannot read the account file {}: {error}", path.display())))
}

fn accounts(
    text: &str,
    header: &Header,
    policy: &Policy,
    mut each: impl FnMut(Identity, Account, Option<SmolStr>),
) -> Result<(), FileError> {
    let order = LazyCell::new(|| {
        let mut order = dates::Order::default();
        let is_date = |column: &Column| matches!(column, Column::RatesExpire | Column::BillingDay);
        visit_cells(text, header, is_date, |cell| order.learn(cell));
        order
    });
    let mut seen = Vec::new();
    let mut rows = Rows::new(text, header.end, header.separator);
    while let Some((offset, cells)) = rows.next()? {
        let row = Row { cells, header, policy, order: &|| *order };
        if let Some((identity, account)) = row.read().map_err(|why| FileError::at(offset, why))? {
            seen.push((identity.digest, offset, row.fingerprint()));
            each(identity, account, row.credential());
        }
    }
    seen.sort_unstable();
    for repeats in seen.chunk_by(|a, b| a.0 == b.0) {
        let (_, first, fingerprint) = repeats[0];
        if let Some((_, other, _)) = repeats.iter().find(|(.., own)| *own != fingerprint) {
            let (row, attribute) = (row_number(text.as_bytes(), first), &header.attribute);
            let message = format!(
                "row {row} has the same `{attribute}` with other values; keep one of them, \
                 or if rows are not accounts by `{attribute}`, put the column that they are by first"
            );
            return Err(FileError::at(*other, message));
        }
    }
    Ok(())
}

fn visit_cells(text: &str, header: &Header, wanted: impl Fn(&Column) -> bool, mut visit: impl FnMut(&str)) {
    let mut rows = Rows::new(text, header.end, header.separator);
    while let Ok(Some((_, cells))) = rows.next() {
        cells.iter().zip(&header.columns).filter(|(_, column)| wanted(column)).for_each(|(cell, _)| visit(bare(cell)));
    }
}

impl FileError {
    fn at(offset: usize, message: impl Into<String>) -> Self {
        Self { offset: Some(offset), message: message.into() }
    }

    fn into_error(self, path: &Path, bytes: &[u8]) -> Error {
        let row = self.offset.map(|offset| format!(", row {}", row_number(bytes, offset))).unwrap_or_default();
        Error::policy(format!("{}{row}: {}", path.display(), self.message))
    }
}

/// Counts lines, as an editor does, whichever line end the file has.
fn row_number(bytes: &[u8], offset: usize) -> usize {
    let ends_line = |at: &usize| bytes[*at] == b'\n' || bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
    (0..offset).filter(ends_line).count() + 1
}
