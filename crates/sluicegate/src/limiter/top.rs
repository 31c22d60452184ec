//! The clients most refused and most active, over some instances.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use smol_str::SmolStr;

use super::Limiter;
use super::activity::{Seen, Sighting, Summary};
use super::fleet::Fleet;
use crate::Policy;
use crate::events::{Labels, Time};

const MAX_LABEL_CHARS: usize = 100;

/// The clients most refused and most active in the last five to six minutes. See [`Limiter::top`].
///
/// It serializes as the reply of `GET /v1/admin/top`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "control",
    derive(schemars::JsonSchema),
    schemars(description = "The top clients of the last five to six minutes.")
)]
#[non_exhaustive]
pub struct Top {
    /// By their refusals. A client comes once for each limit that refused it.
    pub refused: Vec<TopClient>,
    /// By their requests. A client comes once, under the limit that it met most.
    pub active: Vec<TopClient>,
    /// How many instances the counts are from.
    pub instances: usize,
    /// Why those are not all that were asked for, if they are not.
    pub note: Option<String>,
    /// When the counts start.
    since: Time,
}

/// One of the top clients.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TopClient {
    /// For people, such as `tenant=acme`. Credentials are masked, and it is shortened if it is long.
    pub client: String,
    /// It is `None` for a client that an operator's ban or the block list refused.
    pub limit: Option<String>,
    /// It is never too high.
    pub count: u64,
    /// What names it to the other routes.
    attributes: Labels,
    /// What its accounts add.
    account: Labels,
    /// Why it met no limit: `banned` or `blocked`.
    barred: Option<SmolStr>,
    /// Whether the limit only counts what it would refuse.
    shadow: bool,
}

impl Limiter {
    /// Up to `count` of the clients most refused and most active, over every instance on the store.
    ///
    /// With the memory store or a file, counting starts when this is first called or the control plane is served.
    pub async fn top(&self, count: usize) -> Top {
        self.top_of(&self.fleet().await, count)
    }

    pub(crate) fn top_of(&self, fleet: &Fleet, count: usize) -> Top {
        let (policy, now) = (self.policy(), fleet.now());
        let entry = |(sighting, count)| self.top_client(&policy, sighting, count);
        let (refused, active) = (ranked(fleet, &policy, |own| &own.refused), ranked(fleet, &policy, |own| &own.active));
        let mut listed = BTreeSet::new();
        let active = active.into_iter().filter(|(sighting, _)| listed.insert(&sighting.client.named));

        let from = Summary::counted_from(now);
        let counted = || fleet.summaries().enumerate().filter(|(place, own)| *place == 0 || own.at >= from);
        let unread = |why| format!("These are this instance's alone. The others could not be read: {why}");
        Top {
            refused: refused.into_iter().take(count).map(entry).collect(),
            active: active.take(count).map(entry).collect(),
            instances: counted().count(),
            note: fleet.failure.as_ref().map(unread),
            since: Time(counted().map(|(_, own)| own.since).min().unwrap_or(now).max(from)),
        }
    }

    fn top_client(&self, policy: &Policy, sighting: &Sighting, count: u64) -> TopClient {
        let Seen { limit, named, .. } = &*sighting.client;
        let labels = || named.iter().map(|(name, value)| (name.as_str(), policy.shown(name, value)));
        let words = labels().map(|(name, label)| format!("{name}={label}")).collect::<Vec<_>>().join(" ");
        let client = match words.char_indices().nth(MAX_LABEL_CHARS) {
            Some((end, _)) => format!("{}…", &words[..end]),
            None if words.is_empty() => "anyone".into(),
            None => words,
        };
        TopClient {
            client,
            limit: limit.as_deref().map(String::from),
            count,
            attributes: labels().collect(),
            account: self.account_of(&labels().collect()),
            barred: sighting.reason.clone().filter(|_| limit.is_none()),
            shadow: sighting.is_shadow,
        }
    }
}

/// Adds up what the instances have counted of each client under each limit, and puts the most frequent first.
fn ranked<'f>(fleet: &'f Fleet, policy: &Policy, list: fn(&Summary) -> &Vec<Sighting>) -> Vec<(&'f Sighting, u64)> {
    // A limit that everyone shares says nothing about who is at fault.
    let is_shared = |name: &SmolStr| policy.limit(name).is_some_and(|limit| limit.per().len() == 0);
    let mut sums = BTreeMap::<_, (&Sighting, u64)>::new();
    for summary in fleet.summaries() {
        for sighting in list(summary).iter().filter(|own| !own.client.limit.as_ref().is_some_and(is_shared)) {
            let (latest, sum) = sums.entry((&sighting.client.limit, &sighting.client.named)).or_insert((sighting, 0));
            *latest = std::cmp::max_by_key(*latest, sighting, |own| own.at);
            *sum = sum.saturating_add(summary.count(sighting, fleet.now()));
        }
    }
    let mut ranking: Vec<_> = sums.into_values().filter(|(_, count)| *count > 0).collect();
    ranking.sort_by_key(|(_, count)| Reverse(*count));
    ranking
}
