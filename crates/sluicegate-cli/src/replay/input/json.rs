//! JSON lines: the access logs of nginx, Caddy and Traefik, and traces.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};
use sluicegate::Request;

use super::field::{Field, Fields};
use super::{Body, Columns, Entry, time};

type Object = Map<String, Value>;

pub(super) fn parse(line: &str, columns: &mut Columns) -> Result<Entry, String> {
    let mut object: Object =
        serde_json::from_str(line).map_err(|error| format!("its JSON is broken at column {}", error.column()))?;
    if let Some(at_ms) = object.remove("at_ms") {
        return trace(&at_ms, object);
    }
    // Caddy logs a failed request twice, once as an error.
    let logger = object.get("logger").and_then(Value::as_str).unwrap_or_default();
    if logger.starts_with("http.") && !logger.starts_with("http.log.access") {
        return Err("it is a message of Caddy's, not a line of its access log".into());
    }
    columns.pack(&object)
}

/// The body of `POST /v1/check`, with `at_ms` and perhaps the response's `status`.
fn trace(at_ms: &Value, mut body: Object) -> Result<Entry, String> {
    let at_ms = at_ms.as_f64().filter(|ms| ms.fract() == 0.0 && (0.0..=time::LATEST_MS as f64).contains(ms));
    let at_ms = at_ms.ok_or("`at_ms` must be a whole number of milliseconds from 1970 to the year 9000")? as u64;
    let status = body.remove("status").map_or(Ok(None), Option::deserialize);
    let status = status.map_err(|_| "`status` must be an HTTP status, such as 200")?;
    let request = Request::deserialize(body).map_err(|error| error.to_string())?;
    Ok(Entry { at_ms, status, body: Body::Trace(Box::new(request)) })
}

impl Fields for Object {
    fn get(&self, field: &Field) -> Option<Cow<'_, str>> {
        let value = find(self, &field.name)?;
        // Caddy lists each header's values.
        match value.as_array().and_then(|list| list.last()).unwrap_or(value) {
            Value::String(text) => Some(text.into()),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
            _ => None,
        }
    }
}

/// Follows a dotted path in any letter case. A key may have dots of its own.
fn find<'o>(object: &'o Object, path: &str) -> Option<&'o Value> {
    object.get(path).or_else(|| {
        object.iter().find_map(|(key, value)| {
            match path.split_at_checked(key.len()).filter(|(start, _)| start.eq_ignore_ascii_case(key))? {
                (_, "") => Some(value),
                (_, rest) => find(value.as_object()?, rest.strip_prefix('.')?),
            }
        })
    })
}
