//! The patterns that match paths.

use smol_str::SmolStr;

use super::readings::{Reading, normal_segment, sent_path};
use super::shown;

/// A pattern such as `/files/{id}/**`: `{name}` or `*` is one segment, and a last `**` is any number, even none.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathPattern {
    written: SmolStr,
    /// What every path in normal form that matches starts with.
    stem: SmolStr,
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
        let segments: Vec<_> = parts.into_iter().map(Segment::parse).collect::<Result<_, _>>()?;
        let literals = segments.iter().map_while(|segment| match segment {
            Segment::Literal { normal, .. } => Some(["/", normal.as_str()]),
            Segment::Parameter(_) => None,
        });
        Ok(Self { written: written.into(), stem: literals.flatten().collect(), segments, open_ended })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.written
    }

    pub(super) fn stem(&self) -> &str {
        &self.stem
    }

    /// The segment that stands at `{name}`, if the path matches.
    pub(crate) fn parameter<'p>(&self, name: &str, reading: Reading<'p>) -> Option<&'p str> {
        let (Reading::Sent(path) | Reading::Normal(path)) = reading;
        segments(path).nth(self.position(name)?).filter(|_| self.matches(reading))
    }

    #[inline]
    pub(crate) fn matches(&self, reading: Reading<'_>) -> bool {
        match reading {
            Reading::Sent(path) => self.matches_by(path, |written, _, part| written == part),
            Reading::Normal(path) => path.starts_with(&*self.stem) && self.matches_by(path, |_, own, part| own == part),
        }
    }

    fn matches_by(&self, path: &str, same: impl Fn(&str, &str, &str) -> bool) -> bool {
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
            Ok(Self::Literal { written: part.into(), normal: normal_segment(part).into() })
        }
    }
}

/// One trailing slash makes no segment.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.strip_prefix('/').unwrap_or(path).split_terminator('/')
}

#[cfg(test)]
mod tests {
    use super::Reading::{Normal, Sent};
    use super::*;

    #[test]
    fn patterns_match_whole_segments() {
        let files = PathPattern::parse("/Files/{id}/**").unwrap();
        for (path, expected) in [("/files/7", true), ("/files/7/a/b", true), ("/files", false), ("/filesx/7", false)] {
            assert_eq!(files.matches(Normal(path)), expected, "{path}");
        }
        assert_eq!(files.parameter("id", Normal("/files/7/a")), Some("7"));
        assert_eq!(files.parameter("id", Normal("/other/7")), None);
        assert!(files.matches(Sent("/Files/7/../../x")) && !files.matches(Sent("/files/7")));

        let root = PathPattern::parse("/").unwrap();
        assert!(root.matches(Normal("/")) && !root.matches(Normal("/a")));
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
