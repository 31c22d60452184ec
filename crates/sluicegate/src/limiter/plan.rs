//! From requests to the charges that a policy makes of them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::attributes::Attributes;
use super::shortcut::Shortcut;
use super::{Shared, calendar};
use crate::accounts::{AccountTable, Directory};
use crate::algorithm::{Algorithm, Rule};
use crate::bounds::MAX_CHARGES;
use crate::decision::{Block, LimitDecision};
use crate::metrics::PolicyMetrics;
use crate::policy::{Allowance, Limit, LimitsByPath, OnMissing, Spelling, Subject, Window, names};
use crate::request::Cost;
use crate::store::{Charge, Charges, KeyMaker, LimitId, Op, Part, Verdict};
use crate::ticket::Item;
use crate::{Decision, Error, Policy, Request, Ticket};

/// One bit each in [`LimitDecision::requests`].
const MAX_REQUESTS: usize = 64;

/// A policy, with what is worked out once for all requests.
pub(super) struct Planner {
    pub(super) policy: Arc<Policy>,
    pub(super) file_accounts: AccountTable,
    pub(super) metrics: PolicyMetrics,
    pub(super) ids: Vec<LimitId>,
    pub(super) shortcut: Option<Shortcut>,
    by_path: LimitsByPath,
}

/// A decision that lacks only the store's verdicts. Its limits and the charges are in the same order.
pub(super) struct Plan {
    pub(super) op: Op,
    pub(super) charges: Charges,
    pub(super) decision: Decision,
    ticket: Option<Box<Draft>>,
}

struct Draft {
    nonce: [u8; 16],
    /// Each with the position of its charge.
    items: Vec<(usize, Item)>,
}

/// Why a limit leaves a request alone.
pub(super) enum Skip<'a> {
    When,
    Unless,
    Lacks(&'a str),
    Unlimited,
    Ticketless,
}

/// A request, as one limit meets it.
pub(super) struct Meeting<'a> {
    pub(super) parts: SmallVec<[Part<'a>; 3]>,
    pub(super) allowance: Allowance,
    /// Under `on_missing = "deny"`.
    pub(super) denied: bool,
}

impl Planner {
    pub(super) fn new(policy: Policy, shared: &Shared) -> Result<Self, Error> {
        let planner = Self {
            file_accounts: AccountTable::from_files(&policy)?,
            metrics: shared.metrics.for_policy(&policy),
            ids: policy.limits.iter().map(LimitId::of).collect(),
            shortcut: None,
            by_path: LimitsByPath::new(&policy.limits),
            policy: Arc::new(policy),
        };
        Ok(Self { shortcut: Shortcut::of(&planner, shared), ..planner })
    }

