//! The ways in which logs write a time.

use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

/// The end of the year 9000, where a limiter's clock stops.
pub(super) const LATEST_MS: u64 = 221_876_927_999_999;

/// Milliseconds since the Unix epoch. A time with no zone is in UTC.
pub(super) fn parse(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().trim_matches(['[', ']']);
    let at_ms = since_epoch(text).or_else(|| u64::try_from(written(text)?.as_millisecond()).ok());
    at_ms.filter(|at_ms| *at_ms <= LATEST_MS).ok_or(
        "its time is not like 01/Mar/2027:09:30:00 +0000, 2027-03-01T09:30:00Z or a Unix time, from 1970 to the year 9000",
    )
}

/// Seconds, milliseconds, microseconds or nanoseconds, which differ in length for any date from 1973 to 5138.
fn since_epoch(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let fraction = if fraction.is_empty() { "" } else { fraction.strip_prefix('.')? };
    let number: u64 = whole.parse().ok().filter(|_| fraction.bytes().all(|b| b.is_ascii_digit()))?;
    Some(match whole.len() {
        ..=11 => number * 1000 + fraction.bytes().chain(*b"000").take(3).fold(0, |ms, b| ms * 10 + u64::from(b - b'0')),
        12..=14 => number,
        15..=17 => number / 1000,
        _ => number / 1_000_000,
    })
}

fn written(text: &str) -> Option<Timestamp> {
    let in_utc = |time: civil::DateTime| Offset::UTC.to_timestamp(time).ok();
    let with = |format: &str| {
        let time = strtime::parse(format, text).ok()?;
        time.offset().unwrap_or(Offset::UTC).to_timestamp(time.to_datetime().ok()?).ok()
    };
    // The second is Caddy's `wall` format.
    let formats = ["%d/%b/%Y:%H:%M:%S%.f %z", "%Y/%m/%d %H:%M:%S%.f", "%d/%b/%Y:%H:%M:%S%.f", "%F %T%.f %z"];
    formats
        .into_iter()
        .find_map(with)
        .or_else(|| text.parse().ok())
        // A date alone would put a whole day's requests at midnight.
        .or_else(|| in_utc(text.parse().ok().filter(|_| text.contains(':'))?))
        .or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
}
