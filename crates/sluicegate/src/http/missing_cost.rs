//! Saying that a true cost did not arrive, since the estimate then stands and nothing else would show it.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;

use super::HttpPolicy;
use super::reply_costs::Quote;
use crate::policy::Place;

/// After this many replies with the rest of a sum, a field that none has had is likely misspelt.
const REPLIES_BEFORE_DOUBT: u8 = 20;

/// Both hold only what the policy names, so neither grows with traffic.
#[derive(Default)]
pub(super) struct CostWarnings {
    /// The sources of a cost that have had their warning, each with its cause.
    given: Mutex<BTreeSet<(String, &'static str)>>,
    /// How many replies have lacked each field, or `None` once it has been seen or warned of.
    absences: Mutex<HashMap<Place, Option<u8>>>,
}

impl HttpPolicy {
    /// Counts a reply that lacked the cost from `sources`, and warns the first time that each does for this reason.
    #[cold]
    pub(super) fn note_missing_cost(&self, sources: BTreeSet<String>, fault: &'static str) {
        #[cfg(feature = "metrics")]
        self.limiter.observed().0.count_missing_cost();
        let mut given = self.warned.of_costs.given.lock();
        let new: Vec<_> = sources.into_iter().filter(|source| given.insert((source.clone(), fault))).collect();
        if !new.is_empty() {
            tracing::warn!(
                "a true cost never arrived, so the estimate stands: expected {}, but the reply {fault}; \
                 sluicegate_missing_costs_total counts such replies",
                new.join(" and "),
            );
        }
    }

    /// One field of a sum may well be absent, as cached tokens are, but not from every reply.
    pub(super) fn note_absent_fields(&self, quote: &Quote<'_>) {
        let mut absences = self.warned.of_costs.absences.lock();
        for (term, value) in quote.price.actual.iter().zip(quote.values) {
            let count = absences.entry(term.place.clone()).or_insert(Some(0));
            *count = count.filter(|_| value.is_none()).map(|count| count + 1);
            if count.take_if(|count| *count == REPLIES_BEFORE_DOUBT).is_some() {
                let Quote { price, .. } = quote;
                tracing::warn!(
                    "no reply so far has had {}, so it counts as 0 in `actual.{}`; check its spelling",
                    term.place,
                    price.unit
                );
            }
        }
    }
}