    #[inline]
    pub(super) fn plan(
        &self,
        plan: &mut Plan,
        requests: &[Request<'_>],
        shared: &Shared,
        now: u64,
    ) -> Result<(), Error> {
        if requests.len() > MAX_REQUESTS {
            return Err(Error::input(format!("at most {MAX_REQUESTS} requests can be decided as one")));
        }
        plan.decision.at_ms = now;
        let directory = Directory::new(&self.file_accounts, &shared.accounts);
        for (number, request) in requests.iter().enumerate() {
            self.check_input(request)?;
            let attributes = Attributes::resolve(&self.policy, request, &directory);
            match self.block(&attributes, &directory, now) {
                Some(Block::Listed) => {
                    plan.charges.clear();
                    plan.decision = Decision { block: Some(Block::Listed), at_ms: now, ..Decision::default() };
                    return Ok(());
                }
                // The limits are still asked, since they may refuse for longer.
                Some(ban) => (plan.op, plan.decision.block) = (Op::Peek, plan.decision.block.max(Some(ban))),
                None => {}
            }
            if self.exempts(&attributes) {
                continue;
            }
            for position in self.by_path.candidates(attributes.paths()).into_iter().map(usize::from) {
                let limit = &self.policy.limits[position];
                let Ok(meeting) = meet(limit, &attributes, now) else { continue };
                let charge = self.charge(position, &meeting, &attributes, &shared.keys, now);
                if meeting.denied && !limit.shadow && plan.op == Op::Charge {
                    plan.op = Op::Peek;
                }
                let decision = LimitDecision {
                    lacks_attribute: meeting.denied,
                    ticketed: !request.ticketless && (request.reserve || limit.needs_ticket()),
                    requests: 1 << number,
                    ..self.limit_decision(position, &charge, &attributes)
                };
                plan.add(charge, decision)?;
            }
        }
        if plan.op == Op::Charge && plan.decision.limits.iter().any(|limit| limit.ticketed) {
            plan.draft_ticket(&self.policy)?;
        }
        Ok(())
    }

    pub(super) fn check_input(&self, request: &Request<'_>) -> Result<(), Error> {
        request.check_bounds()?;
        request.rates.iter().try_for_each(|(name, rate)| self.policy.check_rate(name, *rate))
    }

    pub(super) fn block(&self, attributes: &Attributes<'_>, directory: &Directory<'_>, now: u64) -> Option<Block> {
        if self.policy.block.as_ref().is_some_and(|block| block.matches(attributes, Spelling::Any)) {
            return Some(Block::Listed);
        }
        let until = directory.banned_until(|name| attributes.value(name));
        (until > now).then(|| Block::Banned { wait_ms: until - now })
    }

    pub(super) fn exempts(&self, attributes: &Attributes<'_>) -> bool {
        self.policy.exempt.as_ref().is_some_and(|exempt| exempt.matches(attributes, Spelling::Every))
    }

    /// What the calling code said, or else the policy's price, or else one request and nothing of other units.
    pub(super) fn cost(&self, limit: &Limit, attributes: &Attributes<'_>) -> u64 {
        let priced = || {
            // A doubtful spelling pays the most of the prices that it might have.
            let mut doubtful = 0;
            for price in &self.policy.prices {
                match price.cost.get(&limit.unit) {
                    Some(cost) if price.when.matches(attributes, Spelling::Every) => return cost.max(doubtful),
                    Some(cost) if price.when.matches(attributes, Spelling::Any) => doubtful = cost.max(doubtful),
                    _ => {}
                }
            }
            doubtful.max(u64::from(limit.unit == Cost::REQUESTS))
        };
        let cost = attributes.request.cost.get(&limit.unit).unwrap_or_else(priced);
        if limit.algorithm == Algorithm::Concurrency { cost.min(1) } else { cost }
    }

    #[inline]
    pub(super) fn charge(
        &self,
        position: usize,
        meeting: &Meeting<'_>,
        attributes: &Attributes<'_>,
        keys: &KeyMaker,
        now: u64,
    ) -> Charge {
        let limit = &self.policy.limits[position];
        let Allowance { amount, window, capacity } = meeting.allowance;
        let (window_ms, calendar) = match window {
            Window::Millis(ms) => (ms, None),
            Window::Period(period) => {
                let boundaries = calendar::boundaries(period, &limit.time_zone, attributes.billing_day(), now);
                (boundaries[1] - boundaries[0], Some(boundaries))
            }
        };
        // A capacity of 0 is how a store is told that a request never fits.
        let capacity = if meeting.denied { 0 } else { capacity };
        Charge {
            limit: limit.name.clone(),
            key: keys.key(limit, self.ids[position], window, &meeting.parts),
            rule: Rule { algorithm: limit.algorithm, amount, window_ms, capacity, calendar },
            cost: self.cost(limit, attributes),
            shadow: limit.shadow,
            on_failure: limit.on_failure,
            ban_ms: if limit.shadow { 0 } else { limit.ban_ms },
            hold: None,
            lease_ms: limit.lease_ms,
            until: 0,
            settled_cost: 0,
        }
    }

    /// A charge's entry in a decision, before the store's verdict.
    #[inline]
    pub(super) fn limit_decision(
        &self,
        position: usize,
        charge: &Charge,
        attributes: &Attributes<'_>,
    ) -> LimitDecision {
        let limit = &self.policy.limits[position];
        LimitDecision {
            name: limit.name.clone(),
            unit: limit.unit.clone(),
            position,
            tier: limit.rate.position(attributes.value(names::TIER)),
            counter: charge.key.digest,
            algorithm: limit.algorithm,
            cost: charge.cost,
            amount: charge.rule.amount,
            window_ms: charge.rule.window_ms,
            verdict: Verdict::plain(charge, false),
            shadow: limit.shadow,
            lacks_attribute: false,
            ticketed: false,
            status: limit.status,
            in_headers: limit.in_headers,
            requests: 1,
        }
    }
}

/// Whether a limit applies to a request, and on what terms.
#[inline]
pub(super) fn meet<'a>(limit: &'a Limit, attributes: &'a Attributes<'_>, now: u64) -> Result<Meeting<'a>, Skip<'a>> {
    if limit.when.as_ref().is_some_and(|when| !when.matches(attributes, Spelling::Any)) {
        return Err(Skip::When);
    }
    if limit.unless.as_ref().is_some_and(|unless| unless.matches(attributes, Spelling::Every)) {
        return Err(Skip::Unless);
    }
    if limit.algorithm == Algorithm::Concurrency && attributes.request.ticketless {
        return Err(Skip::Ticketless);
    }
    let mut parts = SmallVec::new();
    let mut denied = false;
    for name in &limit.per {
        let part = attributes.part(name);
        match limit.on_missing {
            OnMissing::Skip if part.is_none() => return Err(Skip::Lacks(name)),
            OnMissing::Deny => denied |= part.is_none(),
            _ => {}
        }
        parts.push(part);
    }
    match allowance(limit, attributes, now) {
        Some(allowance) => Ok(Meeting { parts, allowance, denied }),
        None => Err(Skip::Unlimited),
    }
}

