//! What each type of event says, and the JSON in which the log keeps it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use smol_str::{SmolStr, format_smolstr};

use super::refusals::Minute;
use crate::accounts::parse_time;
use crate::clock::timestamp;

/// A longer value is cut short, so that clients cannot fill the log with their own text.
const MAX_VALUE_BYTES: usize = 256;

#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Detail {
    /// A client's usage has reached one of a limit's `notify_at`.
    Threshold {
        limit: SmolStr,
        #[serde(flatten)]
        subject: Subject,
        percent: u32,
        used: u64,
        rate: u64,
        unit: SmolStr,
        period_start: Time,
        period_end: Time,
    },
    /// A limit has banned a client.
    Ban {
        limit: SmolStr,
        #[serde(flatten)]
        subject: Subject,
        until: Time,
        /// How to find the ban in the store. It is kept in the log, and is no part of the event that is read from it.
        #[serde(skip_serializing_if = "Value::is_null")]
        #[cfg_attr(feature = "control", schemars(skip))]
        seen: Value,
    },
    /// An operator or the app has changed something.
    Admin {
        action: &'static str,
        who: String,
        #[serde(flatten)]
        subject: Subject,
        /// What the client's accounts added before the change, and no longer do.
        #[serde(default, skip_serializing_if = "Labels::is_empty")]
        former_account: Labels,
        limit: Option<SmolStr>,
        before: Value,
        after: Value,
    },
    /// The clients most refused in a minute.
    Refusals(Minute),
}

/// Whom an event is about.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Subject {
    pub(crate) client: Labels,
    /// What the client's accounts add.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) account: Labels,
}

/// A client's attributes, with credentials masked already.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Labels(BTreeMap<SmolStr, SmolStr>);

/// Unix milliseconds, written as in ISO 8601.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time(pub(crate) u64);

impl Detail {
    pub(super) fn into_text(self, at: u64) -> String {
        #[derive(Serialize)]
        struct Stored {
            /// It ends the event's id, so that those of different logs differ.
            nonce: String,
            timestamp: Time,
            #[serde(flatten)]
            detail: Detail,
        }
        let stored = Stored { nonce: format!("{:08x}", fastrand::u32(..)), timestamp: Time(at), detail: self };
        serde_json::to_string(&stored).expect("text keys make JSON")
    }
}

impl Labels {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, label)| (name.as_str(), label.as_str()))
    }

    /// Those that `others` lacks, or has with another value.
    pub(crate) fn without(mut self, others: &Self) -> Self {
        self.0.retain(|name, label| others.0.get(name) != Some(label));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> FromIterator<(&'a str, SmolStr)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, SmolStr)>>(labels: I) -> Self {
        Self(labels.into_iter().map(|(name, label)| (shortened(name), shortened(&label))).collect())
    }
}

/// As in `ip=203.0.113.7 login=ann`.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(name, label)| format!("{name}={label}")).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        timestamp(self.0).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_time(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

pub(crate) fn shortened(text: &str) -> SmolStr {
    match text.len() {
        ..=MAX_VALUE_BYTES => text.into(),
        _ => format_smolstr!("{}…", &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]),
    }
}
