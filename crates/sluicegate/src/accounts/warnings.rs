//! Slips in an account that is being set: a tier or an attribute that the policy does not know.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{Account, AccountTable, Directory};
use crate::Policy;
use crate::policy::spelling::{closest, joined, slip_of};
use crate::policy::{BUILT_IN, names};
use crate::shown::shown;

/// The warnings that are remembered as logged.
const MAX_LOGGED: usize = 256;

impl Directory<'_> {
    /// A sentence for each likely mistake in giving these fields to an account of `kind`.
    ///
    /// A name that looks like a slip is told of each time. Any other that the policy does not use may only describe the
    /// account, so it is told of until some account has it.
    pub(crate) fn warnings(&self, policy: &Policy, kind: &str, fields: &Account) -> Vec<String> {
        let defined = policy.attributes.iter().map(|rule| rule.name.as_str());
        let used = policy.attribute_uses().map(|(_, name)| name).chain(defined).chain([names::TIER]);
        let meant: BTreeSet<_> = used.chain(names_in(self.files)).collect();
        let stored: BTreeSet<_> = self.stored.as_deref().into_iter().flat_map(names_in).collect();
        let of_name = |name: &str, consequence: &str| {
            let is_new = !stored.contains(name);
            let others = meant.iter().chain(stored.iter().filter(|_| is_new)).copied();
            let advice = match slip_of(name, others) {
                _ if meant.contains(name) || BUILT_IN.contains(&name) => return None,
                Some(word) => format!("; did you mean `{word}`?"),
                None if is_new => consequence.into(),
                None => return None,
            };
            Some(format!("the policy does not use the attribute `{}`{advice}", shown(name)))
        };
        let of_kind = of_name(kind, ", so this account counts only where your code or another account gives that");
        let of_fields = fields.attributes().filter_map(|(name, value)| match name {
            names::TIER => unknown_tier(policy, value),
            _ => of_name(name, ", so it only describes the account"),
        });
        of_kind.into_iter().chain(of_fields).collect()
    }
}

/// The attributes that have accounts in a table, and those that the accounts give.
fn names_in(table: &AccountTable) -> impl Iterator<Item = &str> {
    table.kinds.iter().flat_map(|(name, kind)| kind.supplies.iter().chain([name])).map(|name| name.as_str())
}

fn unknown_tier(policy: &Policy, tier: &str) -> Option<String> {
    if tier.eq_ignore_ascii_case("default") || policy.knows_tier(tier) {
        return None;
    }
    let listed = policy.listed_tiers();
    let advice = match closest(tier, listed.iter().map(String::as_str)) {
        Some(word) => format!("did you mean `{word}`?"),
        None if listed.is_empty() => "no limit has tiers".into(),
        None => format!("the policy has {}", shown(&joined(listed.iter().map(|own| format!("`{own}`")), "and"))),
    };
    Some(format!("the tier `{}` is not listed, so it gets default rates; {advice}", shown(tier)))
}

/// Logs each warning once, so that an import of many accounts with one slip gives one line.
#[derive(Default)]
pub(crate) struct WarningLog(Mutex<BTreeSet<String>>);

impl WarningLog {
    pub(crate) fn warn(&self, account: &str, warning: &str) {
        let mut logged = self.0.lock();
        if logged.len() >= MAX_LOGGED {
            logged.clear();
        }
        if logged.insert(warning.into()) {
            tracing::warn!(account, "{warning}");
        }
    }
}
