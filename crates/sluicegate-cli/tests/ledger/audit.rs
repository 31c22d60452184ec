//! Redis's counts and reports against the ledger's, once the traffic has stopped and every ticket is settled.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::json;
use sluicegate::{Limiter, Policy, ReportRow};
use test_servers::{Redis, wait_until};
use tokio::runtime::Runtime;

use crate::book::{Book, Breach, Finding};
use crate::fleet::Instance;
use crate::ledger::Entry;
use crate::plans::{self, Limit, Plan, SLOTS};

/// How soon after `recovered` the counts must be right.
const WRITTEN_BACK: Duration = Duration::from_secs(5);

pub(crate) fn breaches(book: &Book, redis: &Redis, recovered: Instant) -> Vec<Breach> {
    // A new instance knows only what Redis tells it, and asking it teaches the others nothing.
    let (auditor, reporter) = (Instance::start(&redis.url()), Reporter::new(redis));
    let check = |(&client, history): (&usize, &Vec<Entry>)| {
        let mut breach = None;
        wait_until("a count is right, or overdue", || {
            let is_due = recovered.elapsed() > WRITTEN_BACK;
            breach = miscount(&auditor, client, history).or_else(|| misreport(&reporter, client, history));
            breach.is_none() || is_due
        });
        Some((client, breach?))
    };
    book.clients.iter().filter_map(check).collect()
}

fn miscount(auditor: &Instance, client: usize, history: &[Entry]) -> Option<Finding> {
    let (_, usage) = auditor.post("admin/usage", &json!({"attributes": {"user": client.to_string()}}));
    assert_eq!(usage["degraded"], false, "{usage}");
    Plan::of(client).limits.iter().find_map(|limit| {
        let (held, right) = (limit.figure(&usage, "used"), right_counts(history, limit));
        let what = match (right.range(..held).next(), right.range(held..).next()) {
            (None, _) => "Redis holds too little",
            (_, None) => "Redis holds too much",
            _ => "Redis holds part of a charge",
        };
        (!right.contains(&held)).then(|| (what, format!("{held} under `{}`, not one of {right:?}", limit.name)))
    })
}

fn misreport(reporter: &Reporter, client: usize, history: &[Entry]) -> Option<Finding> {
    Plan::of(client).meters().iter().find_map(|limit| {
        let row = reporter.row(limit, client);
        let [used, included] = row.map_or([0; 2], |row| [row.used(), row.included()]);
        let right = right_counts(history, limit);
        let what = match right.contains(&used) {
            false => "The report's `used` is not what was admitted",
            true if included != used.min(limit.amount) => "The report has overage where the rate had room",
            true => return None,
        };
        Some((what, format!("{used} under `{}`, with {included} included, of {right:?}", limit.name)))
    })
}

struct Reporter {
    limiter: Limiter,
    runtime: Runtime,
}

impl Reporter {
    fn new(redis: &Redis) -> Self {
        let (policy, runtime) = (Policy::from_toml(&plans::policy(0)).unwrap(), Runtime::new().unwrap());
        Self {
            limiter: runtime.block_on(async { Limiter::new(policy.with_store(&redis.url()).unwrap()) }).unwrap(),
            runtime,
        }
    }

    fn row(&self, limit: &Limit, client: usize) -> Option<ReportRow> {
        self.runtime.block_on(async {
            let mut report = self.limiter.report(limit.name, "current").await.unwrap();
            loop {
                let row = report.next_row().await.unwrap()?;
                if row.value("user") == Some(&client.to_string()) {
                    return Some(row);
                }
            }
        })
    }
}

/// There is one, unless a request is in doubt. Each of those leaves one charge or none, whatever the client was told,
/// and its ticket may not be the one that Redis holds.
fn right_counts(history: &[Entry], limit: &Limit) -> BTreeSet<u64> {
    history.iter().fold(BTreeSet::from([0]), |totals, entry| {
        let charges = match (*limit == SLOTS, entry.in_doubt) {
            (true, false) => vec![0],
            (true, true) => vec![0, 1],
            (false, false) => vec![entry.billed()],
            (false, true) => vec![0, entry.cost, entry.billed()],
        };
        totals.iter().flat_map(|total| charges.iter().map(move |charge| total + charge)).collect()
    })
}
