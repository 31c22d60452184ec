//! Making a streamed chat completion end with its usage, which OpenAI's API leaves out unless the request asks.
//!
//! Parsers differ on which of two equal keys counts, and some ignore letter case. So every spelling of a key that is set
//! here is removed first. All other values pass on as they were written.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::folded;
use crate::policy::{UnitPrice, normal_path, other_forms};

const OPTIONS: &str = "stream_options";
const INCLUDE: &str = "include_usage";
/// Far more than any request has. It keeps a body of tiny members from taking many times its size in memory.
const MAX_MEMBERS: usize = 1024;

/// Other APIs, such as OpenAI's responses and Anthropic's messages, always give their usage and refuse this option.
pub(super) fn is_wanted(price: &UnitPrice, path: &str) -> bool {
    price.reads_body() && price.include_usage.unwrap_or_else(|| may_be_completion(path))
}

/// Goes by every reading of the path, as a price does, since the app may take any of them.
fn may_be_completion(path: &str) -> bool {
    let normal = normal_path(path);
    other_forms(path, &normal).iter().map(String::as_str).chain([&*normal]).any(|form| form.ends_with("/completions"))
}

pub(super) fn can_change(body: &[u8]) -> bool {
    Object::parse(body).is_some()
}

/// The body with the option set, or `None` if it needs no change.
pub(super) fn added_to(body: &[u8]) -> Option<String> {
    let request = Object::parse(body)?;
    // Some servers take `1` and `"yes"` for true.
    if request.all("stream").all(|(_, value)| matches!(value, "false" | "null")) {
        return None;
    }
    let options = request.all(OPTIONS).last().and_then(|(_, options)| Object::parse(options.as_bytes()));
    let options = options.unwrap_or_default();
    let is_set = request.all(OPTIONS).map(|(key, _)| key).eq([OPTIONS]) && options.all(INCLUDE).eq([(INCLUDE, "true")]);
    (!is_set).then(|| request.with(OPTIONS, &options.with(INCLUDE, "true")))
}

/// A JSON object's keys in order, each with the text of its value.
#[derive(Default)]
struct Object<'a>(Vec<(String, &'a str)>);

impl<'a> Object<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).ok()
    }

    /// The members that some parser would take for `name`.
    fn all(&self, name: &str) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().filter(move |(key, _)| is_spelling_of(key, name)).map(|(key, value)| (key.as_str(), *value))
    }

    /// Its text, with `name` set once.
    fn with(&self, name: &str, value: &str) -> String {
        let mut text = String::from("{");
        for (key, value) in self.0.iter().filter(|(key, _)| !is_spelling_of(key, name)) {
            text.extend([&Value::from(key.as_str()).to_string(), ":", value, ","]);
        }
        text.extend(["\"", name, "\":", value, "}"]);
        text
    }
}

fn is_spelling_of(key: &str, name: &str) -> bool {
    folded(key).eq(name.chars())
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if self.0.len() == MAX_MEMBERS {
                return Err(serde::de::Error::custom("too many members"));
            }
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}
