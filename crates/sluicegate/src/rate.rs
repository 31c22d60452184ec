//! An amount in a window, such as `100/min`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;
use crate::bounds::DAY_MS;
use crate::bounds::{MAX_AMOUNT, MAX_WINDOW_MS};
use crate::shown::shown;
use crate::units;

/// An amount in a window, such as `100/min`, or no limit at all.
///
/// It parses as people type it, and serializes as text.
///
/// ```
/// # use sluicegate::Rate;
/// let rate: Rate = "1,000 per Minute".parse()?;
/// assert_eq!(rate, Rate::new(1000, std::time::Duration::from_secs(60))?);
/// assert_eq!(rate.to_string(), "1000/min");
/// # Ok::<(), sluicegate::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate(pub(crate) Option<(u64, Window)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Window {
    Millis(u64),
    /// Written as one `day`, `week`, `month` or `year`. Only a fixed window follows the calendar; to the other
    /// algorithms a day or a week is its usual length, and a month or a year is an error.
    Period(Period),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Period {
    Day,
    Week,
    Month,
    Year,
}

impl Rate {
    /// No limit at all.
    pub const UNLIMITED: Self = Self(None);

    /// At most `amount`, up to 10^12, in a `window` of whole milliseconds from 1 ms to 366 days.
    ///
    /// For a calendar period, parse text such as `"1000/month"`.
    pub fn new(amount: u64, window: Duration) -> Result<Self, Error> {
        let window_ms = u64::try_from(window.as_millis()).unwrap_or(u64::MAX);
        if !(1..=MAX_WINDOW_MS).contains(&window_ms) || Duration::from_millis(window_ms) != window {
            return Err(Error::input(format!("a window is whole milliseconds from 1 ms to 366 days, not {window:?}")));
        }
        Ok(Self(Some((checked_amount(amount)?, Window::Millis(window_ms)))))
    }

    /// Another amount in the same window or calendar period. An unlimited rate has neither, and stays unlimited.
    #[doc(hidden)]
    pub fn with_amount(self, amount: u64) -> Result<Self, Error> {
        Ok(Self(Some(checked_amount(amount)?).zip(self.0.map(|(_, window)| window))))
    }

    /// The amount in each window, or `None` if it is unlimited.
    pub fn amount(self) -> Option<u64> {
        self.0.map(|(amount, _)| amount)
    }

    /// The window's length, or `None` if it is unlimited. A month is given as 31 days, and a year as 366.
    pub fn window(self) -> Option<Duration> {
        self.0.map(|(_, window)| Duration::from_millis(window.nominal_ms()))
    }

    /// The error says what to write instead.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = text.as_str();
        if text.eq_ignore_ascii_case("unlimited") {
            return Ok(Self::UNLIMITED);
        }
        // Nothing, in any window, is the same.
        let Some((amount, window)) = split_rate(text).or((text == "0").then_some(("0", "s"))) else {
            return Err(format!(
                "`{}` is not a rate; write an amount and a window, such as \"100/min\" or \"20/5s\", or \"unlimited\"",
                shown(text)
            ));
        };
        let amount = units::count(without_noun(amount))?;
        match Period::parse(window) {
            Some(period) => Ok(Self(Some((amount, Window::Period(period))))),
            None => match units::duration_ms(window)? {
                0 => Err("a window cannot be empty; write 1ms or more".into()),
                window_ms => Ok(Self(Some((amount, Window::Millis(window_ms))))),
            },
        }
    }
}

impl Window {
    /// The length of a period is that of the longest month or year.
    pub(crate) fn nominal_ms(self) -> u64 {
        match self {
            Self::Millis(ms) => ms,
            Self::Period(Period::Day) => DAY_MS,
            Self::Period(Period::Week) => 7 * DAY_MS,
            Self::Period(Period::Month) => 31 * DAY_MS,
            Self::Period(Period::Year) => 366 * DAY_MS,
        }
    }
}

impl Period {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    fn parse(window: &str) -> Option<Self> {
        let ("" | "1", unit) = units::split_number(window) else { return None };
        match unit.to_ascii_lowercase().trim_end_matches('s') {
            "d" | "day" => Some(Self::Day),
            "w" | "wk" | "week" => Some(Self::Week),
            "mo" | "month" => Some(Self::Month),
            "y" | "yr" | "year" => Some(Self::Year),
            _ => None,
        }
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(Error::input)
    }
}

/// Parses back to the same rate.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0 {
            None => "unlimited".into(),
            Some((amount, Window::Period(period))) => format!("{amount}/{}", period.word()),
            // One `d` would be a calendar day.
            Some((amount, Window::Millis(DAY_MS))) => format!("{amount}/24h"),
            Some((amount, Window::Millis(ms))) => match units::in_largest_unit(ms) {
                (1, "h", word) => format!("{amount}/{word}"),
                (1, unit, _) => format!("{amount}/{unit}"),
                (count, unit, _) => format!("{amount}/{count}{unit}"),
            },
        })
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

fn checked_amount(amount: u64) -> Result<u64, Error> {
    match amount {
        ..=MAX_AMOUNT => Ok(amount),
        _ => Err(Error::input(format!("a rate's amount is 10^12 at most, not {amount}"))),
    }
}

/// The two sides of a slash or of a word such as `per`, or those that `rps` and `rpm` stand for.
fn split_rate(text: &str) -> Option<(&str, &str)> {
    let lower_case = text.to_ascii_lowercase();
    let marks = ["/", " per ", " every ", " each ", " in ", " an ", " a "];
    let at_mark =
        |mark: &&str| lower_case.find(mark).map(|start| (text[..start].trim(), text[start + mark.len()..].trim()));
    let at_ending = |(ending, window)| lower_case.strip_suffix(ending).map(|amount| (&text[..amount.len()], window));
    marks.iter().find_map(at_mark).or_else(|| [("rps", "s"), ("rpm", "min")].into_iter().find_map(at_ending))
}

/// `10r` and `10 requests` are 10. Any other noun is refused, since it is `unit` that says what a limit counts.
fn without_noun(amount: &str) -> &str {
    let lower_case = amount.to_ascii_lowercase();
    let nouns = ["requests", "request", "reqs", "req", "calls", "r"];
    let kept = nouns.iter().find_map(|noun| lower_case.strip_suffix(noun)).map_or(amount.len(), str::len);
    amount[..kept].trim_end()
}
