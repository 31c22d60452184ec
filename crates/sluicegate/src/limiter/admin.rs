//! An operator's questions and remedies: where a client stands, and how to free or ban it.

use std::time::Duration;

use super::attributes::Scope;
use super::{Limiter, Shared};
use crate::accounts::{Identity, Record};
use crate::bounds::{MAX_CHARGES, MAX_WINDOW_MS};
use crate::policy::Limit;
use crate::store::{Amendment, Change, Mode};
use crate::{Decision, Error, LimitDecision, Request};

impl Limiter {
    /// Where a client stands under every limit whose `per` attributes it has, whatever their `when`. It charges nothing.
    pub async fn usage(&self, client: &Request<'_>) -> Result<Decision, Error> {
        let (has_accounts, now) = (self.await_accounts().await, self.now_ms());
        let mut decision = Decision { lacks_accounts: !has_accounts, ..Decision::at(now) };
        self.with_attributes(client, Scope::Needed, |compiled, attributes| {
            decision.block = compiled.block(attributes, now);
            for limit in compiled.limits.iter().filter(|limit| limit.missing(attributes).is_none()) {
                if let Some(offer) = limit.offer(attributes, now) {
                    decision.limits.push(LimitDecision::pending(limit.charge(offer, attributes, now)));
                }
            }
        })?;
        for limits in decision.limits.chunks_mut(MAX_CHARGES) {
            self.0.shared.store.decide(Mode::Peek, limits, now).await;
        }
        Ok(decision)
    }

    /// Forgets a client's usage, and the bans it earned, under every limit whose `per` attributes it has.
    ///
    /// Returns those limits' names. A limit that everyone shares is left alone.
    pub async fn reset(&self, client: &Request<'_>) -> Result<Vec<String>, Error> {
        self.reset_under(client, |limit| !limit.per.is_empty()).await
    }

    /// The same as [`reset`](Self::reset), under one limit, which may be one that everyone shares.
    pub async fn reset_limit(&self, client: &Request<'_>, limit: &str) -> Result<(), Error> {
        let policy = self.policy();
        let named = &policy.limits[policy.position_of(limit).map_err(Error::input)?];
        if self.reset_under(client, |limit| limit.name == named.name).await?.is_empty() {
            return Err(lacks_client(named));
        }
        Ok(())
    }

    /// Refuses every request that has this value of an attribute, for up to 366 days, on every instance.
    pub async fn ban(&self, attribute: &str, value: &str, duration: Duration) -> Result<(), Error> {
        let identity = Identity::new(&self.policy(), attribute, value)?;
        let Ok(ms @ 1..=MAX_WINDOW_MS) = u64::try_from(duration.as_millis()) else {
            return Err(Error::input("a ban lasts from 1 ms to 366 days; for longer, use the policy's `block` list"));
        };
        let (Shared { store, accounts, .. }, now) = (&*self.0.shared, self.now_ms());
        self.write_and_log(identity, Record::Ban(Some(now + ms))).await?;
        accounts.prune_bans(store, now).await;
        Ok(())
    }

    /// Ends the bans on a client, by an operator or by a limit. Its usage stays, so a limit may ban it again.
    pub async fn unban(&self, client: &Request<'_>) -> Result<(), Error> {
        let (policy, before, mut ban_end) = (self.policy(), self.usage(client).await?, None);
        self.amend_counters(Change::Unban, client, |limit| limit.ban_ms > 0).await?;
        for identity in client.attributes().filter_map(|(name, value)| Identity::new(&policy, name, value).ok()) {
            if let Some(Record::Ban(end)) =
                self.0.shared.accounts.write(&self.0.shared.store, identity, Record::Ban(None)).await?
            {
                ban_end = ban_end.max(end);
            }
        }
        self.log_unban(client, &before, ban_end).await;
        Ok(())
    }

    async fn reset_under(&self, client: &Request<'_>, chosen: impl Fn(&Limit) -> bool) -> Result<Vec<String>, Error> {
        let before = self.usage(client).await?;
        let limits = self.amend_counters(Change::Reset, client, chosen).await?;
        if !limits.is_empty() {
            self.log_reset(client, &limits, &before).await;
        }
        Ok(limits)
    }

    /// A client's account says which of a limit's counters is its own, so a remedy must not go without.
    pub(super) async fn need_accounts(&self) -> Result<(), Error> {
        match self.await_accounts().await {
            true => Ok(()),
            false => Err(Error::store("the accounts in Redis are not loaded yet; it is safe to try again")),
        }
    }

    /// Makes a change to the client's counters under the chosen limits, and names the limits that it has any under.
    async fn amend_counters(
        &self,
        change: Change,
        client: &Request<'_>,
        chosen: impl Fn(&Limit) -> bool,
    ) -> Result<Vec<String>, Error> {
        self.need_accounts().await?;
        let now = self.now_ms();
        let (mut names, mut amendments) = (Vec::new(), Vec::<Amendment>::new());
        self.with_attributes(client, Scope::Needed, |compiled, attributes| {
            for limit in compiled.limits.iter().filter(|own| chosen(&own.limit) && own.missing(attributes).is_none()) {
                names.push(limit.limit.name.to_string());
                let first = amendments.len();
                for offer in limit.offer(attributes, now).into_iter().chain(limit.tier_offers()) {
                    let charge = limit.charge(offer, attributes, now);
                    if amendments[first..].iter().all(|other| other.key != charge.key) {
                        amendments.push(Amendment::of(&charge, change));
                    }
                }
            }
        })?;
        self.amend(&amendments).await?;
        Ok(names)
    }
}

pub(super) fn lacks_client(limit: &Limit) -> Error {
    Error::input(format!("`{}` counts by {}; give the client's value of each", limit.name, limit.per.join(" and ")))
}
