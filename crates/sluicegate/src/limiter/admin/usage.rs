//! Where a client stands: its usage, and the counters that a reset or an unban changes.

use futures_util::future::join_all;

use super::out_of_reach;
use crate::bounds::MAX_CHARGES;
use crate::events::Labels;
use crate::limiter::Limiter;
use crate::limiter::attributes::{Attributes, Scope};
use crate::limiter::limit::CompiledLimit;
use crate::limiter::named::Named;
use crate::store::{Amendment, Change, Mode, Terms};
use crate::{Decision, Error, LimitDecision, Request};

/// A client's counters under one limit: its own tier's first, then those of any tier with another window.
pub(super) struct Counters {
    pub(super) client: Labels,
    pub(super) is_quota: bool,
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

    /// The client's counters under the chosen limits, as they stand.
    pub(super) async fn counters(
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

    pub(super) async fn amend_all(&self, counters: &[Counters], change: Change) -> Result<(), Error> {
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
    pub(super) fn fullest(&self) -> &LimitDecision {
        let fullest = self.cases.iter().rev().max_by_key(|case| (case.verdict.banned, case.used()));
        fullest.unwrap_or(&self.cases[0])
    }

    pub(super) fn is_banned(&self) -> bool {
        self.fullest().verdict.banned
    }
}

pub(super) fn standing<'a>(counters: impl IntoIterator<Item = &'a Counters>) -> Decision {
    let mut decision = Decision::default();
    decision.limits.extend(counters.into_iter().map(|own| own.fullest().clone()));
    decision
}
