//! Changing counters outside a decision: recording work that is done, and settling tickets.

use super::accounts::not_loaded;
use super::attributes::Scope;
use super::plan::Plan;
use super::{Guard, Limiter, Shared, thresholds};
use crate::bounds::MAX_CHARGES;
use crate::store::{Amendment, Change, Mode, Outcome};
use crate::{Error, Request, Settlement, Ticket};

impl Limiter {
    /// Charges for work that is already done, even past the capacity, as debt. The requests count as one.
    ///
    /// While the store is away, limits that fall back to this instance count it here and add it later. For others it is
    /// an error, and trying again could charge twice.
    ///
    /// Until the accounts in Redis have [loaded](crate::Accounts::loaded), the payer may be unknown. So if nothing would be counted,
    /// or a request lacks a metered limit's `per` attribute, that is an error, and it is safe to try again.
    pub async fn record(&self, requests: &[Request<'_>]) -> Result<(), Error> {
        let has_accounts = self.await_accounts().await;
        let mut plan = Plan::new(Mode::Peek, self.now_ms());
        self.plan(&self.0.compiled.load(), requests, &mut plan)?;
        let charges = plan.decision.limits.iter().map(|limit| &limit.charge);
        let counted =
            charges.filter(|charge| (charge.rule.capacity > 0 || charge.meter.is_some()) && !charge.counts_slots());
        let added: Vec<_> =
            counted.map(|charge| Amendment::of(charge, Change::Add { cost: charge.cost, until: None })).collect();
        if !has_accounts && (added.is_empty() || requests.iter().any(|request| self.misses_a_meter(request))) {
            return Err(not_loaded());
        }
        let recorded = self.amend(&added).await;
        recorded.map(drop).map_err(|_| Error::store("the store did not answer, so the cost may not be recorded"))
    }

    /// Corrects a request's charges to what it really cost, and frees its slots.
    ///
    /// Returns `false`, changing nothing, if the ticket was settled before, has expired or is not genuine. If Redis does
    /// not answer, that is an error, and this limiter sends the settlement again when Redis is back.
    pub async fn settle(&self, ticket: &Ticket, settlement: &Settlement) -> Result<bool, Error> {
        settlement.cost.check_bounds()?;
        self.0.compiled.load().mistakes.examine_cost(&settlement.cost);
        self.amend(&ticket.to_settle(settlement)).await
    }

    /// Keeps a ticket open for another [lease](Ticket::lease). Returns `false` if it was no longer open.
    pub async fn renew(&self, ticket: &Ticket) -> Result<bool, Error> {
        self.amend(&ticket.to_renew()).await
    }

    /// Renews a ticket for as long as the guard lives, and settles it when the guard is dropped.
    pub fn guard(&self, ticket: Ticket) -> Guard {
        Guard::new(self.clone(), ticket)
    }

    /// Says whether any of them changed something.
    pub(super) async fn amend(&self, amendments: &[Amendment]) -> Result<bool, Error> {
        Ok(self.outcomes_of(amendments).await?.into_iter().any(Outcome::is_done))
    }

    pub(super) async fn outcomes_of(&self, amendments: &[Amendment]) -> Result<Vec<Outcome>, Error> {
        let (Shared { store, events, lines, .. }, mut outcomes) = (&*self.0.shared, Vec::new());
        for amendments in amendments.chunks(MAX_CHARGES) {
            for (amendment, outcome) in amendments.iter().zip(store.amend(amendments, self.now_ms()).await) {
                thresholds::after_amendment(events, Some(self), amendment, outcome);
                outcomes.push(outcome);
            }
            lines.wake_first(amendments.iter().map(|amendment| &amendment.key));
            if outcomes.contains(&Outcome::Unanswered) {
                return Err(Error::store("the store did not answer; it is safe to try again"));
            }
        }
        Ok(outcomes)
    }

    /// Whether the request lacks an attribute that a metered limit counts by.
    fn misses_a_meter(&self, request: &Request<'_>) -> bool {
        let misses = self.with_attributes(request, Scope::Needed, |compiled, attributes| {
            compiled.limits.iter().any(|own| own.limit.metering.is_some() && own.missing(attributes).is_some())
        });
        misses.unwrap_or(false)
    }
}
