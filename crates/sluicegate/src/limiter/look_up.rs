//! "Why is this customer refused?", from any name that an operator has.
//!
//! The name gives one or more [`subjects`]. Each is [`examined`](examine) under every limit, at every cost that its next
//! request may have. The store is asked about those charges, and the [`verdict`] claims no more than its answers show.

mod attributes;
mod conditions;
mod days;
mod examine;
mod reply;
mod subjects;
mod verdict;

use std::collections::HashMap;

use futures_util::future::join_all;

pub(super) use self::conditions::{HowOften, Known};
use self::examine::Examined;
pub use self::reply::LookUp;
use self::reply::{Refusal, Unchecked, Verdict};
use self::subjects::Subject;
use super::Limiter;
use super::activity::IMPERSONAL;
use super::fleet::Fleet;
use crate::accounts::parse_mask;
use crate::events::{Labels, Time};
use crate::store::Mode;
use crate::{Error, Request};

/// Past this many charges, no more of a customer's accounts are looked at.
const MAX_CASES: usize = 2000;

/// What to look up.
#[derive(Clone, Copy)]
pub(crate) enum Sought<'a> {
    Client(&'a Request<'a>),
    /// A value of any attribute, or `attribute=value`.
    Name(&'a str),
}

impl Limiter {
    /// Says whether a client's next request would be admitted, and if not, why and until when. It charges nothing.
    ///
    /// Name the client by attributes that limits count by, by one that its accounts give it, such as `customer`, or by
    /// a credential as it is shown. That makes this a tool for operators: for a customer's own page, use
    /// [`usage`](Self::usage).
    ///
    /// ```
    /// use sluicegate::{Limiter, Request};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let limiter = Limiter::new("limits.api = { per = 'user', rate = '1/hour' }".parse()?)?;
    /// let ann = Request::new().with("user", "ann");
    /// assert_eq!(limiter.look_up(&ann).await?.verdict(), "no-such-client");
    ///
    /// assert!(limiter.check(&ann).await?.allowed());
    /// assert_eq!(limiter.look_up(&ann).await?.summary(), "refused by `api`");
    /// # Ok(()) }
    /// ```
    pub async fn look_up(&self, client: &Request<'_>) -> Result<LookUp, Error> {
        self.seek(Sought::Client(client), false).await
    }

    /// The same, with each metered limit's usage by day if that is wanted.
    pub(crate) async fn seek(&self, sought: Sought<'_>, by_day: bool) -> Result<LookUp, Error> {
        self.await_accounts().await;
        let pair = match sought {
            Sought::Name(text) => text.split_once('=').filter(|(name, _)| self.is_attribute(name.trim())),
            Sought::Client(_) => None,
        };
        if pair.is_some_and(|(_, value)| value.is_empty()) {
            return Err(Error::input("write a name and a value, as in user=ann or ip=203.0.113.7"));
        }
        let pair = pair.map(|(name, value)| Request::new().with(name.trim(), value.trim_start()));
        let client = match (sought, &pair) {
            (Sought::Client(client), _) | (_, Some(client)) => client,
            (Sought::Name(value), None) => {
                let fleet = self.fleet_for(&Request::new().with("name", value)).await;
                return self.by_any_attribute(value, &fleet, by_day).await;
            }
        };
        let fleet = self.fleet_for(client).await;
        self.unmask(client, &fleet)?;
        let mut found = self.look_up_among(client, &fleet, by_day).await?;
        if let (Verdict::NoSuchClient, [(attribute, value)]) = (found.verdict, &subjects::personal(client)[..]) {
            let LookUp { client, others, .. } = self.by_any_attribute(value, &fleet, false).await?;
            found.others = [client].into_iter().chain(others).filter(|own| !own.is_empty()).collect();
            // It was a credential, given under another attribute.
            let mask = found.others.iter().flat_map(Labels::iter).find(|(_, own)| parse_mask(own).is_some());
            if let Some(client) = mask.map(|(_, mask)| Labels::from_iter([(*attribute, mask.into())])) {
                found = LookUp { client, limits: Vec::new(), unlimited: Vec::new(), unchecked: Vec::new(), ..found };
            }
        }
        Ok(found)
    }

    /// A value is repeated only under an attribute that it is known by. Under any other it could be a credential in clear.
    async fn by_any_attribute(&self, value: &str, fleet: &Fleet, by_day: bool) -> Result<LookUp, Error> {
        let (mut found, mut nobody) = (Vec::new(), LookUp::of_nobody(fleet));
        for attribute in self.naming_attributes() {
            let own = self.look_up_among(&Request::new().with(attribute.as_str(), value), fleet, by_day).await?;
            if own.is_on_record {
                found.push(own);
            } else if own.verdict != Verdict::NoSuchClient && !IMPERSONAL.contains(&attribute.as_str()) {
                let summary = format!("no such client is on record, but it could not be checked as a `{attribute}`");
                nobody =
                    LookUp { verdict: Verdict::Unknown, summary, degraded: nobody.degraded || own.degraded, ..nobody };
            }
        }
        let mut found = found.into_iter();
        let first = found.next().unwrap_or(nobody);
        Ok(LookUp { others: found.map(|other| other.client).collect(), ..first })
    }