/// The calling code's rate, or else an account's, or else the tier's. `None` is unlimited.
#[inline]
pub(super) fn allowance(limit: &Limit, attributes: &Attributes<'_>, now: u64) -> Option<Allowance> {
    let tier = attributes.value(names::TIER);
    let given =
        attributes.request.rates.iter().find(|(name, _)| name.eq_ignore_ascii_case(&limit.name)).map(|(_, rate)| *rate);
    let own = given.or_else(|| attributes.account_rate(&limit.name, now));
    // An account's rate that the limit has since outgrown, as by a change of algorithm, gives way to the tier's.
    let own = own.and_then(|rate| limit.allowance(rate, tier).ok());
    own.unwrap_or_else(|| limit.allowance(*limit.rate.pick(tier), tier).ok().flatten())
}

impl Plan {
    #[inline]
    pub(super) fn new(op: Op) -> Self {
        Self { op, charges: Charges::new(), decision: Decision::default(), ticket: None }
    }

    #[inline]
    pub(super) fn record(&mut self, verdicts: &[Verdict]) {
        for (limit, verdict) in self.decision.limits.iter_mut().zip(verdicts) {
            limit.verdict = *verdict;
        }
    }

    /// Completes the decision.
    #[inline]
    pub(super) fn conclude(&mut self, verdicts: &[Verdict]) {
        self.record(verdicts);
        self.decision.fold_limits_into_ban();
        if let Some(draft) = self.ticket.take().filter(|_| self.decision.allowed()) {
            let charged = draft.items.into_iter().filter(|(at, _)| verdicts[*at].fits());
            let items: Vec<_> = charged.map(|(at, item)| (item, verdicts[at].until)).collect();
            self.decision.ticket = (!items.is_empty()).then(|| Ticket::new(draft.nonce, items));
        }
    }

    /// Adds a charge in the policy's order, or merges it with one to the same counter.
    #[inline]
    fn add(&mut self, charge: Charge, decision: LimitDecision) -> Result<(), Error> {
        let limits = &mut self.decision.limits;
        if let Some(at) = self.charges.iter().position(|own| own.key == charge.key) {
            let own = &mut self.charges[at];
            own.cost = own.cost.max(charge.cost);
            limits[at].cost = own.cost;
            if charge.rule.capacity < own.rule.capacity {
                (own.rule, limits[at].amount) = (charge.rule, charge.rule.amount);
            }
            limits[at].requests |= decision.requests;
            limits[at].ticketed |= decision.ticketed;
            return Ok(());
        }
        if self.charges.len() == MAX_CHARGES {
            return Err(Error::input(format!(
                "more than {MAX_CHARGES} limits apply to this request; narrow their `when`"
            )));
        }
        let at = limits.iter().rposition(|own| own.position <= decision.position).map_or(0, |before| before + 1);
        limits.insert(at, decision);
        self.charges.insert(at, charge);
        Ok(())
    }

    /// Gives a hold to each charge that goes on the ticket.
    fn draft_ticket(&mut self, policy: &Policy) -> Result<(), Error> {
        let mut draft = Draft { nonce: crate::random::bytes()?, items: Vec::new() };
        for (at, (charge, decision)) in self.charges.iter_mut().zip(&self.decision.limits).enumerate() {
            let limit = &policy.limits[decision.position];
            if !decision.ticketed || limit.algorithm == Algorithm::Concurrency && charge.cost == 0 {
                continue;
            }
            let item = Item {
                limit: limit.name.clone(),
                unit: limit.unit.clone(),
                key: charge.key,
                rule: charge.rule,
                cost: charge.cost,
                lease_ms: charge.lease_ms,
                refund_on: limit.refund_on.clone(),
                on_failure: charge.on_failure,
            };
            charge.hold = Some(item.hold_name(&draft.nonce));
            draft.items.push((at, item));
        }
        self.ticket = Some(Box::new(draft));
        Ok(())
    }
}
