//! The day on which an account's calendar quotas start again.

use std::str::FromStr;

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::request::Text;
use crate::shown::shown;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BillingDay {
    /// Without it, the day is for monthly quotas alone, and a year starts on 1 January.
    pub(crate) month: Option<i8>,
    pub(crate) day: i8,
}

impl Default for BillingDay {
    fn default() -> Self {
        Self { month: None, day: 1 }
    }
}

impl From<Date> for BillingDay {
    fn from(date: Date) -> Self {
        Self { month: Some(date.month()), day: date.day() }
    }
}

/// `15`, `2026-03-15`, or `--03-15`, which is ISO 8601 for a date with no year.
impl FromStr for BillingDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(day @ 1..=31) = text.parse() {
            return Ok(Self { month: None, day });
        }
        let in_leap_year = text.strip_prefix("--").map(|rest| format!("2000-{rest}"));
        let advice = |_| format!("`{}` is not a billing day; write 1 to 31, or a date such as 2026-03-15", shown(text));
        in_leap_year.as_deref().unwrap_or(text).parse::<Date>().map(Self::from).map_err(advice)
    }
}

impl Serialize for BillingDay {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.month {
            Some(month) => serializer.collect_str(&format_args!("--{month:02}-{:02}", self.day)),
            None => serializer.serialize_i8(self.day),
        }
    }
}

impl<'de> Deserialize<'de> for BillingDay {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.0.unwrap_or_default().parse().map_err(serde::de::Error::custom)
    }
}
