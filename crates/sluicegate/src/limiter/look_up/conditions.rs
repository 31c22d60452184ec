//! Whether a condition holds for a client's next request, of which only some attributes are known.

use std::collections::BTreeSet;

use crate::limiter::attributes::{Attributes, Origin};
use crate::limiter::named::Named;
use crate::limiter::slots::Slot;
use crate::policy::{Condition, Matcher, Spelling, Subject, Test, names};

/// For how many of a client's requests something is so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(rename = "Holds"))]
#[serde(rename_all = "lowercase")]
pub(in crate::limiter) enum HowOften {
    Never,
    Sometimes,
    Always,
}

/// What is known of a client's requests.
pub(in crate::limiter) struct Known<'a, 'b> {
    pub(super) named: &'a Named<'a>,
    pub(super) attributes: &'a Attributes<'b>,
    /// Whether having no tier means the default one, and not that nobody has said.
    pub(super) is_tier_settled: bool,
}

impl std::ops::Not for HowOften {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Never => Self::Always,
            Self::Sometimes => Self::Sometimes,
            Self::Always => Self::Never,
        }
    }
}

impl Known<'_, '_> {
    pub(in crate::limiter) fn holds(&self, matcher: &Matcher<Slot>, spelling: Spelling) -> HowOften {
        let all = |conditions: &Vec<_>| conditions.iter().map(|one| self.meets(one, spelling)).min();
        matcher.alternatives.iter().map(|own| all(own).unwrap_or(HowOften::Always)).max().unwrap_or(HowOften::Never)
    }

    /// The attributes that would settle whether it holds.
    pub(super) fn lacks(&self, matcher: &Matcher<Slot>) -> BTreeSet<&str> {
        let open = matcher.alternatives.iter().flatten().filter(|one| !self.knows(one));
        open.map(|one| self.attributes.name(one.attribute)).collect()
    }

    fn meets(&self, condition: &Condition<Slot>, spelling: Spelling) -> HowOften {
        match self.knows(condition) {
            false => HowOften::Sometimes,
            true if condition.matches(self.attributes, spelling) => HowOften::Always,
            true => HowOften::Never,
        }
    }

    fn knows(&self, Condition { attribute, test, .. }: &Condition<Slot>) -> bool {
        match self.attributes.value(attribute) {
            // A group of IPv6 addresses may lie on both sides of a range's edge.
            Some(_) if matches!(test, Test::Ranges(_)) => self.attributes.address().is_some(),
            Some(value) => !self.named.is_id(value),
            None if self.attributes.name(*attribute) == names::TIER => self.is_tier_settled,
            None => self.attributes.origin(*attribute) == Origin::Unknown,
        }
    }
}
