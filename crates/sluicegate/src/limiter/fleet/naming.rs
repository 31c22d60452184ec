//! From a client as an operator names it to the client that requests name, by the accounts and by what was seen.
//!
//! Look-ups and remedies both go this way, so a remedy reaches the counter that the look-up showed.

use smol_str::SmolStr;

use super::Fleet;
use crate::accounts::{parse_digest, parse_mask};
use crate::limiter::Limiter;
use crate::limiter::activity::{Seen, Sighting, personal};
use crate::limiter::attributes::Scope;
use crate::limiter::named::{Named, Pairs};
use crate::{Error, Request};

pub(crate) struct Identified {
    /// With the rates that the calling code last gave it.
    pub(crate) named: Named<'static>,
    /// What it is named by, and that with all that its accounts add, as a sighting would have them.
    given: Pairs,
    known: Pairs,
    pub(in crate::limiter) has_account: bool,
}

impl Identified {
    /// Whether all of its requests would reach that client's counter.
    pub(in crate::limiter) fn is(&self, seen: &Seen) -> bool {
        !seen.named.is_empty() && seen.named.iter().all(|pair| self.known.contains(pair))
    }

    /// Whether any request of this client has reached the counter in `seen`.
    pub(in crate::limiter) fn has_met(&self, seen: &Seen) -> bool {
        self.is(seen)
            || (!self.given.is_empty() && self.given.iter().all(|pair| seen.attributes().any(|own| own == pair)))
    }

    pub(in crate::limiter) fn has(&self, attribute: &str) -> bool {
        self.known.iter().any(|(name, _)| name == attribute)
    }

    /// Its requests that the instances remember, the latest first.
    pub(in crate::limiter) fn sightings<'f>(&self, fleet: &'f Fleet) -> Vec<&'f Sighting> {
        let mut own: Vec<_> = fleet.sightings().filter(|sighting| self.is(&sighting.client)).collect();
        own.sort_by_key(|sighting| std::cmp::Reverse(sighting.at));
        own
    }

    /// How it was last seen under a limit.
    pub(in crate::limiter) fn seen_under<'f>(&self, limit: &SmolStr, fleet: &'f Fleet) -> Option<&'f Seen> {
        let is_it = |seen: &Seen| seen.limit.as_ref() == Some(limit) && self.is(seen);
        let latest = fleet.sightings().filter(|own| is_it(&own.client)).max_by_key(|own| own.at);
        latest.map(|own| &*own.client).or_else(|| fleet.banned.iter().find(|seen| is_it(seen)))
    }
}

impl Limiter {
    /// A client with its masks undone, for a change that goes by its name alone.
    pub(crate) async fn name(&self, client: &Request<'_>) -> Result<Named<'static>, Error> {
        match client.attributes().any(|(_, value)| is_hidden(value)) {
            true => self.unmask(client, &self.fleet_for(client).await),
            false => Ok(Named::literally(client).into_owned()),
        }
    }

    /// The fleet, with the clients that limits have banned if there may be no other way to this one's counters. A banned
    /// client may be long gone.
    pub(crate) async fn fleet_for(&self, client: &Request<'_>) -> Fleet {
        let fleet = self.fleet().await;
        let is_reachable = self.unmask(client, &fleet).is_ok_and(|own| own.is_reachable());
        if is_reachable && fleet.rates_from_code().next().is_none() { fleet } else { self.with_banned(fleet).await }
    }

    pub(crate) async fn with_banned(&self, fleet: Fleet) -> Fleet {
        let logged = self.logged_bans().await.into_iter().flat_map(|(bans, _)| bans);
        Fleet { banned: logged.map(|(seen, _)| seen).collect(), ..fleet }
    }

    pub(crate) fn identify(&self, client: &Request<'_>, fleet: &Fleet) -> Result<Identified, Error> {
        let named = self.unmask(client, fleet)?;
        let (given, known, has_account) = self.with_named(&named, Scope::All, |compiled, _, attributes| {
            let pair = |name: &str, value: &str| (name.into(), named.value_or_id(&compiled.policy, name, value));
            let given = personal(std::slice::from_ref(&named.request));
            let given = given.map(|(name, value)| pair(name, &compiled.policy.normal_value(name, value)));
            let known = attributes.iter().filter_map(|(name, value, _)| Some(pair(name, value?)));
            (given.collect(), known.collect(), attributes.has_account())
        })?;
        let (mut client, policy) = (Identified { named, given, known, has_account }, self.policy());
        let limits =
            fleet.rates_from_code().chain(fleet.banned.iter().filter_map(|seen| seen.rate.and(seen.limit.as_ref())));
        for limit in limits.collect::<std::collections::BTreeSet<_>>() {
            let rate = client.seen_under(limit, fleet).and_then(|seen| seen.rate);
            // The first of a limit's rates counts, so one that the operator gave stands.
            let rate = rate.filter(|rate| policy.check_rate(limit, *rate).is_ok());
            client.named.request.rates.extend(rate.map(|rate| (limit.clone(), rate)));
        }
        Ok(client)
    }

    /// The error is a mask that nothing here knows.
    pub(crate) fn unmask(&self, client: &Request<'_>, fleet: &Fleet) -> Result<Named<'static>, Error> {
        let mut named = Named::literally(client).into_owned();
        for (attribute, given) in client.attributes().filter(|(_, value)| is_hidden(value)) {
            let start = given.to_ascii_lowercase();
            let id_in = |seen: &Seen| {
                let mut values = seen.attributes().filter(|(name, _)| name == attribute).map(|(_, value)| value);
                values.find(|id| id.starts_with(&start)).cloned()
            };
            let on_record = self.with_directory(|directory| directory.best_name(attribute, given));
            let name = match on_record.or_else(|| fleet.clients().find_map(id_in)) {
                Some(name) => name,
                // The calling code may itself pass digests.
                None if parse_digest(given).is_some() => continue,
                None => {
                    let advice = "is a masked credential that no instance has seen lately; give the value itself";
                    return Err(Error::input(format!("{given} {advice}")));
                }
            };
            if parse_digest(&name).is_some() {
                let clients = fleet.clients().filter(|seen| id_in(seen).as_ref() == Some(&name));
                named.aliases.extend(clients.flat_map(|seen| &seen.aliases));
                named.ids.push(name.clone());
            }
            named.request.set(attribute.to_owned(), name.to_string());
        }
        Ok(named)
    }
}

fn is_hidden(value: &str) -> bool {
    parse_mask(value).is_some() || parse_digest(value).is_some()
}

impl<'a> Named<'a> {
    /// A client that was seen, by what its limit counts.
    pub(in crate::limiter) fn of(seen: &'a Seen) -> Self {
        let ids = seen.named.iter().map(|(_, value)| value).filter(|value| is_hidden(value));
        let mut request = seen.request();
        request.rates.extend(seen.limit.clone().zip(seen.rate));
        Self { request, ids: ids.cloned().collect(), aliases: seen.aliases.clone() }
    }
}
