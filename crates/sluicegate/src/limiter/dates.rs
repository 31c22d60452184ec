//! A month, a date or a time that an operator has typed.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::calendar::start_of;
use crate::Error;
use crate::accounts::csv::dates::respelled;
use crate::shown::shown;

/// In Unix milliseconds. A time is a span of no length.
pub(super) struct Span {
    pub(super) from: u64,
    pub(super) to: u64,
}

impl Span {
    /// What has no offset of its own is in `zone`. The error names the text as `what`.
    pub(super) fn parse(what: &str, text: &str, zone: &TimeZone) -> Result<Self, Error> {
        let wrong = |why: &str| Error::input(format!("`{what}` cannot be `{}`: {why}", shown(text)));
        let lasting = |first: Date, length: jiff::Span| Self {
            from: start_of(first, zone),
            to: start_of(first.saturating_add(length), zone),
        };
        if let Ok(first) = format!("{}-01", text.trim()).parse::<Date>() {
            return Ok(lasting(first, 1.month()));
        }
        let iso = respelled(text).map_err(wrong)?;
        let impossible = |_| wrong("the calendar has no such day or time");
        if !iso.contains('T') {
            return Ok(lasting(iso.parse().map_err(impossible)?, 1.day()));
        }
        let time = iso.parse::<Timestamp>().or_else(|_| zone.to_timestamp(iso.parse::<DateTime>()?));
        let ms = time.map_err(impossible)?.as_millisecond().max(0) as u64;
        Ok(Self { from: ms, to: ms })
    }
}
