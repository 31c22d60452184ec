//! Traffic as a chart needs it: a number for every step.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Serialize;
use smol_str::SmolStr;

use crate::Policy;
use crate::events::Time;
use crate::limiter::{Steps, Summary, Traffic};

/// For the summary's way through Redis, and for clocks that differ.
const SLACK_MS: u64 = 2000;

/// The requests of the last five minutes.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Traffic")]
pub(super) struct Chart {
    step_ms: u64,
    /// The most that a series holds.
    steps: u64,
    /// What the series cover. The last step is still under way.
    since: Time,
    until: Time,
    #[serde(flatten)]
    requests: Series,
    now: PerSecond,
    /// How many of them were decided without the store.
    degraded: u64,
    /// How many of them were admitted after waiting for their turn.
    delayed: u64,
    /// How long those waited, added up.
    delayed_ms: u64,
    limits: BTreeMap<SmolStr, Series>,
}

/// Requests in each step, oldest first. Under a shadow limit, `refused` is what it would have refused.
#[derive(Serialize, JsonSchema)]
struct Series {
    admitted: Vec<u64>,
    refused: Vec<u64>,
}

/// The latest rates. The last steps of a series lack what other instances have yet to tell, and these do not.
#[derive(Serialize, JsonSchema)]
struct PerSecond {
    admitted: f64,
    refused: f64,
}

impl Chart {
    /// It has a series for each of the policy's limits, and for any other that had traffic.
    pub(super) fn new<'a>(
        traffic: &Traffic,
        running: impl IntoIterator<Item = &'a Summary>,
        policy: &Policy,
        since: u64,
        now: u64,
    ) -> Self {
        let (step_ms, steps) = (traffic.step_ms, Traffic::SPAN_MS / traffic.step_ms);
        let range = first_step(traffic, now).max(since.min(now) / step_ms)..=now / step_ms;
        let names = policy.limits.iter().map(|limit| &limit.name).chain(traffic.limits.keys());
        let series = |name: &SmolStr| Series::new(traffic.limits.get(name).unwrap_or(&Steps::new()), range.clone());
        let delays =
            |figure: usize| total(traffic.delays.range(first_step(traffic, now)..).map(|(_, own)| own[figure]));
        Self {
            step_ms,
            steps,
            since: Time((range.start() * step_ms).max(since.min(now))),
            until: Time(now),
            requests: Series::new(&traffic.requests, range.clone()),
            now: PerSecond::new(running, policy, now),
            degraded: Self::totals_of(traffic, now)[2],
            delayed: delays(0),
            delayed_ms: delays(1),
            limits: names.map(|name| (name.clone(), series(name))).collect(),
        }
    }

    /// Those admitted, refused and degraded, in the time that a chart covers.
    pub(super) fn totals_of(traffic: &Traffic, now: u64) -> [u64; 3] {
        let first = first_step(traffic, now);
        let of = |outcome: usize| total(traffic.requests.range(first..).map(|(_, counts)| counts[outcome]));
        [of(0), of(1), total(traffic.degraded.range(first..).map(|(_, count)| *count))]
    }
}

impl PerSecond {
    /// Adds up each instance's rates in its own last two steps. One whose next summary is overdue has had no traffic since.
    fn new<'a>(running: impl IntoIterator<Item = &'a Summary>, policy: &Policy, now: u64) -> Self {
        let poll_ms = policy.store.poll.map_or(0, |poll| poll.as_millis() as u64).max(1000);
        let oldest = now.saturating_sub(Summary::EVERY_MS.next_multiple_of(poll_ms) + SLACK_MS);
        let mut rates = Self { admitted: 0.0, refused: 0.0 };
        for Summary { traffic, since, at, .. } in running.into_iter().filter(|summary| summary.at >= oldest) {
            let first = at.checked_div(traffic.step_ms).unwrap_or(0).saturating_sub(1);
            let seconds = at.saturating_sub((first * traffic.step_ms).max(*since)).max(1000) as f64 / 1000.0;
            for (_, [admitted, refused]) in traffic.requests.range(first..) {
                rates.admitted += *admitted as f64 / seconds;
                rates.refused += *refused as f64 / seconds;
            }
        }
        rates
    }
}

impl Series {
    /// What an instance with a fast clock has counted in the future goes in the last step.
    fn new(steps: &Steps, range: RangeInclusive<u64>) -> Self {
        let of = |outcome: usize| {
            let within = |step| steps.range(step..=if step == *range.end() { u64::MAX } else { step });
            range.clone().map(|step| total(within(step).map(|(_, counts)| counts[outcome]))).collect()
        };
        Self { admitted: of(0), refused: of(1) }
    }
}

fn first_step(traffic: &Traffic, now: u64) -> u64 {
    (now + traffic.step_ms).saturating_sub(Traffic::SPAN_MS) / traffic.step_ms
}

fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
