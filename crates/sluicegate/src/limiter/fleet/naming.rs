//! Finding what an operator's mask or id stands for, among the accounts, the bans and the clients that were seen.

use super::Fleet;
use crate::accounts::{parse_digest, parse_mask};
use crate::limiter::Limiter;
use crate::limiter::activity::Seen;
use crate::limiter::named::Named;
use crate::{Error, Request};

impl Limiter {
    /// A client as an operator names it. The error is a mask that nothing here knows.
    #[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the admin API takes masks for changes"))]
    pub(crate) async fn name(&self, client: &Request<'_>) -> Result<Named<'static>, Error> {
        if !client.attributes().any(|(_, value)| is_hidden(value)) {
            return Ok(Named::literally(client).into_owned());
        }
        self.name_among(client, &self.fleet_for(client).await)
    }

    /// The fleet, with the clients that limits have banned if a mask needs them. A banned client may be long gone.
    pub(in crate::limiter) async fn fleet_for(&self, client: &Request<'_>) -> Fleet {
        let mut fleet = self.fleet().await;
        if !self.name_among(client, &fleet).is_ok_and(|named| named.is_reachable()) {
            fleet.banned =
                self.logged_bans().await.into_iter().flat_map(|(bans, _)| bans).map(|(seen, _)| seen).collect();
        }
        fleet
    }

    pub(in crate::limiter) fn name_among(&self, client: &Request<'_>, fleet: &Fleet) -> Result<Named<'static>, Error> {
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
        Self { request: seen.request(), ids: ids.cloned().collect(), aliases: seen.aliases.clone() }
    }
}
