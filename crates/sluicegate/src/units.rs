//! Counts, durations and sizes, as people type them. Each error says what to write instead.

use std::time::Duration;

use crate::Error;
use crate::bounds::{DAY_MS, MAX_AMOUNT, MAX_WINDOW_MS};
use crate::shown::shown;

/// Longest first: the length, the spelling that we write, the word, and other spellings.
const TIME_UNITS: [(u64, &str, &str, &[&str]); 6] = [
    (7 * DAY_MS, "w", "week", &["wk"]),
    (DAY_MS, "d", "day", &[]),
    (3_600_000, "h", "hour", &["hr"]),
    (60_000, "min", "minute", &["m"]),
    (1000, "s", "second", &["sec"]),
    (1, "ms", "millisecond", &["msec", "milli"]),
];

/// A whole number up to 10^12, such as `1000`, `1_000`, `1,000` or `10k`.
pub(crate) fn count(text: &str) -> Result<u64, String> {
    let (number, suffix) = split_number(text);
    let scale = match suffix.to_ascii_lowercase().as_str() {
        "" => 1,
        "k" => 1000,
        "million" => 1_000_000,
        "billion" => 1_000_000_000,
        "m" if suffix == "M" => 1_000_000,
        _ => return Err(format!("`{}` is not a whole number; write one such as 100", shown(text))),
    };
    match scaled(number, scale)? {
        count @ ..=MAX_AMOUNT => Ok(count),
        _ => Err(format!("{} is over the bound of 10^12; count in a larger unit, or write \"unlimited\"", shown(text))),
    }
}

/// Reads a duration as a policy writes it, such as `500ms`, `1.5 hours` or `1h30m`, up to 366 days.
#[doc(hidden)]
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    duration_ms(text).map(Duration::from_millis).map_err(Error::input)
}

/// Milliseconds up to 366 days, from text such as `100ms`, `1.5 hours`, `1h30m` or `minute`.
pub(crate) fn duration_ms(text: &str) -> Result<u64, String> {
    let (mut rest, mut total) = (text.trim(), 0_u64);
    loop {
        let (number, after) = split_number(rest);
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let length = time_unit(unit).map_err(|advice| format!("`{}` {advice}", shown(text)))?;
        let is_whole_text = total == 0 && after.is_empty();
        total = total.saturating_add(scaled(if number.is_empty() && is_whole_text { "1" } else { number }, length)?);
        rest = after.trim_start();
        if total > MAX_WINDOW_MS {
            return Err(format!("`{}` is too long; write 366 days or less", shown(text)));
        } else if rest.is_empty() {
            return Ok(total);
        }
    }
}

/// Bytes, from text such as `256MiB` or `16 kB`.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = split_number(text);
    let scale = match unit.to_ascii_lowercase().trim_end_matches("bytes").trim_end_matches('b') {
        "" => 1,
        "k" => 1000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        _ => {
            return Err(format!("`{}` is not a size; write one such as \"64KiB\", \"256MiB\" or \"1GB\"", shown(text)));
        }
    };
    scaled(number, scale)
}

/// A duration in the largest unit that divides it: how many, the unit's short form, and its word.
pub(crate) fn in_largest_unit(ms: u64) -> (u64, &'static str, &'static str) {
    let fitting = TIME_UNITS[1..].iter().find(|(length, ..)| ms.is_multiple_of(*length));
    fitting.map_or((ms, "ms", "millisecond"), |&(length, short, word, _)| (ms / length, short, word))
}

/// The number that starts `text`, and what follows it.
pub(crate) fn split_number(text: &str) -> (&str, &str) {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.' && !groups_digits(c)).unwrap_or(text.len());
    (text[..end].trim_end(), &text[end..])
}

fn time_unit(unit: &str) -> Result<u64, &'static str> {
    let lower_case = unit.to_lowercase();
    let singular = lower_case.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(&lower_case);
    let known = TIME_UNITS
        .iter()
        .find(|(_, short, word, more)| [*short, *word].contains(&singular) || more.contains(&singular));
    match (known, singular) {
        _ if unit == "M" => Err("is ambiguous: `M` could be minutes or months; write `min` or `month`"),
        (Some((length, ..)), _) => Ok(*length),
        (None, "mo" | "month" | "y" | "yr" | "year") => Err("has no fixed length; write it in days, such as \"90d\""),
        (None, _) => Err("needs a unit of time: write ms, s, min, hour, day or week, as in \"30s\""),
    }
}

/// `number` times `scale`, which must come out whole. It saturates.
fn scaled(number: &str, scale: u64) -> Result<u64, String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let in_threes = whole.split(|c| groups_digits(c) && c != '_').skip(1).all(|group| group.len() == 3);
    if !whole.starts_with(|c: char| c.is_ascii_digit()) || !in_threes || !fraction.bytes().all(|b| b.is_ascii_digit()) {
        return Err(format!("`{}` is not a number; write plain digits, such as 1500", shown(number)));
    }
    if scale == 1 && fraction.len() == 3 {
        return Err(format!("`{}` is ambiguous, since a dot may mark thousands; write plain digits", shown(number)));
    }
    let fraction = fraction.trim_end_matches('0');
    let digits = whole.bytes().filter(u8::is_ascii_digit).chain(fraction.bytes());
    let value = digits.fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0')));
    let (value, divisor) = (value.saturating_mul(scale.into()), 10_u128.saturating_pow(fraction.len().min(40) as u32));
    if fraction.len() > 12 || !value.is_multiple_of(divisor) {
        return Err(format!(
            "{} does not come out whole; write a whole number, of a smaller unit if need be",
            shown(number)
        ));
    }
    Ok(u64::try_from(value / divisor).unwrap_or(u64::MAX))
}

fn groups_digits(c: char) -> bool {
    matches!(c, '_' | ',' | '\'' | '’') || c.is_whitespace()
}
