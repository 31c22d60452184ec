//! Reading one field of a JSON body, in every way that an app's parser might.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use smol_str::SmolStr;

use super::doubt::Doubt;
use super::sources::only;

/// Parsers differ on which of two equal keys counts, and some ignore a key's letter case, a byte order mark or text
/// after the object. So every candidate is collected, and they must agree. For the same reason the content type is
/// not consulted.
pub(super) fn field(body: &[u8], keys: &[SmolStr]) -> Result<Option<String>, Doubt> {
    if body.is_empty() {
        return Ok(None);
    }
    let text = String::from_utf8_lossy(body);
    let mut found = Vec::new();
    let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    Search { keys, found: &mut found }.deserialize(&mut json).map_err(|_| Doubt::Unreadable)?;
    match only(found.iter())? {
        None | Some(Value::Null) => Ok(None),
        Some(value) => scalar(value).map(Some).ok_or(Doubt::Unreadable),
    }
}

/// Whether [`field`] could find anything in this body.
pub(super) fn begins_as_object(body: &[u8]) -> bool {
    String::from_utf8_lossy(body).trim_start_matches('\u{feff}').trim_start().starts_with('{')
}

/// Text, a number or a flag, as text. `7` and `7.0` are one number.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|number| number.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Collects every value that `keys` lead to.
struct Search<'a> {
    keys: &'a [SmolStr],
    found: &'a mut Vec<Value>,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.keys.is_empty() {
            self.found.push(Value::deserialize(deserializer)?);
            return Ok(());
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<SmolStr>()? {
            match self.keys.split_first() {
                Some((wanted, keys)) if folded(&key).eq(folded(wanted)) => {
                    map.next_value_seed(Search { keys, found: self.found })?;
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// By way of upper case, so that the long s and the Kelvin sign match `s` and `k`, as they do in Go.
pub(super) fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}
