//! What a policy makes of the columns of its account files.

use std::path::Path;

use crate::accounts::csv::{self, Column, Header};
use crate::policy::spelling::{closest, joined};
use crate::policy::{Policy, names};
use crate::shown::shown;

const MAX_TIER_WARNINGS: usize = 10;

pub(super) struct AccountFiles<'a> {
    /// The header of each account file that has one. Loading the accounts reports the others.
    headers: Vec<(&'a Path, Header)>,
    /// A warning for each file whose accounts can be only by a column that the policy does not use.
    pub(super) unused_keys: Vec<String>,
}

impl<'a> AccountFiles<'a> {
    pub(super) fn of(policy: &'a Policy) -> Self {
        let headers = policy.account_files.iter().filter_map(|path| Some((&**path, csv::header(path, policy)?)));
        let mut files = Self { headers: headers.collect(), unused_keys: Vec::new() };
        for (path, header) in &mut files.headers {
            let Some(used) = header.without_unused(path, policy) else { continue };
            match csv::error_under(&used, path, policy) {
                None => (header.key, header.attribute) = (used.key, used.attribute),
                Some(error) => files.unused_keys.push(format!(
                    "accounts are not by `{}`, but only by `{}`, which your code must pass; {error}",
                    used.attribute, header.columns[header.key]
                )),
            }
        }
        files
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = &str> {
        self.headers
            .iter()
            .flat_map(|(_, header)| &header.columns)
            .filter_map(|column| Some(column.attribute()?.as_str()))
    }

    /// As in "keys.csv: accounts by api_key, with tenant and tier; the policy does not use email".
    pub(super) fn describe(&self) -> Vec<String> {
        let line = |(path, header): &(&Path, Header)| {
            let others = header.columns.iter().enumerate().filter(|(at, _)| *at != header.key);
            let named = others.map(|(_, column)| column).filter(|column| **column != Column::Unnamed);
            let (unused, used): (Vec<_>, Vec<_>) = named.partition(|column| self.unused(column).is_some());
            let mut line = format!("{}: accounts by {}", path.display(), header.columns[header.key]);
            for (words, columns, conjunction) in [(", with", used, "and"), ("; the policy does not use", unused, "or")]
            {
                if !columns.is_empty() {
                    line += &format!("{words} {}", joined(columns, conjunction));
                }
            }
            line
        };
        self.headers.iter().map(line).collect()
    }

    /// An unlisted tier gets the default rate, which is often meant, but not if it looks like a slip.
    pub(super) fn mistyped_tiers(&self, policy: &Policy) -> Vec<String> {
        let listed = policy.listed_tiers();
        let has_tiers = |header: &Header| header.columns.contains(&Column::Attribute(names::TIER.into()));
        let files = self.headers.iter().filter(|(_, header)| !listed.is_empty() && has_tiers(header));
        let warning = |(path, tier): (&Path, String)| {
            let advice = match closest(&tier, listed.iter().map(String::as_str)) {
                _ if policy.knows_tier(&tier) => return None,
                Some(word) => format!("did you mean `{word}`?"),
                None if !tier.is_ascii() => "look for letters that only resemble the policy's".into(),
                None => return None,
            };
            Some(format!(
                "the tier `{}` in {} is not listed, so it gets default rates; {advice}",
                shown(&tier),
                path.display()
            ))
        };
        let tiers = files.flat_map(|(path, _)| csv::tiers(path, policy).into_iter().map(|tier| (*path, tier)));
        tiers.filter_map(warning).take(MAX_TIER_WARNINGS).collect()
    }

    /// The columns that are unused, but look meant for use.
    pub(super) fn misnamed_columns(&self, policy: &Policy) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, Header { columns, .. }) in &self.headers {
            let has_rates = columns.iter().any(|column| matches!(column, Column::Rate(_)));
            let rates_last = has_rates && !columns.contains(&Column::RatesExpire);
            for (column, name) in columns.iter().filter_map(|column| Some((column, self.unused(column)?))) {
                let advice = match policy.limit(name) {
                    Some(limit) => format!("if it holds that limit's rate, name it `rates.{}`", limit.name()),
                    None if matches!(name, "rate" | "rate_limit") => "if it holds a rate, name it `rates.LIMIT`".into(),
                    None if rates_last && name.contains("expir") => {
                        "if it ends the rates, name it `rates_expire`".into()
                    }
                    None => continue,
                };
                warnings.push(format!("the column `{column}` of {} is unused; {advice}", path.display()));
            }
        }
        warnings
    }

    /// The name of a column that neither the policy reads nor a file is by.
    fn unused<'c>(&self, column: &'c Column) -> Option<&'c str> {
        match column {
            Column::Other(name) if self.headers.iter().all(|(_, header)| header.attribute != *name) => Some(name),
            _ => None,
        }
    }
}
