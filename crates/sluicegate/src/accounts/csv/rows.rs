//! From text to rows of cells.

use ::csv::{Reader, ReaderBuilder, StringRecord};

use super::Fault;

/// The rows of a text from some offset on.
pub(super) struct Rows<'a> {
    text: &'a str,
    start: usize,
    reader: Reader<&'a [u8]>,
    cells: StringRecord,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, start: usize, separator: u8) -> Self {
        let rest = &text.as_bytes()[start..];
        let reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(rest);
        Self { text, start, reader, cells: StringRecord::new() }
    }

    /// A row's offset and its cells.
    pub(super) fn next(&mut self) -> Result<Option<(usize, &StringRecord)>, Fault> {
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

    pub(super) fn offset(&self) -> usize {
        self.start + self.reader.position().byte() as usize
    }
}

/// A cell without the spaces around it, or the quotes that a space before them hides from the reader.
pub(super) fn bare(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}'));
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}
