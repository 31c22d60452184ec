//! One limit as a handle that takes a key and says yes or no, for callers who need no more than that.

use std::iter::once;

use super::Limiter;
use super::attributes::{Attributes, Scope};
use super::compiled::CompiledPolicy;
use super::limit::{CompiledLimit, Offer};
use crate::accounts::{BillingDay, Directory};
use crate::policy::Limit;
use crate::request::check_length;
use crate::store::{Charge, KeySeed, Mode, Verdict};
use crate::{Algorithm, Error, Request};

/// One of a limiter's limits, for hot paths that need only a yes or a no. See [`Limiter::bind`].
#[derive(Clone, Debug)]
pub struct BoundLimit {
    limiter: Limiter,
    name: Box<str>,
    /// Where the limit was in the policy when it was bound, and so most likely still is.
    position: usize,
    /// It tells whether that is still the same limit more quickly than the name does.
    seed: KeySeed,
}

/// What a key's accounts say of it.
enum Standing<'a> {
    Banned,
    Unlimited,
    Limited(Offer<'a>, Option<BillingDay>),
}

impl Limiter {
    /// A handle on the named limit, which must be a rate that counts by one attribute, with no `ban` or meter.
    ///
    /// It shares its counters with [`check`](Self::check), and follows changes of policy.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let limiter = sluicegate::Limiter::new(r#"limits.messages = { per = "user", rate = "1/min" }"#.parse()?)?;
    /// let messages = limiter.bind("messages")?;
    /// assert!(messages.admit("u1").await?);
    /// assert!(!messages.admit("u1").await?);
    /// # Ok(()) }
    /// ```
    pub fn bind(&self, limit: &str) -> Result<BoundLimit, Error> {
        let compiled = self.0.compiled.load();
        let position = compiled.policy.position_of(limit).map_err(Error::input)?;
        let bound =
            BoundLimit { limiter: self.clone(), name: limit.into(), position, seed: compiled.limits[position].seed };
        bound.find(&compiled)?;
        Ok(bound)
    }
}

impl BoundLimit {
    /// Charges 1 to the client whose `per` attribute is `key`, if that fits, and says whether it is admitted.
    ///
    /// The key's accounts choose its rate, and an operator's ban refuses it. Conditions, prices and the other limits
    /// do not count, there is no ticket, and metrics and observers do not hear of it.
    pub async fn admit(&self, key: &str) -> Result<bool, Error> {
        let store = &self.limiter.0.shared.store;
        if store.memory().is_none() {
            self.limiter.await_accounts().await;
        }
        let now = self.limiter.now_ms();
        let charge = {
            let compiled = self.limiter.0.compiled.load();
            let limit = self.find(&compiled)?;
            let attribute = &compiled.slots.all[limit.per[0].0];
            check_length(&attribute.name, key)?;
            let (offer, billing_day) = match self.standing(&compiled, limit, key, now) {
                Standing::Limited(offer, billing_day) => (offer, billing_day),
                standing => return Ok(matches!(standing, Standing::Unlimited)),
            };
            let value = attribute.form.of(key);
            let fingerprint = || attribute.fingerprint.then(compiled.slots.secret.fingerprint(&value));
            let key = limit.key(offer.allowance.window, once((&*attribute.name, &*value)), fingerprint);
            let rule = limit.rule(offer.allowance, || billing_day, now);
            if let Some(memory) = store.memory() {
                return Ok(memory.charge_one(&offer.terms.limit, &key, &rule, now) || offer.terms.shadow);
            }
            Charge { terms: offer.terms.clone(), rule, key, cost: 1, hold: None, meter: None, turn: None }
        };
        let mut cases = Box::new([(charge, Verdict::PENDING)]);
        Box::pin(store.decide(Mode::Charge, &mut *cases, now)).await;
        Ok(!cases[0].1.refuses(&cases[0].0))
    }

    /// A bare key has no tier, so it gets the default rate unless there are accounts to ask.
    #[inline]
    fn standing<'c>(&self, compiled: &CompiledPolicy, limit: &'c CompiledLimit, key: &str, now: u64) -> Standing<'c> {
        let directory = Directory::new(&compiled.file_accounts, &self.limiter.0.shared.accounts);
        match directory.is_empty() {
            true => limit.default_offer(now).map_or(Standing::Unlimited, |offer| Standing::Limited(offer, None)),
            false => Standing::in_accounts(compiled, &directory, limit, key, now),
        }
    }

    #[inline]
    fn find<'c>(&self, compiled: &'c CompiledPolicy) -> Result<&'c CompiledLimit, Error> {
        let limit = match compiled.limits.get(self.position).filter(|own| own.seed == self.seed) {
            Some(limit) => limit,
            None => &compiled.limits[compiled.policy.position_of(&self.name).map_err(Error::input)?],
        };
        let Limit { ban_ms, max_wait, algorithm, metering, .. } = &limit.limit;
        let is_plain = *ban_ms == 0 && max_wait.is_none() && *algorithm != Algorithm::Concurrency && metering.is_none();
        if limit.per.len() != 1 || !is_plain {
            let advice = "only a rate that counts by one attribute and has no `ban`, `max_wait` or meter can be bound; use `check`";
            return Err(Error::input(format!("`{}` cannot be bound: {advice}", self.name)));
        }
        Ok(limit)
    }
}

impl<'a> Standing<'a> {
    fn in_accounts(
        compiled: &CompiledPolicy,
        directory: &Directory<'_>,
        limit: &'a CompiledLimit,
        key: &str,
        now: u64,
    ) -> Self {
        let request = Request::new().with(limit.limit.per[0].as_str(), key);
        let mut attributes = Attributes::new(compiled, &request);
        attributes.resolve(directory, Scope::Needed);
        match limit.offer(&attributes, now) {
            _ if attributes.banned_until > now => Self::Banned,
            Some(offer) => Self::Limited(offer, attributes.billing_day()),
            None => Self::Unlimited,
        }
    }
}
