//! The result of a replay. It serializes as the output of `--json`.

use std::cmp::Reverse;
use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::compare::Comparison;
use super::delays::Delays;
use super::input::SkippedLine;
use super::suggest::Suggestion;
use super::tally::{ClientTally, Tally};
use super::timeline::Timeline;

#[derive(Serialize)]
pub(super) struct Summary {
    pub(super) requests: u64,
    pub(super) refused: u64,
    pub(super) skipped: u64,
    /// The part of `refused` that was on the block list, and so met no limit.
    pub(super) blocked: u64,
    pub(super) clients: usize,
    pub(super) clients_refused: usize,
    /// If the policy has a `max_wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) delays: Option<Delays>,
    pub(super) from: Time,
    pub(super) to: Time,
    pub(super) files: Vec<String>,
    pub(super) skipped_lines: Vec<SkippedLine>,
    pub(super) notes: Vec<String>,
    pub(super) limits: Vec<LimitSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) comparison: Option<Comparison>,
    pub(super) timeline: Traffic,
}

/// A count for each step from `start`.
#[derive(Serialize)]
pub(super) struct Traffic {
    pub(super) start: Time,
    pub(super) step_ms: u64,
    pub(super) requests: Vec<u64>,
    pub(super) refused: Vec<u64>,
}

#[derive(Serialize)]
pub(super) struct LimitSummary {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) shadow: bool,
    pub(super) exercised: bool,
    pub(super) notes: Vec<String>,
    pub(super) requests: u64,
    pub(super) refused: u64,
    pub(super) clients: usize,
    pub(super) clients_refused: usize,
    pub(super) tiers: Vec<Suggestion>,
    /// The most refused first.
    pub(super) refused_clients: Vec<RefusedClient>,
    /// In the steps of [`Traffic`].
    pub(super) refused_timeline: Vec<u64>,
    /// Whether a peak is the rate that a token bucket needs, and not what was used in one window.
    #[serde(skip)]
    pub(super) is_bucket: bool,
}

#[derive(Serialize)]
pub(super) struct RefusedClient {
    pub(super) client: String,
    pub(super) requests: u64,
    pub(super) refused: u64,
    pub(super) first_refused: Time,
    pub(super) last_refused: Time,
}

impl LimitSummary {
    pub(super) fn new(tally: &Tally<'_>, traffic: &Timeline, (exercised, notes): (bool, Vec<String>)) -> Self {
        let mut refused_clients: Vec<_> = tally.clients().filter_map(RefusedClient::of).collect();
        refused_clients.sort_unstable_by(|a, b| (Reverse(a.refused), &a.client).cmp(&(Reverse(b.refused), &b.client)));
        Self {
            name: tally.limit.name().into(),
            description: tally.limit.to_string(),
            shadow: tally.limit.is_shadow(),
            exercised,
            notes,
            requests: tally.requests,
            refused: tally.refusals.total(),
            clients: tally.clients().len(),
            clients_refused: refused_clients.len(),
            tiers: if exercised { tally.suggestions() } else { Vec::new() },
            refused_clients,
            refused_timeline: tally.refusals.along(traffic),
            is_bucket: tally.limit.algorithm() == sluicegate::Algorithm::TokenBucket,
        }
    }
}

impl RefusedClient {
    fn of(client: &ClientTally) -> Option<Self> {
        let (first_ms, last_ms) = client.refused_ms?;
        Some(Self {
            client: client.label.to_string(),
            requests: client.requests,
            refused: client.refused,
            first_refused: Time(first_ms),
            last_refused: Time(last_ms),
        })
    }
}

/// Unix milliseconds. It displays to the second in UTC, and serializes as RFC 3339.
#[derive(Clone, Copy)]
pub(super) struct Time(pub(super) u64);

impl Time {
    pub(super) fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0 as i64).unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().strftime("%F %T").fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.timestamp())
    }
}
