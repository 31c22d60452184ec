//! The tiers that a policy tells apart.

use std::collections::BTreeSet;

use super::{Limit, Policy, Test, Values};

impl Policy {
    /// Those that its rates and conditions name, in lower case.
    pub(crate) fn listed_tiers(&self) -> BTreeSet<String> {
        let in_tables = self.limits.iter().flat_map(Limit::tiers);
        let in_conditions = self.tested_tiers().flat_map(|tiers| &tiers.exact);
        in_tables.chain(in_conditions.map(|tier| tier.as_str())).map(str::to_ascii_lowercase).collect()
    }

    /// Whether it is listed, or matches a condition's pattern.
    pub(crate) fn knows_tier(&self, tier: &str) -> bool {
        self.limits.iter().flat_map(Limit::tiers).any(|own| own.eq_ignore_ascii_case(tier))
            || self.tested_tiers().any(|tiers| tiers.has_in_any_case(tier))
    }

    fn tested_tiers(&self) -> impl Iterator<Item = &Values> {
        self.conditions().filter_map(|(_, condition)| match &condition.test {
            Test::ValuesInAnyCase(tiers) => Some(tiers),
            _ => None,
        })
    }
}
