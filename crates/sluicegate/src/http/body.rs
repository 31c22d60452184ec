//! Reading one field of a body that may be JSON, a form or a multipart form.
//!
//! Apps differ in how far they go by the content type, and some merge the query with the body. So the field is looked
//! for in each way that an app might, and all that is found must agree.

mod form;
mod multipart;

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use smol_str::SmolStr;

use self::form::FieldName;
use super::doubt::Doubt;
use super::sources::{Found, only};
use super::{Incoming, json};

const FORM: &str = "application/x-www-form-urlencoded";

pub(super) fn field(incoming: &Incoming<'_>, keys: &[SmolStr], max_body: usize) -> Found<'static> {
    let (body, name) = (incoming.body_within(max_body)?, FieldName::new(keys));
    let mut values = form::values(incoming.query.as_bytes(), &name)?;
    if !body.is_empty() {
        values.extend(in_body(body, incoming.headers, keys, &name)?);
    }
    Ok(only(values.into_iter())?.map(Into::into))
}

pub(super) fn is_compressed(headers: &HeaderMap) -> bool {
    headers.get_all(CONTENT_ENCODING).iter().any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// Whether the app may decode the body's ASCII as other letters, as UTF-7 makes `stream` of `+AHM-tream`.
pub(super) fn has_foreign_charset(headers: &HeaderMap) -> bool {
    headers.get_all(CONTENT_TYPE).iter().any(|own| check_charset(&String::from_utf8_lossy(own.as_bytes()), "").is_err())
}

fn in_body(body: &[u8], headers: &HeaderMap, keys: &[SmolStr], name: &FieldName) -> Result<Vec<String>, Doubt> {
    if is_compressed(headers) {
        return Err(Doubt::Unreadable);
    }
    let content_type = only(headers.get_all(CONTENT_TYPE).iter()).map_err(|_| Doubt::Unreadable)?;
    let content_type = String::from_utf8_lossy(content_type.map_or(&[], |value| value.as_bytes()));
    let media_type = content_type.split([';', ',', ' ']).next().unwrap_or_default().to_ascii_lowercase();

    let values = if media_type.starts_with("multipart/") {
        multipart::values(body, &content_type, name)?
    } else {
        match in_json(body, keys) {
            // Text in a JSON body may well look like part of a form, as a link does.
            Ok(values) if media_type == "application/json" && !content_type.contains(',') => values,
            Ok(values) => [values, form::values(body, name)?].concat(),
            Err(Doubt::Unreadable) if form::is_form(body) => {
                let values = form::values(body, name)?;
                // Anything passes for a form without the field, so only the content type can say that it is one.
                if values.is_empty() && media_type != FORM { Err(Doubt::Unreadable) } else { Ok(values) }?
            }
            Err(doubt) => return Err(doubt),
        }
    };
    values.iter().try_for_each(|value| check_charset(&content_type, value))?;
    check_charset(&content_type, "").map(|()| values)
}

/// A form that a framework has made into an object may have kept `user[email]` as one key.
fn in_json(body: &[u8], keys: &[SmolStr]) -> Result<Vec<String>, Doubt> {
    let mut values = Vec::from_iter(json::field(body, keys)?);
    if let [first, inner @ ..] = keys
        && !inner.is_empty()
    {
        for flat in [format!("{first}[{}]", inner.join("][")), keys.join(".")] {
            values.extend(json::field(body, &[flat.into()])?);
        }
    }
    Ok(values)
}

/// Values are read as UTF-8, so under any other charset the app must be sure to see the same letters.
fn check_charset(content_type: &str, value: &str) -> Result<(), Doubt> {
    let agrees = |charset: &str| match charset.to_ascii_lowercase().as_str() {
        "utf-8" | "utf8" => true,
        "us-ascii" | "iso-8859-1" | "windows-1252" => value.is_ascii(),
        _ => false,
    };
    if parameters(content_type, "charset").all(agrees) { Ok(()) } else { Err(Doubt::Unreadable) }
}

/// Each value that a header such as `text/plain; charset="utf-8"` gives one parameter.
fn parameters<'a>(header: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = header.split(';').skip(1).filter_map(|pair| pair.split_once('='));
    pairs.filter(move |(own, _)| own.trim().eq_ignore_ascii_case(name)).map(|(_, value)| {
        let value = value.trim();
        value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
    })
}
