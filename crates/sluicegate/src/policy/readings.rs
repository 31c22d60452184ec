//! The ways in which an app may read a path.
//!
//! Servers differ on letter case, on what ends a segment and on dot segments. A client must gain nothing by a spelling
//! that the limiter reads in one way and the app in another, so conditions look at every reading.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

#[derive(Clone, Copy)]
pub(crate) enum Reading<'a> {
    Sent(&'a str),
    /// Decoded and in lower case, with no empty segment.
    Normal(&'a str),
}

/// Every reading of one path.
#[derive(Clone, Copy)]
pub(crate) struct Readings<'a> {
    pub(crate) sent: &'a str,
    pub(crate) normal: &'a str,
    /// From [`other_forms`].
    pub(crate) others: &'a [String],
}

/// What ends a segment, besides a slash.
#[derive(Clone, Copy, PartialEq)]
enum Ends {
    /// As for Express and axum.
    Nothing,
    /// A backslash, as for a WHATWG URL, and the `;` before a servlet's parameters.
    Punctuation,
    /// Those, and a slash or backslash that was percent-encoded.
    Escapes,
}

impl<'a> Readings<'a> {
    /// The normal form first, and the path as sent last.
    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = Reading<'a>> {
        let forms = [self.normal].into_iter().chain(self.others.iter().map(String::as_str));
        forms.map(Reading::Normal).chain([Reading::Sent(self.sent)])
    }

    /// Whether a pattern that matches any reading also matches the normal form.
    #[inline]
    pub(crate) fn is_plain(self) -> bool {
        std::ptr::eq(self.sent, self.normal)
    }
}

/// A request target as sent, less its query, and less the scheme and host of the absolute form.
pub(crate) fn sent_path(target: &str) -> &str {
    let path = &target[..target.bytes().position(|b| b == b'?' || b == b'#').unwrap_or(target.len())];
    match path.split_once('/') {
        Some((scheme, rest)) if scheme.ends_with(':') && rest.starts_with('/') => {
            rest[1..].find('/').map_or("/", |slash| &rest[1 + slash..])
        }
        _ => path,
    }
}

/// No query, decoded once, dot segments resolved, no repeated or trailing slash, and lower case.
pub(crate) fn normal_path(target: &str) -> Cow<'_, str> {
    // One pass finds that most paths are in this form already.
    let (mut end, mut previous) = (0, 0);
    for byte in target.bytes().take_while(|byte| !matches!(byte, b'?' | b'#')) {
        let is_plain = match byte {
            b'/' => previous != b'/',
            _ if end == 0 => false,
            b'.' => previous != b'/',
            _ => !matches!(byte, b'%' | b'\\' | b';' | b'A'..=b'Z' | 128..),
        };
        if !is_plain {
            return form(sent_path(target), Ends::Escapes, true).into();
        }
        (end, previous) = (end + 1, byte);
    }
    if end == 1 || end > 1 && previous != b'/' {
        target[..end].into()
    } else {
        form(&target[..end], Ends::Escapes, true).into()
    }
}

/// What a path becomes for a server that goes only part of the way to its normal form. Most paths have none.
pub(crate) fn other_forms(sent: &str, normal: &str) -> Vec<String> {
    let mut forms = Vec::new();
    if sent.contains(['%', '\\', ';', '.']) && sent != normal {
        for ends in [Ends::Nothing, Ends::Punctuation, Ends::Escapes] {
            forms.extend([false, true].map(|resolves_dots| form(sent, ends, resolves_dots)));
        }
        forms.retain(|form| form != normal);
        forms.dedup();
    }
    forms
}

/// One segment, decoded and in lower case. A slash in it stays encoded.
pub(super) fn normal_segment(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().to_lowercase().replace('/', "%2f")
}

fn form(path: &str, ends: Ends, resolves_dots: bool) -> String {
    let mut form = String::with_capacity(path.len());
    let mut add = |segment: &str| match segment {
        "" => {}
        "." if resolves_dots => {}
        ".." if resolves_dots => form.truncate(form.rfind('/').unwrap_or(0)),
        _ => form.extend(["/", segment]),
    };
    for segment in path.split(|c| c == '/' || c == '\\' && ends != Ends::Nothing) {
        let bare = segment.split(';').next().unwrap_or_default();
        match ends {
            Ends::Nothing => add(&normal_segment(segment)),
            Ends::Punctuation => add(&normal_segment(bare)),
            Ends::Escapes => {
                percent_decode_str(bare).decode_utf8_lossy().to_lowercase().split(['/', '\\']).for_each(&mut add);
            }
        }
    }
    if form.is_empty() { "/".into() } else { form }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn respellings_share_a_normal_form() {
        let spellings = [
            "/login",
            "/login/",
            "/LOGIN",
            "//login",
            "/%6cogin",
            "/login?a=/1",
            "/login#top",
            "login",
            "/login;v=1",
            "/a/..;/login",
            "/a\\..%5clogin",
            "/health/%2e%2e/login",
            "/../login/.",
            "/a%2f..%2flogin",
            "https://example.com/login",
        ];
        for spelling in spellings {
            assert_eq!(normal_path(spelling), "/login", "{spelling}");
        }
        assert_eq!(normal_path(""), "/");
        assert_eq!(normal_path("/%256cogin"), "/%6cogin", "decoded only once");
        assert_eq!(normal_path("/CAF%C3%89"), "/café");
        assert_eq!(normal_path("/to/http://x/y"), "/to/http:/x/y");
    }
}
