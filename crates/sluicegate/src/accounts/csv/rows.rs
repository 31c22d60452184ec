//! From text to rows of cells.

use std::io::{Read, Take};

use ::csv::{Reader, ReaderBuilder, StringRecord};

use super::FileError;
use crate::bounds::MAX_ATTRIBUTES;

/// Well over what the most cells of the greatest length take. The reader needs many bytes for each cell, even an empty
/// one, so it is never given more than this for a row.
const MAX_ROW_BYTES: u64 = 1 << 20;

/// The rows of a text from some offset on.
pub(super) struct Rows<'a> {
    text: &'a str,
    start: usize,
    separator: u8,
    reader: Reader<Take<&'a [u8]>>,
    cells: StringRecord,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, start: usize, separator: u8) -> Self {
        let rest = text.as_bytes()[start..].take(MAX_ROW_BYTES);
        let reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(rest);
        Self { text, start, separator, reader, cells: StringRecord::new() }
    }

    /// A row's offset and its cells.
    pub(super) fn next(&mut self) -> Result<Option<(usize, &StringRecord)>, FileError> {
        let offset = self.text.len() - self.text[self.offset()..].trim_start_matches(['\r', '\n']).len();
        // Empty lines are no part of the row. A new reader skips many of them without spending the row's bytes.
        if offset - self.offset() > MAX_ROW_BYTES as usize / 2 {
            *self = Self::new(self.text, offset, self.separator);
        }
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let found = self.reader.read_record(&mut self.cells);
        let raw = &self.text[offset..self.text.floor_char_boundary(self.offset()).max(offset)];
        // The reader would take all the rows that follow for one cell.
        if raw.trim_end().contains(['\r', '\n']) && raw.matches('"').count() % 2 == 1 {
            return Err(FileError::at(offset, "a quote (\") is opened and never closed; close it or remove it"));
        }
        if self.reader.get_ref().limit() == 0 {
            let message = format!("the row is too long; a file may have {MAX_ATTRIBUTES} columns with cells of 4 KiB");
            return Err(FileError::at(offset, message));
        }
        Ok(found.map_err(|error| FileError::at(offset, error.to_string()))?.then_some((offset, &self.cells)))
    }

    pub(super) fn offset(&self) -> usize {
        self.start + self.reader.position().byte() as usize
    }
}

/// A cell without the spaces around it, or the quotes that a space before them hides from the reader.
pub(super) fn bare(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}'));
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}
