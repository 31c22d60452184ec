//! One account, and its JSON.

use std::collections::BTreeMap;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, StrExt};

use super::BillingDay;
use crate::bounds::{MAX_ATTRIBUTE_BYTES, MAX_ATTRIBUTES};
use crate::clock::{timestamp, unix_ms};
use crate::request::Text;
use crate::shown::shown;
use crate::{Error, Policy, Rate};

/// What is known about one value of an attribute: more attributes, rates of its own, and a billing day.
///
/// In JSON: `{"attributes": {"tier": "pro"}, "rates": {"api": "900/min"}, "rates_expire": "2027-01-31", "billing_day": 15}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(try_from = "Json", into = "Json")]
pub struct Account {
    pub(super) attributes: Vec<(SmolStr, SmolStr)>,
    pub(super) rates: Vec<(SmolStr, Rate)>,
    /// In Unix milliseconds.
    pub(crate) rates_expire: Option<u64>,
    pub(crate) billing_day: Option<BillingDay>,
}

impl Account {
    /// An account that says nothing but that the value is known.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the account's requests an attribute, such as `tenant` or `tier`.
    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        put(&mut self.attributes, name.to_ascii_lowercase_smolstr(), value.into());
        self
    }

    /// Gives the account a rate of its own under the named limit, in place of its tier's.
    #[must_use]
    pub fn rate(mut self, limit: &str, rate: Rate) -> Self {
        put(&mut self.rates, limit.into(), rate);
        self
    }

    /// Ends the account's own rates at `time`, as a trial ends.
    #[must_use]
    pub fn rates_expire(mut self, time: SystemTime) -> Self {
        self.rates_expire = Some(unix_ms(time).min(crate::bounds::MAX_TIME_MS));
        self
    }

    /// Starts monthly quotas on a day such as `"15"`. A date such as `"2026-03-15"` starts yearly ones too.
    pub fn billing_day(mut self, day: &str) -> Result<Self, Error> {
        self.billing_day = Some(day.parse().map_err(Error::input)?);
        Ok(self)
    }

    /// Every attribute's name and value.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The account's own rates by limit, whether or not they have expired.
    pub fn rates(&self) -> impl Iterator<Item = (&str, Rate)> {
        self.rates.iter().map(|(limit, rate)| (limit.as_str(), *rate))
    }

    pub(crate) fn rate_at(&self, limit: &str, now: u64) -> Option<Rate> {
        let (_, rate) = self.rates().find(|(own, _)| own.eq_ignore_ascii_case(limit))?;
        self.rates_expire.is_none_or(|end| now < end).then_some(rate)
    }

    /// Whether it is within bounds, and its rates suit the policy's limits.
    pub(crate) fn check(&self, policy: &Policy) -> Result<(), Error> {
        self.check_size()?;
        self.rates().try_for_each(|(limit, rate)| policy.check_rate(limit, rate))
    }

    pub(crate) fn check_size(&self) -> Result<(), Error> {
        if self.attributes.len().max(self.rates.len()) > MAX_ATTRIBUTES {
            return Err(Error::input(TOO_MANY));
        }
        if let Some((name, _)) = self.attributes().find(|(n, v)| n.len().max(v.len()) > MAX_ATTRIBUTE_BYTES) {
            return Err(Error::input(format!(
                "the attribute `{}` is over {MAX_ATTRIBUTE_BYTES} bytes long",
                shown(name)
            )));
        }
        Ok(())
    }

    /// Gives back spare capacity, which counts at a million accounts.
    pub(super) fn shrunk(mut self) -> Self {
        self.attributes.shrink_to_fit();
        self.rates.shrink_to_fit();
        self
    }
}

const TOO_MANY: &str = "an account may have 64 attributes and 64 rates at most";

/// Keeps the list sorted, so that equal accounts compare equal.
fn put<T>(list: &mut Vec<(SmolStr, T)>, name: SmolStr, value: T) {
    list.retain(|(own, _)| !own.eq_ignore_ascii_case(&name));
    list.insert(list.partition_point(|(own, _)| *own < name), (name, value));
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(inline))]
#[serde(default, deny_unknown_fields, expecting = "an account such as {\"attributes\": {\"tier\": \"pro\"}}")]
struct Json {
    /// What its requests are given, such as `tier`.
    attributes: BTreeMap<SmolStr, Text>,
    /// Its own rates, by limit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    rates: BTreeMap<SmolStr, Rate>,
    /// When those end, as an ISO 8601 date or time, in UTC unless it has an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    rates_expire: Option<String>,
    /// The day that monthly quotas start, or a date, which starts yearly ones too.
    #[serde(skip_serializing_if = "Option::is_none")]
    billing_day: Option<BillingDay>,
}

impl Account {
    /// Skips the fields that a later version has added, so that a rolling upgrade loses no account.
    pub(super) fn from_any_version<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Flattening hands `Json` only the fields that it knows.
        #[derive(Deserialize)]
        struct Known {
            #[serde(flatten)]
            json: Json,
        }
        Known::deserialize(deserializer)?.json.try_into().map_err(serde::de::Error::custom)
    }
}

impl TryFrom<Json> for Account {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        if json.attributes.len().max(json.rates.len()) > MAX_ATTRIBUTES {
            return Err(TOO_MANY.into());
        }
        let rates_expire = json.rates_expire.as_deref().map(parse_time).transpose()?;
        let mut account = Self { rates_expire, billing_day: json.billing_day, ..Self::default() };
        for (name, value) in json.attributes.iter().filter_map(|(name, text)| Some((name, text.0.as_ref()?))) {
            account = account.with(name, value);
        }
        Ok(json.rates.iter().fold(account, |account, (limit, rate)| account.rate(limit, *rate)))
    }
}

impl From<Account> for Json {
    fn from(account: Account) -> Self {
        Self {
            attributes: account.attributes.into_iter().map(|(name, value)| (name, Text(Some(value.into())))).collect(),
            rates: account.rates.into_iter().collect(),
            rates_expire: account.rates_expire.map(|ms| timestamp(ms).to_string()),
            billing_day: account.billing_day,
        }
    }
}

/// An ISO 8601 time or date, in UTC unless it has an offset, as Unix milliseconds.
pub(crate) fn parse_time(text: &str) -> Result<u64, String> {
    let time = text.parse::<Timestamp>().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?));
    let advice = |_| format!("`{}` is not a time; write \"2027-01-31\" or \"2027-01-31T18:00:00Z\"", shown(text));
    Ok(time.map_err(advice)?.as_millisecond().max(0) as u64)
}
