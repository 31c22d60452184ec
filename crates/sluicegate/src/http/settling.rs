//! One request's ticket while its reply passes: what the reply says of the cost, and what that comes to in the end.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};

use super::HttpPolicy;
use super::reply_costs::{Quote, ReplyCosts};
use crate::algorithm::Algorithm;
use crate::cost::Cost;
use crate::policy::{Limit, OpenPrices};
use crate::ticket::Item;
use crate::{Decision, Error, Guard, Ticket};

/// For how many leases a ticket outlasts its client, if the app never finishes.
const HELD_LEASES: u32 = 10;

/// A ticket that is told of the reply, and settles by it when it is dropped.
#[doc(hidden)]
pub struct Settling {
    policy: Arc<HttpPolicy>,
    /// `None` once it is concluded.
    guard: Option<Guard>,
    /// `None` until the app has answered.
    status: Option<StatusCode>,
    /// What the app said itself, in a `cost_header` or in code. It comes before `actual`.
    given: Cost,
    reply: Option<Box<ReplyCosts>>,
}

/// For a front door that keeps no [`Decision`], but only its ticket and these numbers.
impl HttpPolicy {
    /// The places in the policy of the prices by which a request's reply is read.
    #[doc(hidden)]
    pub fn price_numbers(&self, decision: &Decision) -> Vec<usize> {
        let open = decision.prices.iter().flat_map(|prices| &prices.0);
        open.filter_map(|price| self.policy.unit_prices().position(|own| own == price)).collect()
    }

    /// Starts renewing a ticket.
    #[doc(hidden)]
    pub fn settling(self: Arc<Self>, ticket: Ticket, price_numbers: &[usize]) -> Box<Settling> {
        let prices = price_numbers.iter().filter_map(|number| self.policy.unit_prices().nth(*number).cloned());
        let (prices, guard) = (OpenPrices(prices.collect()), self.limiter.guard(ticket));
        Settling::new(self, guard, Some(&prices).filter(|prices| !prices.0.is_empty()))
    }
}

impl HttpPolicy {
    /// For how long the app may keep this ticket after its client has left, or `None` if it is settled at once.
    ///
    /// A ticket is settled whole, so one limit with `on_disconnect = "hold"` keeps the slots of the others too. A
    /// shadow limit has no say, since it must never cause a refusal.
    fn hold_time(&self, ticket: &Ticket) -> Option<Duration> {
        let holding =
            self.policy.limits.iter().filter(|limit| limit.holds_on_disconnect && !self.limiter.is_shadow(limit));
        let met = holding.filter(|limit| ticket.items().any(|item| item.limit == limit.name));
        met.map(|limit| Duration::from_millis(limit.lease_ms) * HELD_LEASES).max()
    }
}

impl Settling {
    /// Boxed, since each future on its way would otherwise keep a copy.
    pub(super) fn new(policy: Arc<HttpPolicy>, guard: Guard, prices: Option<&OpenPrices>) -> Box<Self> {
        let reply = prices.map(|prices| Box::new(ReplyCosts::new(prices)));
        Box::new(Self { policy, guard: Some(guard), status: None, given: Cost::default(), reply })
    }

    /// For how long the app may keep the whole ticket after its client has left, or `None` if it may not.
    ///
    /// That keeps its slots too, so a shadow limit, which must never cause a refusal, has a say only if there are none.
    pub fn hold_time(&self) -> Option<Duration> {
        let ticket = self.ticket()?;
        let is_read = |item: &&Item| self.quotes(&item.unit).any(|quote| !quote.price.actual.is_empty());
        let has_say = |item: &&Item| {
            self.limit(item).is_some_and(|limit| !self.policy.limiter.is_shadow(limit)) || ticket.slots().is_none()
        };
        let for_cost = self.estimates().filter(is_read).filter(has_say).map(held_leases).max();
        self.policy.hold_time(ticket).max(for_cost)
    }

    /// How long to wait for the app to give a cost, if it will: by a `cost_header`, or for any limit if `in_code`.
    pub fn cost_time(&self, in_code: bool) -> Option<Duration> {
        let has_header = |item: &Item| self.limit(item).is_some_and(|limit| limit.cost_header.is_some());
        self.estimates().filter(|item| in_code || has_header(item)).map(held_leases).max()
    }

    /// Gives back its slots, and leaves the rest open.
    pub fn free_slots(&self) {
        drop(self.ticket().and_then(Ticket::slots).map(|slots| self.policy.limiter.guard(slots)));
    }

    /// For `refund_on`.
    pub fn set_status(&mut self, status: StatusCode) {
        self.status = Some(status);
    }

    /// A cost that the app's own code gives.
    pub fn set_cost(&mut self, unit: &str, amount: u64) {
        self.given.set(unit, amount);
    }

