//! An operator's remedies: how to free or ban a client.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use smol_str::SmolStr;

use super::attributes::{Attributes, Scope};
use super::limit::CompiledLimit;
use super::named::Named;
use super::{Limiter, Shared};
use crate::accounts::{Identity, Record};
use crate::bounds::{MAX_CHARGES, MAX_WINDOW_MS};
use crate::events::Labels;
use crate::policy::{Limit, OnMissing};
use crate::store::{Amendment, Change, Mode, Terms};
use crate::{Decision, Error, LimitDecision, Request};

/// What a reset clears under one limit.
#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Cleared {
    pub(crate) limit: SmolStr,
    /// Whose counter it is, which may be the tenant of the key that was named.
    client: Labels,
    /// What it had used. Null if the store could not say.
    pub(super) used: Option<u64>,
    unit: SmolStr,
    pub(super) was_banned: bool,
    /// Whether the window is a day or longer.
    is_quota: bool,
}

/// A ban that was ended.
#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Lifted {
    /// Null for an operator's ban.
    limit: Option<SmolStr>,
    client: Labels,
}

/// A client's counters under one limit: its own tier's first, then those of any tier with another window.
struct Counters {
    client: Labels,
    is_quota: bool,
    cases: Vec<LimitDecision>,
}

impl Limiter {
    /// Where a client stands under every limit whose `per` attributes it has, whatever their `when`. It charges nothing.
    ///
    /// As in [`peek`](Self::peek), nothing remains while requests that wait need the room. They are not part of what is used.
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
            self.send_to_back(limits);
            self.0.shared.store.decide(Mode::Peek, limits, now).await;
        }
        Ok(decision)
    }

    /// Forgets a client's usage, and the bans it earned, under every limit whose `per` attributes it has.
    ///
    /// Returns those limits' names. A limit that everyone shares is left alone.
    pub async fn reset(&self, client: &Request<'_>) -> Result<Vec<String>, Error> {
        let cleared = self.reset_named(&Named::literally(client), None, false).await?;
        Ok(cleared.into_iter().map(|own| own.limit.into()).collect())
    }

    /// The same as [`reset`](Self::reset), under one limit, which may be one that everyone shares.
    pub async fn reset_limit(&self, client: &Request<'_>, limit: &str) -> Result<(), Error> {
        self.reset_named(&Named::literally(client), Some(limit), false).await.map(drop)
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
        self.unban_named(&Named::literally(client), false).await.map(drop)
    }

    /// Says what it clears. A `dry_run` only says so.
    pub(crate) async fn reset_named(
        &self,
        client: &Named<'_>,
        limit: Option<&str>,
        dry_run: bool,
    ) -> Result<Vec<Cleared>, Error> {
        let policy = self.policy();
        let only = limit.map(|name| policy.limit_named(name)).transpose()?;
        let is_chosen = |limit: &CompiledLimit, attributes: &Attributes<'_>| match only {
            Some(only) => {
                only.name == limit.limit.name
                    && (limit.missing(attributes).is_none() || names_the_nameless(limit, attributes))
            }
            None => !limit.per.is_empty() && limit.missing(attributes).is_none(),
        };
        let counters = self.counters(client, is_chosen).await?;
        if let Some(only) = only.filter(|_| counters.is_empty()) {
            return Err(lacks_client(only));
        }
        if !dry_run && !counters.is_empty() {
            self.amend_all(&counters, Change::Reset).await?;
            let names: Vec<_> = counters.iter().map(|own| own.fullest().name().to_owned()).collect();
            self.log_reset(&client.request, &names, &standing(&counters)).await;
        }
        let cleared = |own: Counters| {
            let (before, was_banned) = (own.fullest(), own.is_banned());
            let (limit, unit) = (before.name().into(), before.unit().into());
            let used = (!standing([&own]).degraded()).then(|| before.used());
            Cleared { limit, unit, used, was_banned, is_quota: own.is_quota, client: own.client }
        };
        Ok(counters.into_iter().map(cleared).collect())
    }

    /// Says which bans there were. With `reset`, it clears the usage that earned them too, and says what that was.
    pub(crate) async fn unban_named(
        &self,
        client: &Named<'_>,
        reset: bool,
    ) -> Result<(Vec<Lifted>, Vec<Cleared>), Error> {
        let (Shared { store, accounts, .. }, policy) = (&*self.0.shared, self.policy());
        let counters =
            self.counters(client, |own, attributes| own.limit.ban_ms > 0 && own.missing(attributes).is_none()).await?;
        let mut cleared = Vec::new();
        // First, so that no request in between earns a new ban. What everyone has used is not one client's to clear.
        for own in counters.iter().filter(|own| reset && own.is_banned() && !own.client.is_empty()) {
            cleared.extend(self.reset_named(client, Some(own.fullest().name()), false).await?);
        }
        self.amend_all(&counters, Change::Unban).await?;
        let by_limit = |own: &Counters| Lifted { limit: Some(own.fullest().name().into()), client: own.client.clone() };
        let mut lifted: Vec<_> = counters.iter().filter(|own| own.is_banned()).map(by_limit).collect();

        let mut ban_end = None;
        for (name, value) in client.request.attributes() {
            let Ok(identity) = Identity::new(&policy, name, value) else { continue };
            let client = [(name, identity.label.clone())].into_iter().collect();
            if let Some(Record::Ban(Some(end))) = accounts.write(store, identity, Record::Ban(None)).await?
                && end > self.now_ms()
            {
                ban_end = ban_end.max(Some(end));
                lifted.push(Lifted { limit: None, client });
            }
        }
        let before = standing(&counters);
        if !lifted.is_empty() || before.degraded() {
            self.log_unban(&client.request, &before, ban_end).await;
        }
        Ok((lifted, cleared))
    }

    /// The client's counters under the chosen limits, as they stand.
    async fn counters(
        &self,
        client: &Named<'_>,
        chosen: impl Fn(&CompiledLimit, &Attributes<'_>) -> bool,
    ) -> Result<Vec<Counters>, Error> {
        self.need_accounts().await?;
        let now = self.now_ms();
        let mut all = self.with_named(client, Scope::Needed, |compiled, _, attributes| {
            let limits = compiled.limits.iter().filter(|limit| chosen(limit, attributes));
            limits
                .filter_map(|limit| Counters::under(limit, client, attributes, now).transpose())
                .collect::<Result<Vec<_>, _>>()
        })??;
        let cases = all.iter_mut().flat_map(|own| &mut own.cases).map(std::slice::from_mut);
        let peeks: Vec<_> = cases.map(|case| self.0.shared.store.decide(Mode::Peek, case, now)).collect();
        join_all(peeks).await;
        Ok(all)
    }

    async fn amend_all(&self, counters: &[Counters], change: Change) -> Result<(), Error> {
        let cases = counters.iter().flat_map(|own| &own.cases);
        let amendments: Vec<_> = cases.map(|case| Amendment::of(&case.charge, change)).collect();
        self.amend(&amendments).await.map(drop)
    }
}

