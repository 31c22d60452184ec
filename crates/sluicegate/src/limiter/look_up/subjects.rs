//! From an operator's name for a customer to the clients that limits count: its API keys, for example.

use smol_str::SmolStr;

use crate::accounts::{Account, SearchCursor};
use crate::limiter::Limiter;
use crate::limiter::activity::{IMPERSONAL, Seen, Sighting};
use crate::limiter::fleet::{Fleet, Identified};
use crate::limiter::named::{Named, Pairs};
use crate::policy::names;
use crate::{Error, LimitInfo, Request};

/// The most accounts that one name leads to.
const MAX_ACCOUNTS: usize = 100;
/// The most counters that are looked at only because one of the client's requests was seen there.
const MAX_LEADS: usize = 10;

/// One client, as its requests name it.
pub(super) struct Subject {
    pub(super) client: Identified,
    /// Whether it has an account, or has been seen lately.
    pub(super) is_on_record: bool,
    /// Set if this is not the client itself, but a counter under this limit that one of its requests has met.
    pub(super) lead: Option<SmolStr>,
    /// The tier of its last request, where no account of its own says otherwise.
    pub(super) assumed_tier: Option<SmolStr>,
}

impl Subject {
    /// Whether that is the client, or a counter that one of its requests has met.
    pub(super) fn concerns(&self, seen: &Seen) -> bool {
        if self.lead.is_some() { self.client.is(seen) } else { self.client.has_met(seen) }
    }
}

impl Limiter {
    /// Says too whether they are all that the name leads to.
    pub(super) async fn subjects(&self, named: &Named<'_>, fleet: &Fleet) -> Result<(Vec<Subject>, bool), Error> {
        let (mut subjects, mut is_whole) = (Vec::new(), true);
        let policy = self.policy();
        // Searching takes long, and an account of its own is often all that there is to know.
        let is_enough = |attribute, value| {
            self.accounts().find(attribute, value).is_some()
                && !self.with_directory(|own| own.givers_matter(&policy, attribute))
        };
        let clients = match personal(&named.request)[..] {
            [(attribute, value)] if !named.is_id(value) && !is_enough(attribute, value) => {
                self.accounts_under(attribute, value, policy.only_describes(attribute), &mut is_whole).await
            }
            _ => Vec::new(),
        };
        for (attribute, value) in &clients {
            let others = named.request.attributes().filter(|(name, _)| IMPERSONAL.contains(name));
            let request = others.chain([(attribute.as_str(), value.as_str())]);
            subjects.push(
                self.as_subject(&request.fold(Request::new(), |own, (name, value)| own.with(name, value)), fleet)?,
            );
        }
        if subjects.is_empty() {
            subjects.push(self.as_subject(&named.request, fleet)?);
        }

        let clients = subjects.len();
        // An address has a counter of its own under a `first_of`, and yet its requests may be counted by their key.
        let has_first_of = |limit: LimitInfo<'_>| limit.per().any(|name| policy.sources_of(name) != [name]);
        let limit_of = |own: &Sighting| policy.limit(own.client.limit.as_deref()?);
        let diverted = fleet.sightings().filter(|own| limit_of(own).is_some_and(has_first_of));
        for sighting in fleet.refusals().map(|(_, own)| own).chain(diverted) {
            let (seen, counts_clients) = (&sighting.client, limit_of(sighting).is_some_and(|own| own.per().len() > 0));
            let is_covered = |own: &Subject| {
                own.client.is(seen) && own.lead.as_ref().is_none_or(|lead| seen.limit.as_ref() == Some(lead))
            };
            let is_new_lead = subjects.iter().any(|own| own.concerns(seen)) && !subjects.iter().any(is_covered);
            if counts_clients && is_new_lead && subjects.len() < clients + MAX_LEADS {
                subjects.push(Subject { lead: seen.limit.clone(), ..self.as_subject(&seen.request(), fleet)? });
            }
        }
        Ok((subjects, is_whole))
    }

    fn as_subject(&self, request: &Request<'_>, fleet: &Fleet) -> Result<Subject, Error> {
        let mut client = self.identify(request, fleet)?;
        let is_on_record = client.has_account || fleet.clients().any(|seen| client.has_met(seen));
        // Ignore the last request's tier if it came from the client's own account, which may have changed since.
        let is_news = |seen: &&Seen| !seen.tier_from.as_ref().is_some_and(|kind| client.has(kind));
        let latest = client.sightings(fleet).first().map(|own| &*own.client).filter(is_news);
        let assumed_tier = latest.and_then(|seen| seen.tier.clone()).filter(|_| request.get(names::TIER).is_none());
        assumed_tier.iter().for_each(|tier| client.named.request.set(names::TIER, tier.to_string()));
        Ok(Subject { client, is_on_record, lead: None, assumed_tier })
    }

    /// The accounts that give their requests this value, or those under them: a customer's tenants, and their keys.
    pub(super) async fn accounts_under(
        &self,
        attribute: &str,
        value: &str,
        in_any_case: bool,
        is_whole: &mut bool,
    ) -> Pairs {
        let policy = self.policy();
        let is_same = |(name, wanted): &(SmolStr, SmolStr), own: &str| {
            policy.normal_value(name, own) == policy.normal_value(name, wanted)
                || (name == attribute && in_any_case && own.eq_ignore_ascii_case(wanted))
        };
        let mut found = vec![(attribute.into(), value.into())];
        let mut parents = Pairs::new();
        for kind in self.accounts().attributes().into_iter().rev().filter(|kind| kind != attribute) {
            let supplies =
                |(name, _): &&(SmolStr, _)| self.with_directory(|own| own.supplied_by(&kind).contains(name.as_str()));
            let wanted: Pairs = found.iter().filter(supplies).cloned().collect();
            let gives = |account: &Account, pair: &(SmolStr, SmolStr)| {
                account.attributes().any(|(name, own)| pair.0 == name && is_same(pair, own))
            };
            let (mut place, mut values) = ((!wanted.is_empty()).then(SearchCursor::default), Vec::new());
            while let Some(from) = place.filter(|_| values.len() <= MAX_ACCOUNTS) {
                let is_wanted = |account: &Account| wanted.iter().any(|pair| gives(account, pair));
                place = self.with_directory(|directory| directory.search(&kind, from, is_wanted, &mut values));
                tokio::task::yield_now().await;
            }
            *is_whole &= values.len() <= MAX_ACCOUNTS;
            values.truncate(MAX_ACCOUNTS);
            let accounts: Vec<_> = values.iter().filter_map(|value| self.accounts().get(&kind, value)).collect();
            parents.extend(wanted.into_iter().filter(|pair| accounts.iter().any(|account| gives(account, pair))));
            found.extend(values.into_iter().map(|value| (kind.as_str().into(), value)));
        }
        found.into_iter().skip(1).filter(|pair| !parents.contains(pair)).collect()
    }
}

/// The attributes that say who asks.
pub(super) fn personal<'r>(client: &'r Request<'_>) -> Vec<(&'r str, &'r str)> {
    client.attributes().filter(|(name, _)| !IMPERSONAL.contains(name)).collect()
}
