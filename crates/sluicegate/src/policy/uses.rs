//! Which attributes a policy reads, and where.

use super::{Matcher, Policy, Source, names};

impl Policy {
    /// Each part of the policy that reads an attribute, in words, with the attribute's name.
    pub(crate) fn attribute_uses(&self) -> impl Iterator<Item = (String, &str)> {
        let by_limits = self.limits.iter().flat_map(|limit| {
            let has_tiers = limit.tiers().next().is_some();
            let per = limit.per.iter().map(|name| name.as_str());
            let conditions = limit.when.iter().chain(&limit.unless).flat_map(tested);
            let all = per.chain(conditions).chain(has_tiers.then_some(names::TIER));
            all.map(|name| (format!("limit `{}`", limit.name), name))
        });
        let by_attributes = self.attributes.iter().flat_map(|rule| {
            let parts = if let Source::FirstOf(parts) = &rule.source { &parts[..] } else { &[] };
            parts.iter().map(|name| (format!("attribute `{}`", rule.name), name.as_str()))
        });
        let lists =
            self.exempt.iter().map(|list| ("`exempt`", list)).chain(self.block.iter().map(|list| ("`block`", list)));
        let matchers = lists.chain(self.prices.iter().map(|price| ("a price", &price.when)));
        let by_others = matchers.flat_map(|(user, matcher)| tested(matcher).map(move |name| (user.to_owned(), name)));
        by_limits.chain(by_attributes).chain(by_others)
    }
}

fn tested(matcher: &Matcher) -> impl Iterator<Item = &str> {
    matcher.alternatives.iter().flatten().map(|condition| condition.attribute.as_str())
}
