//! Penalties and rewards: changing what a client has used, for something that was no request.

use super::lacks_client;
use crate::bounds::MAX_CHARGES;
use crate::limiter::Limiter;
use crate::limiter::attributes::Scope;
use crate::limiter::limit::CompiledLimit;
use crate::store::{Amendment, Change, DecidedBy, Mode};
use crate::{Algorithm, Error, LimitDecision, Request};

impl Limiter {
    /// Adds the cost of `client`, or else one request, to what it has used, even past the capacity.
    ///
    /// That is under the named limit, or else under every rate that counts by the client's attributes and in the cost's
    /// unit, whatever its `when`. It returns their names. A metered limit is a record for bills, and takes no penalty.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let limiter = sluicegate::Limiter::new(r#"limits.api = { per = "user", rate = "10/min" }"#.parse()?)?;
    /// let ann = sluicegate::Request::new().with("user", "ann");
    /// assert_eq!(limiter.penalize(&ann.clone().cost(10), None).await?, ["api"]);
    /// assert!(!limiter.check(&ann).await?.allowed());
    /// # Ok(()) }
    /// ```
    pub async fn penalize(&self, client: &Request<'_>, limit: Option<&str>) -> Result<Vec<String>, Error> {
        let cases = self.adjustable(client, limit).await?;
        self.adjust(&cases, |cost| Change::Add { cost, until: None }).await
    }

    /// The reverse of [`penalize`](Self::penalize): it takes back the client's newest usage, down to none.
    ///
    /// It returns the names of the limits under which there was any. For credit under a metered limit, see
    /// [`grant`](Self::grant).
    pub async fn reward(&self, client: &Request<'_>, limit: Option<&str>) -> Result<Vec<String>, Error> {
        let mut cases = self.adjustable(client, limit).await?;
        for cases in cases.chunks_mut(MAX_CHARGES) {
            self.0.shared.store.decide(Mode::Peek, cases, self.now_ms()).await;
        }
        if cases.iter().any(|case| case.verdict.decided_by != DecidedBy::Store) {
            return Err(Error::store("the store did not answer, so nothing was changed; it is safe to try again"));
        }
        cases.retain(|case| case.used() > 0);
        self.adjust(&cases, |cost| Change::Forgive { cost }).await
    }

    async fn adjustable(&self, client: &Request<'_>, limit: Option<&str>) -> Result<Vec<LimitDecision>, Error> {
        self.need_accounts().await?;
        let now = self.now_ms();
        self.with_attributes(client, Scope::Needed, |compiled, attributes| {
            compiled.mistakes.examine_cost(&client.cost);
            let is_rate =
                |own: &CompiledLimit| own.limit.algorithm != Algorithm::Concurrency && own.limit.metering.is_none();
            let chosen = match limit.map(|name| compiled.policy.position_of(name)).transpose().map_err(Error::input)? {
                Some(position) => match &compiled.limits[position] {
                    own if own.missing(attributes).is_some() => return Err(lacks_client(&own.limit)),
                    own if !is_rate(own) => {
                        let why = "is metered or counts slots, so it takes no penalty or reward";
                        return Err(Error::input(format!("`{}` {why}", own.limit.name)));
                    }
                    own => vec![own],
                },
                None => {
                    let is_clients = |own: &&CompiledLimit| !own.per.is_empty() && own.missing(attributes).is_none();
                    compiled.limits.iter().filter(is_clients).filter(|own| is_rate(own)).collect()
                }
            };
            let case = |own: &CompiledLimit| {
                let mut charge = own.charge(own.offer(attributes, now)?, attributes, now);
                charge.cost = client.cost.or_one_request(&own.limit.unit);
                (charge.cost > 0 && charge.rule.capacity > 0).then(|| LimitDecision::pending(charge))
            };
            Ok(chosen.into_iter().filter_map(case).collect())
        })?
    }

    async fn adjust(&self, cases: &[LimitDecision], change: impl Fn(u64) -> Change) -> Result<Vec<String>, Error> {
        let amendments: Vec<_> =
            cases.iter().map(|case| Amendment::of(&case.charge, change(case.charge.cost))).collect();
        let unanswered = "the store did not answer, so the change may have been made; trying again could make it twice";
        self.amend(&amendments).await.map_err(|_| Error::store(unanswered))?;
        Ok(cases.iter().map(|case| case.name().into()).collect())
    }
}