impl Counters {
    /// `None` if every rate is unlimited, so that nothing is counted.
    fn under(
        limit: &CompiledLimit,
        client: &Named<'_>,
        attributes: &Attributes<'_>,
        now: u64,
    ) -> Result<Option<Self>, Error> {
        let own = limit.offer(attributes, now);
        if own.is_some_and(|offer| client.charge(limit, offer, attributes, now).is_none()) {
            return Err(out_of_reach(&limit.limit));
        }
        let (mut cases, mut is_quota) = (Vec::<LimitDecision>::new(), false);
        for offer in own.into_iter().chain(limit.tier_offers()) {
            let charge = client.charge(limit, offer, attributes, now);
            if let Some(mut charge) = charge.filter(|new| cases.iter().all(|own| own.charge.key != new.key)) {
                // A pause hides the limit's bans, which count again when it ends.
                charge.terms = Terms::of(&limit.limit, charge.terms.position, None).into();
                is_quota |= limit.is_quota(offer);
                cases.push(LimitDecision::pending(charge));
            }
        }
        Ok((!cases.is_empty()).then(|| Self { client: limit.labels(attributes), is_quota, cases }))
    }

    /// The one that says most of what there is to clear.
    fn fullest(&self) -> &LimitDecision {
        let fullest = self.cases.iter().rev().max_by_key(|case| (case.verdict.banned, case.used()));
        fullest.unwrap_or(&self.cases[0])
    }

    fn is_banned(&self) -> bool {
        self.fullest().verdict.banned
    }
}

fn standing<'a>(counters: impl IntoIterator<Item = &'a Counters>) -> Decision {
    let mut decision = Decision::default();
    decision.limits.extend(counters.into_iter().map(|own| own.fullest().clone()));
    decision
}

/// Whether the operator means the counter that requests with no value share, and has not merely left a value out.
fn names_the_nameless(limit: &CompiledLimit, attributes: &Attributes<'_>) -> bool {
    let is_part = |name| limit.parts(attributes).any(|(own, _)| own == name);
    limit.limit.on_missing == OnMissing::Shared && attributes.request.attributes().all(|(name, _)| is_part(name))
}

pub(super) fn out_of_reach(limit: &Limit) -> Error {
    let why = "only a digest of the credential is on record, and no instance lists it now";
    Error::input(format!(
        "nothing was changed, since its counter under `{}` cannot be found: {why}; give the credential itself",
        limit.name
    ))
}

pub(super) fn lacks_client(limit: &Limit) -> Error {
    Error::input(format!("`{}` counts by {}; give the client's value of each", limit.name, limit.per.join(" and ")))
}
