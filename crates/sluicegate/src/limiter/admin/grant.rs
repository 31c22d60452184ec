//! Adding credit to a client's meter.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;

use super::{lacks_client, out_of_reach};
use crate::algorithm::Lot;
use crate::bounds::{MAX_AMOUNT, MAX_EXPIRIES, MAX_TIME_MS};
use crate::clock::unix_ms;
use crate::events::Time;
use crate::limiter::Limiter;
use crate::limiter::attributes::Scope;
use crate::limiter::dates::Span;
use crate::limiter::limit::CompiledLimit;
use crate::limiter::named::Named;
use crate::shown::shown;
use crate::store::{Amendment, Change, GrantOutcome, Outcome, short};
use crate::{Error, Request, units};

const MAX_ID_BYTES: usize = 256;

/// Credit for one client under one metered limit. See [`Limiter::grant`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Grant {
    id: String,
    amount: u64,
    expires: Option<Expiry>,
}

#[derive(Clone, Debug)]
enum Expiry {
    At(SystemTime),
    Written(String),
}

/// What came of a [`Grant`]. It serializes as those fields of the reply of `POST /v1/admin/grant`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Granted {
    /// It is `false` if the client has had a grant with this id before, so that nothing was added.
    pub made: bool,
    /// All the credit that the client now has under the limit.
    pub credit: u64,
}

impl Grant {
    /// So much of the limit's unit, which never expires. The `id`, such as an invoice's, makes it safe to send again.
    pub fn new(id: &str, amount: u64) -> Self {
        Self { id: id.trim().into(), amount, expires: None }
    }

    /// What is left of it is gone at this time.
    pub fn expires(self, time: SystemTime) -> Self {
        Self { expires: Some(Expiry::At(time)), ..self }
    }

    /// The same from text: a time, or the start of a date in the limit's time zone.
    #[doc(hidden)]
    pub fn expires_on(self, date: &str) -> Self {
        Self { expires: Some(Expiry::Written(date.into())), ..self }
    }

    /// Reads an amount as a policy writes it, such as `5000`, `5,000` or `5k`.
    #[doc(hidden)]
    pub fn parse_amount(text: &str) -> Result<u64, Error> {
        let advice = "write a whole number from 1 to 10^12, such as 5000, 5,000 or 5k";
        let amount = units::count(text).ok().filter(|amount| *amount > 0);
        amount.ok_or_else(|| Error::input(format!("a grant's amount cannot be `{}`; {advice}", shown(text))))
    }

    fn lot(&self, limit: &CompiledLimit) -> Result<Lot, Error> {
        if !(1..=MAX_ID_BYTES).contains(&self.id.len()) {
            return Err(Error::input(format!(
                "give the grant an id of 1 to {MAX_ID_BYTES} bytes, such as an invoice's"
            )));
        }
        if !(1..=MAX_AMOUNT).contains(&self.amount) {
            return Err(Error::input("a grant's amount is a whole number from 1 to 10^12"));
        }
        let expires = match &self.expires {
            None => return Ok(Lot { expires: Lot::NEVER, amount: self.amount }),
            Some(Expiry::At(time)) => unix_ms(*time),
            Some(Expiry::Written(text)) => Span::parse("expires", text, &limit.limit.time_zone)?.from,
        };
        match expires {
            ..=MAX_TIME_MS => Ok(Lot { expires, amount: self.amount }),
            _ => Err(Error::input("the grant's expiry is past the year 9000; leave it out")),
        }
    }
}

impl Limiter {
    /// Gives a client credit under a metered limit, which is spent after its rate and before any overage.
    ///
    /// A client gets one grant for each id, so after an error or a timeout the same one can simply be sent again.
    ///
    /// ```
    /// use sluicegate::{Grant, Limiter, Request};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let policy = "limits.quota = { per = 'tenant', algorithm = 'fixed-window', rate = '0/month', metered = true }";
    /// let (limiter, acme) = (Limiter::new(policy.parse()?)?, Request::new().with("tenant", "acme"));
    /// assert!(!limiter.check(&acme).await?.allowed());
    ///
    /// let granted = limiter.grant(&acme, "quota", &Grant::new("inv_1", 5000)).await?;
    /// assert_eq!((granted.made, granted.credit), (true, 5000));
    /// assert!(limiter.check(&acme).await?.allowed());
    /// # Ok(()) }
    /// ```
    pub async fn grant(&self, client: &Request<'_>, limit: &str, grant: &Grant) -> Result<Granted, Error> {
        self.grant_named(&Named::literally(client), limit, grant).await
    }

    pub(crate) async fn grant_named(&self, named: &Named<'_>, limit: &str, grant: &Grant) -> Result<Granted, Error> {
        self.need_accounts().await?;
        let (store, now) = (&self.0.shared.store, self.now_ms());
        let (amendment, lot) = self.with_named(named, Scope::Needed, |compiled, _, attributes| {
            let limit = compiled.metered_limit(limit)?;
            let offer = limit.offer(attributes, now).filter(|_| limit.missing(attributes).is_none());
            let offer = offer.ok_or_else(|| lacks_client(&limit.limit))?;
            let charge = named.charge(limit, offer, attributes, now).ok_or_else(|| out_of_reach(&limit.limit))?;
            let (id, lot) = (short(blake3::Hasher::new().update(grant.id.as_bytes())), grant.lot(limit)?);
            Ok((Amendment::of(&charge, Change::Grant { id, lot }), lot))
        })??;
        store.check_books().await?;

        let granted = match self.outcomes_of(std::slice::from_ref(&amendment)).await?[..] {
            [Outcome::Granted(GrantOutcome::Made { credit })] => Granted { made: true, credit },
            [Outcome::Granted(GrantOutcome::Repeated { credit })] => Granted { made: false, credit },
            [Outcome::Granted(GrantOutcome::OtherAmount)] => {
                return Err(Error::input("this client has had a grant with this id, of another amount; use a new id"));
            }
            [Outcome::Granted(GrantOutcome::Expired)] => {
                return Err(Error::input(format!("the grant would have expired already, at {}", Time(lot.expires))));
            }
            _ => {
                let bounds = format!("{MAX_EXPIRIES} different expiries, and 10^15 in all");
                return Err(Error::input(format!("this client has too much credit for more; it may have {bounds}")));
            }
        };
        if granted.made {
            let expires = Some(lot.expires).filter(|expires| *expires != Lot::NEVER).map(Time);
            let before = json!({"credit": granted.credit.saturating_sub(lot.amount)});
            let after = json!({"credit": granted.credit, "id": grant.id, "amount": lot.amount, "expires": expires});
            self.log_change("grant", self.labels_of(&named.request), Some(&amendment.limit), before, after).await;
        }
        // Also for a repeat, since the first may have failed just here.
        self.flush()
            .await
            .map_err(|error| Error::store(format!("{error}; the grant holds until a restart, so send it again")))?;
        Ok(granted)
    }
}