    /// Reads the reply's headers or trailers, and says whether they had a cost.
    pub fn read_headers(&mut self, headers: &HeaderMap) -> bool {
        let mut found = self.reply.as_mut().is_some_and(|reply| reply.read_headers(headers));
        for (unit, amount) in self.policy.header_costs(headers) {
            self.given.set(unit, amount);
            found = true;
        }
        found
    }

    /// Learns from the reply's headers how to read its body.
    pub fn begin_body(&mut self, headers: &HeaderMap) {
        self.reply.iter_mut().for_each(|reply| reply.begin_body(headers));
    }

    /// Whether the body that has begun may hold a cost.
    pub fn reads_body(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.reads_body())
    }

    /// Reads the next piece of the body.
    pub fn read_body(&mut self, bytes: &[u8]) {
        self.reply.iter_mut().for_each(|reply| reply.read_body(bytes));
    }

    /// Says that the body was whole.
    pub fn end_body(&mut self) {
        self.reply.iter_mut().for_each(|reply| reply.end_body());
    }

    /// Settles now, and waits for the store as [`Guard::settle`] does.
    pub async fn settle(mut self: Box<Self>) -> Result<bool, Error> {
        let Some(guard) = self.conclude() else { return Ok(false) };
        guard.settle().await
    }

    /// The guard, with all that the reply has said.
    pub(super) fn conclude(&mut self) -> Option<Guard> {
        let (mut read, mut missing) = (Cost::default(), BTreeSet::new());
        for item in self.estimates().filter(|item| self.given.get(&item.unit).is_none()) {
            let (cost, is_final) = self.read_cost(item);
            cost.inspect(|cost| read.set(&item.unit, *cost));
            // An error has no cost to report, and a refund makes it moot.
            let is_due = |status: u16| status < 300 && !item.refund_on.iter().any(|own| own.matches(status));
            if !is_final && self.status.is_none_or(|status| is_due(status.as_u16())) {
                missing.extend(self.sources(item));
            }
        }
        let mut guard = self.guard.take()?;
        self.status.inspect(|status| guard.set_status(status.as_u16()));
        read.iter().chain(self.given.iter()).for_each(|(unit, amount)| guard.set_cost(unit, amount));

        if !missing.is_empty() {
            let fault = self.reply.as_ref().and_then(|reply| reply.fault()).unwrap_or("has no such number");
            self.policy.note_missing_cost(missing, if self.status.is_some() { fault } else { "never began" });
        }
        let sums = self.reply.iter().flat_map(|reply| reply.quotes()).filter(|quote| quote.values.len() > 1);
        sums.filter(|sum| sum.is_final && sum.cost().is_some()).for_each(|sum| self.policy.note_absent_fields(&sum));
        Some(guard)
    }

    /// What `actual` makes of a charge, and whether that is the reply's last word.
    ///
    /// It lowers the estimate only if it is, and if no other price that the request might have is fixed.
    fn read_cost(&self, item: &Item) -> (Option<u64>, bool) {
        let quotes = || self.quotes(&item.unit);
        let Some(cost) = quotes().filter_map(|quote| quote.cost()).max() else { return (None, false) };
        let is_final = quotes().all(|quote| quote.is_final);
        let may_lower = is_final && quotes().all(|quote| !quote.price.actual.is_empty());
        (Some(if may_lower { cost } else { cost.max(item.cost) }), is_final)
    }

    /// Where the true cost of a charge was to come from, in words.
    fn sources(&self, item: &Item) -> impl Iterator<Item = String> {
        let header = self.limit(item).and_then(|limit| limit.cost_header.as_ref());
        let prices = self.quotes(&item.unit).map(|quote| quote.price).filter(|price| !price.actual.is_empty());
        let of_prices = prices.map(|price| format!("{} for `actual.{}`", price.actual_in_words(), price.unit));
        of_prices.chain(header.map(|name| format!("the `{name}` header for `cost_header`")))
    }

    fn ticket(&self) -> Option<&Ticket> {
        self.guard.as_ref()?.ticket()
    }

    /// The charges that a true cost can correct, which are all but slots.
    fn estimates(&self) -> impl Iterator<Item = &Item> {
        self.ticket().into_iter().flat_map(Ticket::items).filter(|item| item.rule.algorithm != Algorithm::Concurrency)
    }

    fn quotes(&self, unit: &str) -> impl Iterator<Item = Quote<'_>> {
        self.reply.iter().flat_map(|reply| reply.quotes()).filter(move |quote| quote.price.unit == unit)
    }

    fn limit(&self, item: &Item) -> Option<&Limit> {
        self.policy.policy.limits.iter().find(|limit| limit.name == item.limit)
    }
}

fn held_leases(item: &Item) -> Duration {
    Duration::from_millis(item.lease_ms) * HELD_LEASES
}

impl Drop for Settling {
    fn drop(&mut self) {
        drop(self.conclude());
    }
}

impl fmt::Debug for Settling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settling").field("status", &self.status).finish_non_exhaustive()
    }
}
