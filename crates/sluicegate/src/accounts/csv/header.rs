//! Finding a file's header row, its separator, and the column that says whose each account is.

use std::path::Path;

use smol_str::SmolStr;

use super::columns::{Column, Headings};
use super::{FileError, Rows, START_BYTES, bare, key_column};
use crate::Policy;
use crate::bounds::MAX_ATTRIBUTES;
use crate::policy::spelling;
use crate::shown::shown;

pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title and notes may come first.
const MAX_LINES_ABOVE: usize = 30;

#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) columns: Vec<Column>,
    /// The position of the column that says whose each account is.
    pub(crate) key: usize,
    /// That column's attribute.
    pub(crate) attribute: SmolStr,
    /// As written. They come again where exports were joined.
    pub(super) headings: Vec<String>,
    /// Whether a row may leave that column empty, since the first column names it too.
    pub(super) is_key_optional: bool,
    pub(super) separator: u8,
    /// The offset of the rows below.
    pub(super) end: usize,
}

/// A line, read with one separator.
struct Candidate {
    offset: usize,
    end: usize,
    separator: u8,
    headings: Vec<String>,
    columns: Vec<Column>,
}

impl Header {
    /// The header is the first of the lines that have the most headings known to the policy.
    pub(super) fn find(text: &str, policy: &Policy) -> Result<Self, FileError> {
        let text = &text[..text.floor_char_boundary(START_BYTES as usize)];
        let headings = Headings::of(policy);
        let with_offset =
            |next: &mut usize, line: &str| Some((std::mem::replace(next, *next + line.len()), line.len()));
        let lines = text.split_inclusive(['\r', '\n']).scan(0, with_offset);
        let lines = lines.filter(|(offset, length)| !text[*offset..][..*length].trim().is_empty());
        let mut candidates: Vec<_> = lines
            .take(MAX_LINES_ABOVE + 1)
            .flat_map(|(offset, _)| SEPARATORS.map(|separator| Candidate::read(text, offset, separator, &headings)))
            .flatten()
            .collect();

        let most = candidates.iter().map(Candidate::known).max().filter(|most| *most > 0);
        let best = candidates.iter().position(|candidate| Some(candidate.known()) == most).ok_or_else(no_header)?;
        let best = candidates.remove(best);
        // Notes are narrower than the table. A full row above would be an account, lost without a word.
        let mut above =
            candidates.iter().filter(|other| other.offset < best.offset && other.separator == best.separator);
        if above.any(|other| !other.headings[0].starts_with('#') && other.filled() >= best.filled().max(3)) {
            return Err(no_header());
        }
        let offset = best.offset;
        best.into_header(policy).map_err(|message| FileError::at(offset, message))
    }

    /// For a file that starts with a column which the policy does not use, as an export starts with its row ids: the
    /// same header as if it had no such columns. A column that another file leads to, or is by, is in use.
    pub(crate) fn without_unused(&self, path: &Path, policy: &Policy) -> Option<Self> {
        let Column::Other(_) = self.columns[self.key] else { return None };
        let key = *key_column::of_clients(&self.columns, policy).first()?;
        let files = policy.account_files.iter().filter(|other| *other != path);
        let others: Vec<Self> = files.filter_map(|other| super::header(other, policy)).collect();
        let supplies_key =
            |other: &Self| other.attribute != self.attribute && other.columns.contains(&self.columns[self.key]);
        if others.iter().any(supplies_key) {
            return None;
        }
        let mut header =
            Self { key, attribute: self.columns[key].attribute()?.clone(), is_key_optional: true, ..self.clone() };
        for column in &mut header.columns {
            let leads_on =
                |name: &SmolStr| *name != self.attribute && others.iter().any(|other| other.attribute == *name);
            if matches!(column, Column::Other(name) if !leads_on(name)) {
                *column = Column::Unnamed;
            }
        }
        Some(header)
    }
}

impl Candidate {
    fn read(text: &str, offset: usize, separator: u8, known: &Headings) -> Option<Self> {
        let mut rows = Rows::new(text, offset, separator);
        let headings: Vec<String> = rows.next().ok()??.1.iter().map(|cell| bare(cell).into()).collect();
        let columns = headings.iter().map(|heading| known.column(heading)).collect();
        Some(Self { offset, end: rows.offset(), separator, headings, columns })
    }

    fn known(&self) -> usize {
        self.columns.iter().filter(|column| column.is_known()).count()
    }

    fn filled(&self) -> usize {
        self.columns.iter().filter(|column| **column != Column::Unnamed).count()
    }

    fn into_header(self, policy: &Policy) -> Result<Header, String> {
        if self.filled() > MAX_ATTRIBUTES {
            return Err(format!("a file may have {MAX_ATTRIBUTES} columns; leave out those the policy does not use"));
        }
        let key = key_column::choose(&self.columns, policy);
        for (at, column) in self.columns.iter().enumerate() {
            match column {
                Column::Other(name) => check_other(name, policy)?,
                Column::Digest(_) if Some(at) != key => return Err(format!("only the first column may be `{column}`")),
                _ => {}
            }
            if column.is_known() && self.columns[..at].contains(column) {
                return Err(format!("two columns are `{column}`; keep one"));
            }
        }
        let Some((key, attribute)) = key.and_then(|key| Some((key, self.columns[key].attribute()?.clone()))) else {
            return Err("start with the column that says whose each account is, such as `api_key` or `tenant`".into());
        };
        let Self { columns, headings, separator, end, .. } = self;
        Ok(Header { columns, key, attribute, headings, is_key_optional: false, separator, end })
    }
}

/// Refuses a column that is plainly meant as a rate, but of no limit.
fn check_other(name: &str, policy: &Policy) -> Result<(), String> {
    let Some(("rate" | "rates", limit)) = name.split_once(['.', ':']) else { return Ok(()) };
    let limits: Vec<_> = policy.limits.iter().take(20).map(|limit| limit.name.as_str()).collect();
    Err(format!("the column `{}` names no limit of the policy; {}", shown(name), spelling::advice(limit, &limits)))
}

fn no_header() -> FileError {
    let message =
        "there is no header row; start with one that names the policy's attributes, as in api_key,tenant,tier";
    FileError { offset: None, message: message.into() }
}
