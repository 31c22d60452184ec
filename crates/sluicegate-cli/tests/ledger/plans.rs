//! The policy, and which of its limits each client meets. Nothing in it expires or refills during a run.

use serde_json::{Value, json};

use crate::fleet::{INSTANCES, TIMEOUT};

#[derive(Debug, PartialEq)]
pub(crate) struct Limit {
    pub(crate) name: &'static str,
    pub(crate) amount: u64,
    /// Its keys in the policy, with `N` for the amount.
    terms: &'static str,
}

const QUOTA: Limit = Limit { name: "quota", amount: 120, terms: "rate = 'N/month', algorithm = 'fixed-window'" };
const METERED: Limit =
    Limit { name: "metered", amount: 110, terms: "rate = 'N/month', algorithm = 'fixed-window', metered = true" };
/// It refuses nothing, so it is in no plan's limits.
const BILL: Limit =
    Limit { name: "bill", amount: 40, terms: "rate = 'N/month', algorithm = 'fixed-window', overage = 'unlimited'" };
const LOG: Limit = Limit { name: "log", amount: 100, terms: "rate = 'N/30d'" };
const WINDOW: Limit = Limit { name: "window", amount: 80, terms: "rate = 'N/365d', algorithm = 'sliding-window'" };
const BUCKET: Limit = Limit { name: "bucket", amount: 70, terms: "rate = 'N/365d', algorithm = 'token-bucket'" };
const LOGIN: Limit = Limit { name: "login", amount: 50, terms: "rate = 'N/30d', ban = '30d'" };
pub(crate) const SLOTS: Limit = Limit { name: "slots", amount: 4, terms: "concurrency = N" };

pub(crate) struct Plan {
    /// A request is charged the same cost under each of them, or takes one slot.
    pub(crate) limits: &'static [Limit],
    /// Whether its costs are estimates, to be settled.
    pub(crate) reserves: bool,
}

const PLANS: [Plan; 10] = [
    Plan { limits: &[QUOTA], reserves: false },
    Plan { limits: &[QUOTA, LOG], reserves: false },
    Plan { limits: &[QUOTA, WINDOW], reserves: false },
    Plan { limits: &[QUOTA, BUCKET], reserves: false },
    Plan { limits: &[QUOTA, LOGIN], reserves: false },
    Plan { limits: &[QUOTA, SLOTS], reserves: true },
    Plan { limits: &[QUOTA, LOG], reserves: true },
    Plan { limits: &[METERED], reserves: false },
    Plan { limits: &[METERED, BUCKET], reserves: false },
    Plan { limits: &[METERED], reserves: true },
];

impl Limit {
    /// One of its fields in a reply that lists `limits`.
    pub(crate) fn figure(&self, reply: &Value, field: &str) -> u64 {
        let own = reply["limits"].as_array().and_then(|limits| limits.iter().find(|limit| limit["name"] == self.name));
        own.and_then(|own| own[field].as_u64()).unwrap_or_else(|| panic!("no `{field}` for `{}` in {reply}", self.name))
    }
}

impl Plan {
    pub(crate) fn of(client: usize) -> &'static Self {
        &PLANS[client % PLANS.len()]
    }

    /// Its limits that count costs.
    pub(crate) fn rates(&self) -> impl Iterator<Item = &'static Limit> {
        self.limits.iter().filter(|limit| **limit != SLOTS)
    }

    /// A refund of a ticket from an outage is exact only in a fixed window.
    pub(crate) fn refunds_exactly(&self) -> bool {
        self.rates().all(|limit| [QUOTA, METERED].contains(limit))
    }

    /// The limits whose reports must show its clients.
    pub(crate) fn meters(&self) -> &'static [Limit] {
        if self.limits.contains(&METERED) { &[METERED, BILL] } else { &[] }
    }
}

pub(crate) fn attributes(client: usize) -> Value {
    json!({"user": client.to_string(), "plan": (client % PLANS.len()).to_string()})
}

/// Editions differ in the order of their limits, and in one limit that no client meets.
pub(crate) fn policy(edition: usize) -> String {
    let line = |limit: Limit| {
        let plans =
            PLANS.iter().enumerate().filter(|(_, plan)| plan.limits.contains(&limit) || plan.meters().contains(&limit));
        let plans: Vec<_> = plans.map(|(number, _)| number.to_string()).collect();
        let terms = limit.terms.replace('N', &limit.amount.to_string());
        format!("limits.{} = {{ per = 'user', when.plan = {plans:?}, lease = '1d', {terms} }}\n", limit.name)
    };
    let mut lines = Vec::from([QUOTA, METERED, BILL, LOG, WINDOW, BUCKET, LOGIN, SLOTS].map(line));
    lines.push(format!("limits.spare.rate = '{}/min'\n", edition + 1));
    let turn = edition % lines.len();
    lines.rotate_left(turn);
    let store = format!("timeout = '{}ms', on_failure = 'local', instances = {INSTANCES}", TIMEOUT.as_millis());
    format!("store = {{ {store} }}\n{}", lines.concat())
}
