//! Account files, as a spreadsheet or a billing system exports them.
//!
//! A cell may be a credential, even in the wrong column, so a message gives its place and never its text.

mod columns;
mod dates;
mod header;
mod row;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ::csv::{Reader, ReaderBuilder, StringRecord};

pub(crate) use self::columns::Column;
pub(crate) use self::header::Header;
use super::{Account, Identity};
use crate::{Error, Policy};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// The header row is in this much of a file's start.
const START_BYTES: u64 = 256 << 10;

/// What is wrong with the row at a byte offset, or with the whole file.
struct Fault {
    offset: Option<usize>,
    message: String,
}

/// Calls `each` for every account in the file. After an error, what it was given must be thrown away.
pub(super) fn read(path: &Path, policy: &Policy, each: impl FnMut(Identity, Account)) -> Result<(), Error> {
    let bytes = bytes(path, MAX_FILE_BYTES)?;
    let read = || {
        let text = str::from_utf8(&bytes).map_err(|error| {
            Fault::at(error.valid_up_to(), "this is not UTF-8 text; save the file as \"CSV UTF-8\"")
        })?;
        accounts(text, &Header::find(text, policy)?, policy, each)
    };
    read().map_err(|fault| fault.into_error(path, &bytes))
}

/// The file's columns, if it has a header row that can be read.
pub(crate) fn header(path: &Path, policy: &Policy) -> Option<Header> {
    Header::find(&String::from_utf8_lossy(&bytes(path, START_BYTES).ok()?), policy).ok()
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
    mut each: impl FnMut(Identity, Account),
) -> Result<(), Fault> {
    let mut seen = Vec::new();
    let mut rows = Rows::new(text, header.end, header.separator);
    while let Some((offset, cells)) = rows.next()? {
        if let Some((identity, account)) = row::read(cells, header, policy).map_err(|why| Fault::at(offset, why))? {
            seen.push((identity.digest, offset as u32));
            each(identity, account);
        }
    }

    // Reading the few repeated rows again takes less memory than keeping every account to compare with.
    let account_at = |offset: u32| {
        let mut rows = Rows::new(text, offset as usize, header.separator);
        Some(row::read(rows.next().ok()??.1, header, policy).ok()??.1)
    };
    seen.sort_unstable();
    for repeats in seen.chunk_by(|a, b| a.0 == b.0).filter(|repeats| repeats.len() > 1) {
        let (first, account) = (repeats[0].1, account_at(repeats[0].1));
        if let Some((_, other)) = repeats[1..].iter().find(|(_, offset)| account_at(*offset) != account) {
            let (row, attribute) = (row_number(text.as_bytes(), first as usize), &header.attribute);
            let message = format!(
                "row {row} has the same `{attribute}` with other values; keep one of them, \
                 or if rows are not accounts by `{attribute}`, put the column that they are by first"
            );
            return Err(Fault::at(*other as usize, message));
        }
    }
    Ok(())
}

/// The rows of a text from some offset on.
struct Rows<'a> {
    text: &'a str,
    start: usize,
    reader: Reader<&'a [u8]>,
    cells: StringRecord,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, start: usize, separator: u8) -> Self {
        let rest = &text.as_bytes()[start..];
        let reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(rest);
        Self { text, start, reader, cells: StringRecord::new() }
    }

    /// A row's offset and its cells.
    fn next(&mut self) -> Result<Option<(usize, &StringRecord)>, Fault> {
        let before = self.offset();
        let found = self.reader.read_record(&mut self.cells);
        let raw = self.text[before..self.offset()].trim_start_matches(['\r', '\n']);
        let offset = self.offset() - raw.len();
        // The reader would take all the rows that follow for one cell.
        if raw.trim_end().contains(['\r', '\n']) && raw.matches('"').count() % 2 == 1 {
            return Err(Fault::at(offset, "a quote (\") is opened and never closed; close it or remove it"));
        }
        Ok(found.map_err(|error| Fault::at(offset, error.to_string()))?.then_some((offset, &self.cells)))
    }

    fn offset(&self) -> usize {
        self.start + self.reader.position().byte() as usize
    }
}

impl Fault {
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

/// A cell without the spaces around it, or the quotes that a space before them hides from the reader.
fn bare(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}'));
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}
