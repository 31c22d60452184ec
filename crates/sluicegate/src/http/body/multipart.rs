//! Reading a field of a multipart form (RFC 7578).
//!
//! Parsers mend a malformed body in different ways, so only the plain form that browsers and HTTP libraries write is
//! read. Anything else is unreadable.

use super::form::FieldName;
use super::{check_charset, parameters};
use crate::http::doubt::Doubt;

pub(super) fn values(body: &[u8], content_type: &str, name: &FieldName) -> Result<Vec<String>, Doubt> {
    let body = String::from_utf8_lossy(body);
    let mut values = Vec::new();
    for part in parts(&body, content_type).ok_or(Doubt::Unreadable)? {
        if name.matches(part.name)? {
            values.push(part.text()?.to_owned());
        }
    }
    Ok(values)
}

fn parts<'a>(body: &'a str, content_type: &str) -> Option<Vec<Part<'a>>> {
    // Some parsers take the first `boundary` that they see, even inside another parameter.
    let is_named_once = content_type.to_ascii_lowercase().matches("boundary=").count() == 1;
    let boundary = plain_parameter(content_type, "boundary").filter(|text| is_named_once && !text.contains(','))?;
    let delimiter = format!("--{boundary}");
    let inside = body.trim_ascii().strip_suffix("--")?.strip_suffix(&delimiter)?;
    let mut pieces = inside.split(&delimiter);
    pieces.next().filter(|preamble| preamble.is_empty())?;
    pieces.map(Part::parse).collect()
}

struct Part<'a> {
    name: &'a str,
    headers: Vec<(&'a str, &'a str)>,
    content: &'a str,
}

impl<'a> Part<'a> {
    /// From all that stands between two delimiters.
    fn parse(piece: &'a str) -> Option<Self> {
        let (head, content) = piece.strip_prefix("\r\n")?.strip_suffix("\r\n")?.split_once("\r\n\r\n")?;
        let is_plain = |line: &str| !line.starts_with([' ', '\t']) && !line.contains(['\r', '\n']);
        let headers = head.split("\r\n").map(|line| line.split_once(':').filter(|_| is_plain(line)));
        let part = Self { name: "", headers: headers.collect::<Option<_>>()?, content };
        let disposition = single(part.header("content-disposition"))?;
        Some(Self { name: plain_parameter(disposition, "name")?, ..part })
    }

    fn header(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.headers.iter().filter(move |(own, _)| own.trim().eq_ignore_ascii_case(name)).map(|(_, text)| text.trim())
    }

    fn text(&self) -> Result<&'a str, Doubt> {
        let is_unchanged = |coding: &str| ["7bit", "8bit", "binary"].iter().any(|own| own.eq_ignore_ascii_case(coding));
        self.header("content-type").try_for_each(|content_type| check_charset(content_type, self.content))?;
        self.header("content-transfer-encoding").all(is_unchanged).then_some(self.content).ok_or(Doubt::Unreadable)
    }
}

/// A parameter that is given once, with no escapes and no second spelling such as `name*=` (RFC 2231).
fn plain_parameter<'a>(header: &'a str, name: &'a str) -> Option<&'a str> {
    let extended = format!("{name}*");
    let is_respelled = header.split(';').any(|pair| pair.trim_start().to_ascii_lowercase().starts_with(&extended));
    let is_plain = |value: &&str| !value.is_empty() && !value.contains(['"', '\\', '%']) && !value.starts_with('\'');
    single(parameters(header, name)).filter(|value| !is_respelled && is_plain(value))
}

fn single<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
