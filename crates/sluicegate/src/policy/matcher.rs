//! The conditions of `when`, `unless`, `exempt` and `block`.

use std::net::IpAddr;

use ipnet::IpNet;
use smol_str::SmolStr;

use super::PathPattern;

/// Matches when all the conditions of any one alternative do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matcher {
    pub(crate) alternatives: Vec<Vec<Condition>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Condition {
    pub(crate) attribute: SmolStr,
    pub(crate) test: Test,
}

/// Passes on any of its values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    /// Sorted, and compared with the attribute's normal form. For `method`, a list that has `GET` has `HEAD` too.
    Values(Vec<SmolStr>),
    /// For `tier`, whose letter case does not matter.
    ValuesInAnyCase(Vec<SmolStr>),
    /// For `ip`, sorted and with none inside another. They see the whole address, before IPv6 is grouped.
    Ranges(Vec<IpNet>),
    /// For `path`.
    Paths(Vec<PathPattern>),
}

/// A request as conditions see it.
pub(crate) trait Subject {
    fn value(&self, attribute: &str) -> Option<&str>;
    fn address(&self) -> Option<IpAddr>;
    /// The path as it was sent, without its query, and its normal form.
    fn paths(&self) -> Option<(&str, &str)>;
}

/// An app may route on the path as sent or on its normal form, so a doubtful path gets the stricter treatment.
#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    /// For what brings a limit on.
    Either,
    /// For what lets a request off.
    Both,
}

impl Matcher {
    pub(crate) fn matches(&self, subject: &impl Subject, spelling: Spelling) -> bool {
        self.alternatives.iter().any(|all| all.iter().all(|condition| condition.matches(subject, spelling)))
    }
}

impl Test {
    /// Puts a list in the order that matching needs, which keeps a long block list from slowing every request.
    pub(super) fn sorted(mut self) -> Self {
        match &mut self {
            Self::Values(values) => values.sort_unstable(),
            Self::Ranges(ranges) => {
                ranges.sort_unstable_by_key(|range| (range.network(), range.prefix_len()));
                ranges.dedup_by(|range, earlier| earlier.contains(&*range));
            }
            Self::ValuesInAnyCase(_) | Self::Paths(_) => {}
        }
        self
    }
}

impl Condition {
    pub(crate) fn matches(&self, subject: &impl Subject, spelling: Spelling) -> bool {
        match &self.test {
            Test::Values(values) => subject
                .value(&self.attribute)
                .is_some_and(|own| values.binary_search_by(|value| value.as_str().cmp(own)).is_ok()),
            Test::ValuesInAnyCase(values) => {
                subject.value(&self.attribute).is_some_and(|own| values.iter().any(|v| v.eq_ignore_ascii_case(own)))
            }
            Test::Ranges(ranges) => subject.address().is_some_and(|ip| {
                ranges[..ranges.partition_point(|range| range.network() <= ip)]
                    .last()
                    .is_some_and(|range| range.contains(&ip))
            }),
            Test::Paths(patterns) => subject.paths().is_some_and(|(sent, normal)| {
                let in_normal_form = patterns.iter().any(|pattern| pattern.matches_normal(normal));
                let as_sent = || patterns.iter().any(|pattern| pattern.matches_sent(sent));
                match spelling {
                    Spelling::Either => in_normal_form || as_sent(),
                    Spelling::Both => in_normal_form && as_sent(),
                }
            }),
        }
    }
}
