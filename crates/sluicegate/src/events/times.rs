//! The times that a person gives to choose events.

use std::time::{Duration, SystemTime};

use crate::accounts::parse_time;
use crate::bounds::DAY_MS;
use crate::clock::unix_ms;
use crate::shown::shown;
use crate::units;

/// Reads `since` and `until`. A time of day is the latest such time, but as `until` it is the first one after `since`.
pub(super) fn span(since: Option<&str>, until: Option<&str>) -> Result<[Option<SystemTime>; 2], String> {
    span_at(since, until, unix_ms(SystemTime::now()))
}

fn span_at(since: Option<&str>, until: Option<&str>, now: u64) -> Result<[Option<SystemTime>; 2], String> {
    let since = since.map(|text| time("since", text, now, now)).transpose()?;
    let until = until.map(|text| time("until", text, now, since.map_or(now, |since| since + DAY_MS))).transpose()?;
    Ok([since, until].map(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms?))))
}

/// An ISO 8601 time or date, how long ago, or a time of day that is no later than `latest`.
fn time(name: &str, text: &str, now: u64, latest: u64) -> Result<u64, String> {
    let text = text.trim();
    let of_day = || {
        let zero = if text.find(':')? == 1 { "0" } else { "" };
        let ms = parse_time(&format!("1970-01-03T{zero}{text}")).ok()? % DAY_MS;
        Some(latest.saturating_sub((latest + DAY_MS - ms) % DAY_MS))
    };
    let ago = || units::duration_ms(text).ok().filter(|_| text.starts_with(|c: char| c.is_ascii_digit()));
    parse_time(text).ok().or_else(of_day).or_else(|| Some(now.saturating_sub(ago()?))).ok_or_else(|| {
        format!(
            "`{name}` cannot be `{}`; write a date such as 2027-01-31, a time such as 2027-01-31T18:00:00Z or 18:00, or \
             an age such as 2h",
            shown(text)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_is_the_latest_such_time_and_an_end_follows_its_start() {
        let now = parse_time("2027-01-15T03:00:30Z").unwrap();
        for (since, until, expected) in [
            (Some("03:00"), Some("03:01"), [Some("15T03:00"), Some("15T03:01")]),
            (Some("23:50"), Some("0:10"), [Some("14T23:50"), Some("15T00:10")]),
            (Some("03:00+02:00"), None, [Some("15T01:00"), None]),
            (None, Some("03:01"), [None, Some("14T03:01")]),
            (Some("2027-01-10 03:00"), Some("03:00:30"), [Some("10T03:00"), Some("10T03:00:30")]),
        ] {
            let expected = expected.map(|time| Some(parse_time(&format!("2027-01-{}", time?)).unwrap()));
            assert_eq!(span_at(since, until, now).unwrap().map(|time| time.map(unix_ms)), expected, "{since:?}");
        }
        assert!(span_at(Some("25:00"), None, now).unwrap_err().starts_with("`since` cannot be `25:00`; write"));
    }
}
