//! Who fares differently under the policy than under a baseline.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

/// Collects the refusals of both policies.
#[derive(Default)]
pub(super) struct Differences {
    totals: Change,
    clients: HashMap<String, Change>,
}

/// Refused requests under the baseline and under the policy.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Change {
    pub(super) refused_before: u64,
    pub(super) refused_after: u64,
    pub(super) newly_refused: u64,
    pub(super) newly_admitted: u64,
}

#[derive(Serialize)]
pub(super) struct ClientChange {
    pub(super) client: String,
    #[serde(flatten)]
    pub(super) change: Change,
}

/// Each list has the largest change first.
#[derive(Serialize)]
pub(super) struct Comparison {
    pub(super) baseline: String,
    #[serde(flatten)]
    pub(super) totals: Change,
    /// Never refused under the baseline.
    pub(super) clients_newly_refused: Vec<ClientChange>,
    /// Never refused under the policy.
    pub(super) clients_newly_admitted: Vec<ClientChange>,
    /// Refused under both, but not for the same requests.
    pub(super) clients_changed: Vec<ClientChange>,
}

impl Differences {
    /// Takes the clients for which each policy refused one request: none if it admitted it.
    pub(super) fn add(&mut self, before: Vec<String>, after: Vec<String>) {
        let (was_refused, is_refused) = (!before.is_empty(), !after.is_empty());
        let count_before = |change: &mut Change| {
            change.refused_before += u64::from(was_refused);
            change.newly_admitted += u64::from(was_refused && !is_refused);
        };
        let count_after = |change: &mut Change| {
            change.refused_after += u64::from(is_refused);
            change.newly_refused += u64::from(is_refused && !was_refused);
        };
        count_before(&mut self.totals);
        count_after(&mut self.totals);
        before.into_iter().for_each(|client| count_before(self.clients.entry(client).or_default()));
        after.into_iter().for_each(|client| count_after(self.clients.entry(client).or_default()));
    }

    pub(super) fn finish(self, baseline: String) -> Comparison {
        let changed = self.clients.into_iter().filter(|(_, change)| change.newly_refused + change.newly_admitted > 0);
        let mut clients: Vec<_> = changed.map(|(client, change)| ClientChange { client, change }).collect();
        let size = |one: &ClientChange| Reverse(one.change.refused_after.abs_diff(one.change.refused_before));
        clients.sort_unstable_by(|a, b| (size(a), &a.client).cmp(&(size(b), &b.client)));
        Comparison {
            baseline,
            totals: self.totals,
            clients_newly_refused: clients.extract_if(.., |one| one.change.refused_before == 0).collect(),
            clients_newly_admitted: clients.extract_if(.., |one| one.change.refused_after == 0).collect(),
            clients_changed: clients,
        }
    }
}
