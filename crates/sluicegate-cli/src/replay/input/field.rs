//! A field of a log line, by name. The name is looked at once, and not again for each line.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::cut::Cut;
use super::text::Part;

static REQUEST_LINE: Field = Field { name: Cow::Borrowed("request"), in_text: Some(Part::Request), within: None };

/// A log line in any form.
pub(super) trait Fields {
    fn get(&self, field: &Field) -> Option<Cow<'_, str>>;
}

pub(super) struct Field {
    pub(super) name: Cow<'static, str>,
    /// Where the common and combined formats have it.
    pub(super) in_text: Option<Part>,
    within: Option<Within>,
}

/// The fields that are parts of others: of the request line, and of the path's query.
enum Within {
    Method,
    Target,
    Query(String),
}

impl Field {
    pub(super) fn named(name: &str) -> Self {
        let within = match name {
            "request_method" => Some(Within::Method),
            "request_uri" => Some(Within::Target),
            _ => name.strip_prefix("query.").map(|parameter| Within::Query(parameter.into())),
        };
        Self { name: name.to_owned().into(), in_text: Part::named(name), within }
    }

    #[inline]
    pub(super) fn read<'l>(&self, line: &'l impl Fields, query: &'l str) -> Option<Cow<'l, str>> {
        line.get(self).or_else(|| self.within.as_ref()?.read(line, query))
    }
}

impl Within {
    fn read<'l>(&self, line: &'l impl Fields, query: &'l str) -> Option<Cow<'l, str>> {
        let request_line = || {
            let Cow::Borrowed(request) = line.get(&REQUEST_LINE)? else { return None };
            let (method, rest) = request.split_at(request.bytes().take_while(u8::is_ascii_alphabetic).count());
            Some((method, rest.strip_prefix(' ')?))
        };
        match self {
            Self::Method => request_line().map(|(method, _)| method.into()),
            Self::Target => {
                request_line().map(|(_, rest)| rest.cut_last(b' ').map_or(rest, |(target, _)| target).into())
            }
            Self::Query(parameter) => {
                let value = query.split('&').find_map(|pair| pair.strip_prefix(parameter)?.strip_prefix('='))?;
                Some(percent_decode_str(value).decode_utf8_lossy())
            }
        }
    }
}
