//! An event as it is read from the log.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::store::Entry;

/// Something that happened: a `threshold` crossed, a `ban` begun, an `admin` change, or a minute's `refusals`.
///
/// It serializes as the body of a webhook. Later releases may add types and fields, and an instance passes on those
/// that it does not know. See [`Limiter::events`](crate::Limiter::events).
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    time: SystemTime,
    fields: Map<String, Value>,
    /// For a ban, how to find it in the store.
    pub(crate) seen: Value,
}

impl Event {
    /// Tells this event from all others, and is a place to [go on from](crate::EventQuery::after).
    pub fn id(&self) -> &str {
        self.field("id").as_str().unwrap_or_default()
    }

    /// Its `type`, such as `threshold`.
    pub fn kind(&self) -> &str {
        self.field("type").as_str().unwrap_or_default()
    }

    /// When it happened, on the clock of the instance that saw it.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// One attribute of the client that it is about, masked if that is a credential.
    pub fn client(&self, attribute: &str) -> Option<&str> {
        self.field("client")[attribute].as_str()
    }

    /// Any field of its JSON, such as `limit` or `percent`. One that it lacks is `null`.
    pub fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    /// `None` if something else wrote the entry.
    pub(super) fn read(entry: &Entry) -> Option<Self> {
        let mut fields: Map<_, _> = serde_json::from_str(&entry.text).ok()?;
        let nonce = u32::from_str_radix(fields.remove("nonce")?.as_str()?, 16).ok()?;
        fields.insert("id".into(), format!("{}-{nonce:08x}", entry.position).into());
        let ms = fields.get("timestamp")?.as_str()?.parse::<Timestamp>().ok()?.as_millisecond();
        let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms.try_into().ok()?))?;
        Some(Self { time, seen: fields.remove("seen").unwrap_or_default(), fields })
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(serializer)
    }
}
