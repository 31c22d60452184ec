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
    /// Compared with the attribute's normal form. For `method`, a list that has `GET` has `HEAD` too.
    Values(Vec<SmolStr>),
    /// For `tier`, whose letter case does not matter.
    ValuesInAnyCase(Vec<SmolStr>),
    /// For `ip`. They see the whole address, before IPv6 is grouped.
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

impl Condition {
    pub(crate) fn matches(&self, subject: &impl Subject, spelling: Spelling) -> bool {
        match &self.test {
            Test::Values(values) => subject.value(&self.attribute).is_some_and(|own| values.iter().any(|v| v == own)),
            Test::ValuesInAnyCase(values) => {
                subject.value(&self.attribute).is_some_and(|own| values.iter().any(|v| v.eq_ignore_ascii_case(own)))
            }
            Test::Ranges(ranges) => subject.address().is_some_and(|ip| ranges.iter().any(|range| range.contains(&ip))),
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
