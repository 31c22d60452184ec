//! The patterns that match paths.

use smol_str::SmolStr;

use super::matcher::Wildcard;
use super::readings::{Reading, Readings, normal_segment, sent_path};
use crate::shown::shown;

/// A pattern such as `/files/{id}/**`: `{name}` or `*` is one segment, and a last `**` is any number, even none.
/// Or a `like` pattern such as `/login*`, whose stars stand for any text, slashes included.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathPattern {
    written: SmolStr,
    /// What every path in normal form that matches starts with.
    stem: SmolStr,
    shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Segments {
        segments: Vec<Segment>,
        open_ended: bool,
    },
    /// Any of these, for a path as it was sent or in a normal form, less a trailing slash.
    Like {
        sent: Vec<Wildcard>,
        normal: Vec<Wildcard>,
    },
}

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    Literal { written: SmolStr, normal: SmolStr },
    Parameter(SmolStr),
}

impl PathPattern {
    /// The error says what to write instead.
    pub(crate) fn parse(written: &str) -> Result<Self, String> {
        check_is_path(written)?;
        let mut parts: Vec<&str> = written.split('/').filter(|part| !part.is_empty()).collect();
        let open_ended = parts.pop_if(|last| *last == "**").is_some();
        let segments: Vec<_> = parts.into_iter().map(Segment::parse).collect::<Result<_, _>>()?;
        let literals = segments.iter().map_while(|segment| match segment {
            Segment::Literal { normal, .. } => Some(["/", normal.as_str()]),
            Segment::Parameter(_) => None,
        });
        Ok(Self {
            written: written.into(),
            stem: literals.flatten().collect(),
            shape: Shape::Segments { segments, open_ended },
        })
    }

    /// Reads the pattern of a `like`, which may start with a star.
    pub(super) fn parse_like(written: &str) -> Result<Self, String> {
        let root = if written.starts_with('*') { "/" } else { "" };
        check_is_path(&format!("{root}{written}"))?;
        if written.contains(['{', '}']) || written.split('/').any(|part| matches!(part, "." | "..")) {
            return Err("write a `like` pattern with `*` for any text, and without `{name}`, `.` or `..`".into());
        }
        let whole: String = written.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect();
        let whole = &whole[root.len()..];
        // `/files` and `/files/` are one path, so `/files/*` covers both.
        let forms = || [whole].into_iter().chain(whole.trim_end_matches('*').strip_suffix('/'));
        let normal_text = |text: &str| text.split('/').map(normal_segment).collect::<Vec<_>>().join("/");
        let shape = Shape::Like {
            sent: forms().map(Wildcard::new).collect(),
            normal: forms().map(|form| Wildcard::respelled(form, normal_text)).collect(),
        };
        let stem = whole.split_once('*').map_or(whole, |(start, _)| &start[..start.rfind('/').unwrap_or(0)]);
        Ok(Self { written: written.into(), stem: normal_text(stem).into(), shape })
    }

    pub(super) fn is_like(&self) -> bool {
        matches!(self.shape, Shape::Like { .. })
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

    /// Whether the segment at `{name}` depends on whether the app resolves dot segments.
    pub(crate) fn is_ambiguous(&self, name: &str, readings: Readings<'_>) -> bool {
        let climbs = readings.others.iter().any(|form| form.split('/').any(|part| matches!(part, "." | "..")));
        let forms = readings.iter().filter(|reading| matches!(reading, Reading::Normal(_)));
        let mut values = forms.filter_map(|form| self.parameter(name, form));
        climbs && values.next().is_some_and(|first| values.any(|value| value != first))
    }

    #[inline]
    pub(crate) fn matches(&self, reading: Reading<'_>) -> bool {
        match (&self.shape, reading) {
            (_, Reading::Normal(path)) if !path.starts_with(&*self.stem) => false,
            (Shape::Segments { segments: own, open_ended }, Reading::Sent(path) | Reading::Normal(path)) => {
                let mut parts = segments(path);
                own.iter().all(|segment| parts.next().is_some_and(|part| segment.matches(part, reading)))
                    && (*open_ended || parts.next().is_none())
            }
            (Shape::Like { sent: any, .. }, Reading::Sent(path))
            | (Shape::Like { normal: any, .. }, Reading::Normal(path)) => {
                any.iter().any(|pattern| pattern.matches(path.strip_suffix('/').unwrap_or(path)))
            }
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        let Shape::Segments { segments, .. } = &self.shape else { return None };
        segments.iter().position(|segment| matches!(segment, Segment::Parameter(own) if own == name))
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
                "`{part}` is not a whole segment: write `{{name}}` or `*` for one, a last `**` for any number, \
                 or in a condition {{ like = \"/login*\" }} for part of one"
            ))
        } else if part == "." || part == ".." {
            Err("write the path without `.` or `..`".into())
        } else {
            Ok(Self::Literal { written: part.into(), normal: normal_segment(part).into() })
        }
    }

    #[inline]
    fn matches(&self, part: &str, reading: Reading<'_>) -> bool {
        match (self, reading) {
            (Self::Literal { written, .. }, Reading::Sent(_)) => written == part,
            (Self::Literal { normal, .. }, Reading::Normal(_)) => normal == part,
            (Self::Parameter(_), _) => !part.is_empty(),
        }
    }
}

fn check_is_path(written: &str) -> Result<(), String> {
    if !written.starts_with('/') {
        let path = shown(sent_path(written).trim_start_matches('/'));
        return Err(format!("a path starts with a slash: write \"/{path}\""));
    }
    if written.contains(['?', '#']) {
        return Err("a path has no query or fragment; match on an attribute with `query = \"name\"` instead".into());
    }
    Ok(())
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
