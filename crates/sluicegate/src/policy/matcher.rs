//! The conditions of `when`, `unless`, `exempt` and `block`.

mod wildcard;

use std::net::IpAddr;

use ipnet::IpNet;
use smol_str::{SmolStr, StrExt};

pub(crate) use self::wildcard::Wildcard;
use super::normal::embedded_ipv4;
use super::{PathPattern, Reading, Readings};

/// Matches when all the conditions of any one alternative do.
///
/// `A` is how it refers to an attribute: by name in a policy, and by slot once that is compiled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matcher<A = SmolStr> {
    pub(crate) alternatives: Vec<Vec<Condition<A>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Condition<A = SmolStr> {
    pub(crate) attribute: A,
    pub(crate) test: Test,
    /// Whether the value may be several items of a JWT's list, of which any one meets the condition.
    pub(crate) takes_lists: bool,
}

/// Passes on any of its values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    /// Compared with the attribute's normal form. For `method`, a list that takes `GET` has `HEAD` too.
    Values(Values),
    /// For `tier`, whose letter case does not matter. The patterns are in lower case.
    ValuesInAnyCase(Values),
    /// For `ip`, sorted and with none inside another. They see the whole address, before IPv6 is grouped.
    Ranges(Vec<IpNet>),
    /// For `path`.
    Paths(Vec<PathPattern>),
}

/// The values that a condition lists, whole or by `like` patterns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Values {
    /// Sorted.
    pub(crate) exact: Vec<SmolStr>,
    pub(crate) like: Vec<Wildcard>,
}

/// A request as conditions see it.
pub(crate) trait Subject<A = SmolStr> {
    fn value(&self, attribute: &A) -> Option<&str>;
    fn address(&self) -> Option<IpAddr>;
    fn paths(&self) -> Option<Readings<'_>>;
    /// What an attribute that was read from the path would be in the path's other readings.
    fn other_values(&self, _attribute: &A) -> impl Iterator<Item = Option<&str>> {
        std::iter::empty()
    }
}

/// An app may route on any reading of a path, so a doubtful one gets the stricter treatment.
#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    /// For what brings a limit on.
    Any,
    /// For what lets a request off.
    Every,
}

impl Spelling {
    #[inline]
    fn holds<T>(self, mut readings: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
        match self {
            Self::Any => readings.any(test),
            Self::Every => readings.all(test),
        }
    }
}

impl<A> Matcher<A> {
    pub(crate) fn matches(&self, subject: &impl Subject<A>, spelling: Spelling) -> bool {
        self.alternatives.iter().any(|all| all.iter().all(|condition| condition.matches(subject, spelling)))
    }

    /// The same conditions, with their attributes referred to in another way.
    pub(crate) fn map<B>(&self, mut refer: impl FnMut(&A) -> B) -> Matcher<B> {
        let mut convert = |Condition { attribute, test, takes_lists }: &Condition<A>| Condition {
            attribute: refer(attribute),
            test: test.clone(),
            takes_lists: *takes_lists,
        };
        Matcher { alternatives: self.alternatives.iter().map(|all| all.iter().map(&mut convert).collect()).collect() }
    }
}

impl Test {
    /// Puts a list in the order that matching needs, which keeps a long block list from slowing every request.
    pub(super) fn sorted(mut self) -> Self {
        match &mut self {
            Self::Values(values) => values.exact.sort_unstable(),
            Self::Ranges(ranges) => {
                ranges.sort_unstable_by_key(|range| (range.network(), range.prefix_len()));
                ranges.dedup_by(|range, earlier| earlier.contains(&*range));
            }
            Self::ValuesInAnyCase(_) | Self::Paths(_) => {}
        }
        self
    }
}

impl Values {
    #[inline]
    pub(super) fn has(&self, value: &str) -> bool {
        self.exact.binary_search_by(|own| own.as_str().cmp(value)).is_ok()
            || self.like.iter().any(|pattern| pattern.matches(value))
    }

    #[inline]
    pub(crate) fn has_in_any_case(&self, value: &str) -> bool {
        self.exact.iter().any(|own| own.eq_ignore_ascii_case(value))
            || self.like.iter().any(|pattern| pattern.matches(&value.to_ascii_lowercase_smolstr()))
    }
}

impl Condition {
    /// Stands between the items of a list, in an attribute's one value.
    pub(crate) const ITEM_SEPARATOR: &str = "\u{1f}";
}

impl<A> Condition<A> {
    /// Whether any of its values is a `like` pattern. Paths and addresses have tests of their own.
    pub(crate) fn has_patterns(&self) -> bool {
        matches!(&self.test, Test::Values(values) | Test::ValuesInAnyCase(values) if !values.like.is_empty())
    }

    /// Whether it is met by this value, which is in its normal form.
    #[inline]
    pub(crate) fn accepts(&self, value: &str) -> bool {
        match &self.test {
            Test::Values(values) if self.takes_lists => {
                value.split(Condition::ITEM_SEPARATOR).any(|item| values.has(item))
            }
            Test::Values(values) => values.has(value),
            Test::ValuesInAnyCase(values) => values.has_in_any_case(value),
            Test::Ranges(_) | Test::Paths(_) => false,
        }
    }

    #[inline]
    pub(crate) fn matches(&self, subject: &impl Subject<A>, spelling: Spelling) -> bool {
        match &self.test {
            Test::Values(_) | Test::ValuesInAnyCase(_) => {
                let own = [subject.value(&self.attribute)].into_iter().chain(subject.other_values(&self.attribute));
                spelling.holds(own, |own| own.is_some_and(|own| self.accepts(own)))
            }
            Test::Ranges(ranges) => subject.address().is_some_and(|ip| {
                let is_listed = |ip: IpAddr| {
                    let before = &ranges[..ranges.partition_point(|range| range.network() <= ip)];
                    before.last().is_some_and(|range| range.contains(&ip))
                };
                // An address inside another is only a claim, so it never lets a request off.
                is_listed(ip) || matches!(spelling, Spelling::Any) && embedded_ipv4(ip).is_some_and(is_listed)
            }),
            Test::Paths(patterns) => subject.paths().is_some_and(|readings| {
                let matches = |reading| patterns.iter().any(|pattern| pattern.matches(reading));
                match spelling {
                    Spelling::Any if readings.is_plain() => matches(Reading::Normal(readings.normal)),
                    _ => spelling.holds(readings.iter(), matches),
                }
            }),
        }
    }
}