    pub(crate) async fn look_up_among(
        &self,
        client: &Request<'_>,
        fleet: &Fleet,
        by_day: bool,
    ) -> Result<LookUp, Error> {
        self.0.compiled.load().check_input(client)?;
        let nobody = LookUp { client: self.labels_of(client), ..LookUp::of_nobody(fleet) };
        let named = match self.unmask(client, fleet) {
            Ok(named) => named,
            Err(unknown) => return Ok(LookUp { verdict: Verdict::Unknown, summary: unknown.to_string(), ..nobody }),
        };
        let (subjects, mut is_whole) = self.subjects(&named, fleet).await?;
        let (mut examined, mut cases) = (Vec::new(), 0);
        for subject in &subjects {
            if cases > MAX_CASES {
                is_whole = false;
                break;
            }
            let own = self.examine(subject, fleet)?;
            cases += own.probes.iter().map(|probe| probe.cases.len()).sum::<usize>();
            examined.push(own);
        }
        self.ask_store(&mut examined).await;
        if by_day {
            self.read_days(&mut examined).await;
        }

        let labels = self.labels_of(&named.request);
        let mut found = LookUp {
            // After the store has answered, so that no wait seems to end sooner than it does.
            at: Time(self.now_ms()),
            account: self.account_of(&labels),
            client: labels,
            last_refusal: self.last_refusal(&subjects, fleet),
            note: self.first_of_note(client),
            is_on_record: subjects.iter().any(|subject| subject.is_on_record),
            ..nobody
        };
        let mut unchecked = |why: &str| found.unchecked.push(Unchecked::other(why.into()));
        if !is_whole {
            unchecked("the rest of its accounts, since it has so many; look up one of them");
        }
        if !self.accounts().loaded() {
            unchecked("the accounts and bans in Redis, which are not loaded yet");
            found.degraded = true;
        }
        let found = found.concluded(examined, subjects::personal(client).is_empty());
        // The calling code may pass any text as `ip`, so usage under an odd name counts for more than its oddness.
        Ok(match self.misnaming(client).filter(|_| !found.is_on_record && self.accounts().loaded()) {
            Some(why) => LookUp { verdict: Verdict::NoSuchClient, frees_at: None, ..found }.because(why),
            None => found,
        })
    }

    /// Each charge is asked about alone, since several may be to one counter. Those that are alike are asked about once.
    async fn ask_store(&self, examined: &mut [Examined]) {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for case in examined.iter_mut().flat_map(|own| &mut own.probes).flat_map(|probe| &mut probe.cases) {
            let overage = case.charge.meter.as_ref().map(|meter| meter.overage);
            let rule = (case.charge.rule.amount, case.charge.rule.capacity, case.charge.rule.calendar);
            alike.entry((case.charge.key, case.charge.cost, rule, overage)).or_default().push(case);
        }
        let (store, now) = (&self.0.shared.store, self.now_ms());
        let ask = async |mut cases: Vec<&mut crate::LimitDecision>| {
            self.send_to_back(std::slice::from_mut(cases[0]));
            store.decide(Mode::Peek, std::slice::from_mut(cases[0]), now).await;
            let verdict = cases[0].verdict;
            cases.into_iter().for_each(|case| case.verdict = verdict);
        };
        let mut asking = Vec::new();
        for cases in alike.into_values() {
            asking.push(ask(cases));
        }
        join_all(asking).await;
    }

    fn last_refusal(&self, subjects: &[Subject], fleet: &Fleet) -> Option<Refusal> {
        let own = fleet.refusals().filter(|(_, own)| subjects.iter().any(|subject| subject.concerns(&own.client)));
        let (summary, sighting) = own.max_by_key(|(_, sighting)| sighting.at)?;
        let (policy, limit) = (self.policy(), sighting.client.limit.as_ref());
        Some(Refusal {
            at: Time(sighting.at),
            reason: sighting.reason.clone().unwrap_or_default(),
            limit: limit.cloned(),
            client: self.labels_of(&sighting.client.request()),
            cost: limit.map(|_| sighting.cost),
            unit: limit.and_then(|name| policy.limit(name)).map(|limit| limit.unit().into()),
            instance: summary.name.clone(),
        })
    }
}
