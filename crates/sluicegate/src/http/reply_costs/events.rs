//! Taking the data out of an event stream (`text/event-stream`) as it passes, without waiting for a line to end.

use memchr::memchr2;

use super::json::Scanner;
use crate::decimal::Decimal;

const DATA: &[u8] = b"data:";

#[derive(Default)]
pub(super) struct Events {
    line: Line,
    /// A line may end in CR, LF or both, and a piece may end between the two.
    is_after_cr: bool,
}

#[derive(Clone, Copy, Default)]
enum Line {
    #[default]
    Empty,
    /// It has this many bytes of [`DATA`] so far.
    Begun(usize),
    Data,
    /// A comment, or another field.
    Other,
}

impl Events {
    pub(super) fn read(&mut self, mut bytes: &[u8], json: &mut Scanner, values: &mut [Option<Decimal>]) {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.is_after_cr) {
                bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let end = memchr2(b'\n', b'\r', bytes);
            json.read(self.data_in(&bytes[..end.unwrap_or(bytes.len())]), values);
            let Some(end) = end else { return };
            if let Line::Empty = std::mem::take(&mut self.line) {
                json.restart();
            }
            (self.is_after_cr, bytes) = (bytes[end] == b'\r', &bytes[end + 1..]);
        }
    }

    /// What is data in the next part of a line.
    fn data_in<'a>(&mut self, mut part: &'a [u8]) -> &'a [u8] {
        loop {
            let (matched, byte) = match (self.line, part.first()) {
                (Line::Data, _) => return part,
                (Line::Other, _) | (_, None) => return &[],
                (Line::Empty, Some(byte)) => (0, *byte),
                (Line::Begun(matched), Some(byte)) => (matched, *byte),
            };
            self.line = match byte {
                // A byte order mark.
                0xef | 0xbb | 0xbf if matched == 0 => Line::Begun(0),
                _ if byte != DATA[matched] => Line::Other,
                _ if matched + 1 == DATA.len() => Line::Data,
                _ => Line::Begun(matched + 1),
            };
            part = &part[1..];
        }
    }
}
