//! Choosing the column that says whose each account is.

use super::columns::Column;
use crate::Policy;
use crate::policy::{Source, Trust, names};

/// The first column, unless it cannot name an account or a later one is of no use as anything else.
pub(super) fn choose(columns: &[Column], policy: &Policy) -> Option<usize> {
    let rule = |column: &Column| policy.attribute(column.attribute()?);
    let needs_accounts = |column: &Column| {
        matches!(column, Column::Digest(_)) || rule(column).is_some_and(|rule| rule.trust == Some(Trust::Accounts))
    };
    let first = columns.iter().position(|column| *column != Column::Unnamed)?;
    let needed = columns.iter().position(needs_accounts);
    let key = needed.filter(|_| rule(&columns[first]).is_none()).unwrap_or(first);
    // A tier may have rates of its own, but one that leads to clients is a column out of place.
    let leads_to_clients = columns[key + 1..].iter().any(|column| matches!(column, Column::Attribute(_)));
    if columns[key].attribute().is_some_and(|name| name != names::TIER || !leads_to_clients) {
        return Some(key);
    }
    match of_clients(columns, policy)[..] {
        [only] => Some(only),
        _ => needed.filter(|needed| *needed != key),
    }
}

/// The positions of the columns by which the policy could tell one client from another.
pub(super) fn of_clients(columns: &[Column], policy: &Policy) -> Vec<usize> {
    let names_clients = |name: &str| match policy.attribute(name) {
        _ if name == names::TIER => false,
        Some(rule) => !matches!(rule.source, Source::FirstOf(_)),
        None => policy.attribute_uses().any(|(_, used)| used == name),
    };
    (0..columns.len()).filter(|at| columns[*at].attribute().is_some_and(|name| names_clients(name))).collect()
}
