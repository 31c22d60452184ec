//! A path's normal form, and the patterns that match paths.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use smol_str::SmolStr;

use super::shown;

/// A pattern such as `/files/{id}/**`: `{name}` or `*` is one segment, and a last `**` is any number, even none.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathPattern {
    written: SmolStr,
    segments: Vec<Segment>,
    open_ended: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    Literal { written: SmolStr, normal: SmolStr },
    Parameter(SmolStr),
}

impl PathPattern {
    /// The error says what to write instead.
    pub(crate) fn parse(written: &str) -> Result<Self, String> {
        if !written.starts_with('/') {
            let path = shown(sent_path(written).trim_start_matches('/'));
            return Err(format!("a path starts with a slash: write \"/{path}\""));
        }
        if written.contains(['?', '#']) {
            return Err("a path has no query or fragment; match on an attribute with `query = \"name\"` instead".into());
        }
        let mut parts: Vec<&str> = written.split('/').filter(|part| !part.is_empty()).collect();
        let open_ended = parts.pop_if(|last| *last == "**").is_some();
        let segments = parts.into_iter().map(Segment::parse).collect::<Result<_, _>>()?;
        Ok(Self { written: written.into(), segments, open_ended })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.written
    }

    /// The segment of a path in normal form that stands at `{name}`.
    pub(crate) fn parameter<'p>(&self, name: &str, normal: &'p str) -> Option<&'p str> {
        segments(normal).nth(self.position(name)?).filter(|_| self.matches_normal(normal))
    }

    pub(crate) fn matches_normal(&self, path: &str) -> bool {
        self.matches(path, |_, normal, part| normal == part)
    }

    pub(crate) fn matches_sent(&self, path: &str) -> bool {
        self.matches(path, |written, _, part| written == part)
    }

    fn matches(&self, path: &str, same: impl Fn(&str, &str, &str) -> bool) -> bool {
        let mut parts = segments(path);
        let start_matches = self.segments.iter().all(|segment| match (segment, parts.next()) {
            (Segment::Literal { written, normal }, Some(part)) => same(written, normal, part),
            (Segment::Parameter(_), Some(part)) => !part.is_empty(),
            (_, None) => false,
        });
        start_matches && (self.open_ended || parts.next().is_none())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.segments.iter().position(|segment| matches!(segment, Segment::Parameter(own) if own == name))
    }
}

impl Segment {
    fn parse(part: &str) -> Result<Self, String> {
        let name = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if part == "*" {
            Ok(Self::Parameter(SmolStr::default()))
        } else if let Some(name) = name.filter(|name| !name.is_empty() && !name.contains(['{', '}', '*'])) {
            Ok(Self::Parameter(name.into()))
        } else if let Some(name) = part.strip_prefix(':') {
            Err(format!("write a parameter as `{{{name}}}`, not `{part}`"))
        } else if part.contains(['*', '{', '}']) {
            Err(format!(
                "`{part}` is not a whole segment: write `{{name}}` or `*` for one, or a last `**` for any number"
            ))
        } else if part == "." || part == ".." {
            Err("write the path without `.` or `..`".into())
        } else {
            Ok(Self::Literal { written: part.into(), normal: decoded_lower_case(part).into() })
        }
    }
}

/// A request target as sent, less its query, and less the scheme and host of the absolute form.
pub(crate) fn sent_path(target: &str) -> &str {
    let path = target.split(['?', '#']).next().unwrap_or_default();
    match path.split_once("://") {
        Some((scheme, rest)) if !scheme.contains('/') => rest.find('/').map_or("/", |slash| &rest[slash..]),
        _ => path,
    }
}

/// No query, decoded once, dot segments resolved, no repeated or trailing slash, and lower case.
pub(crate) fn normal_path(target: &str) -> Cow<'_, str> {
    let path = sent_path(target);
    let plain = |part: &str| {
        !matches!(part, "" | "." | "..") && part.bytes().all(|b| b.is_ascii() && b != b'%' && !b.is_ascii_uppercase())
    };
    if path == "/" || path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(plain)) {
        return Cow::Borrowed(path);
    }
    let decoded = decoded_lower_case(path);
    let mut kept = Vec::new();
    for part in decoded.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(part),
        }
    }
    Cow::Owned(format!("/{}", kept.join("/")))
}

fn decoded_lower_case(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().to_lowercase()
}

/// One trailing slash makes no segment.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.strip_prefix('/').unwrap_or(path).split_terminator('/')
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

    #[test]
    fn patterns_match_whole_segments() {
        let files = PathPattern::parse("/Files/{id}/**").unwrap();
        for (path, expected) in [("/files/7", true), ("/files/7/a/b", true), ("/files", false), ("/filesx/7", false)] {
            assert_eq!(files.matches_normal(path), expected, "{path}");
        }
        assert_eq!(files.parameter("id", "/files/7/a"), Some("7"));
        assert_eq!(files.parameter("id", "/other/7"), None);
        assert!(files.matches_sent("/Files/7/../../x") && !files.matches_sent("/files/7"));

        let root = PathPattern::parse("/").unwrap();
        assert!(root.matches_normal("/") && !root.matches_normal("/a"));
    }

    #[test]
    fn a_pattern_that_cannot_match_says_what_to_write() {
        for (written, advice) in
            [("api", "\"/api\""), ("/u/:id", "{id}"), ("/a*", "whole"), ("/**/a", "last"), ("/a?b", "query")]
        {
            assert!(PathPattern::parse(written).unwrap_err().contains(advice), "{written}");
        }
    }
}
