//! One replay: decides each request, and keeps what the summary needs.

use std::collections::HashSet;
use std::path::Path;

use sluicegate::{Decision, Error, Policy, Reason, Request};

use super::compare::Differences;
use super::engine::Engine;
use super::input::{Entry, Input};
use super::notes::{self, Coverage};
use super::summary::{LimitSummary, Summary, Time, Traffic};
use super::tally::Tally;
use super::timeline::Timeline;

pub(super) struct Run<'p> {
    engine: Engine,
    baseline: Option<Baseline>,
    /// In the policy's order.
    tallies: Vec<Tally<'p>>,
    coverage: Coverage,
    requests: Timeline,
    refusals: Timeline,
    blocked: u64,
    /// The first and last request.
    span_ms: Option<(u64, u64)>,
}

struct Baseline {
    name: String,
    engine: Engine,
    differences: Differences,
}

impl<'p> Run<'p> {
    pub(super) fn new(policy: &'p Policy, baseline: Option<&Path>) -> Result<Self, Error> {
        let open = |path: &Path| {
            let engine = Engine::new(Policy::from_file(path)?)?;
            Ok::<_, Error>(Baseline { name: path.display().to_string(), engine, differences: Differences::default() })
        };
        Ok(Self {
            engine: Engine::new(policy.clone())?,
            baseline: baseline.map(open).transpose()?,
            tallies: policy.limits().map(Tally::new).collect(),
            coverage: Coverage::default(),
            requests: Timeline::default(),
            refusals: Timeline::default(),
            blocked: 0,
            span_ms: None,
        })
    }

    pub(super) fn decide(&mut self, entry: &Entry, request: &Request<'_>) -> Result<Decision, Error> {
        let before = self.baseline.as_ref().map(|baseline| baseline.engine.decide(entry, request)).transpose()?;
        let decision = self.engine.decide(entry, request)?;
        if let Some((baseline, before)) = self.baseline.as_mut().zip(before) {
            let before = baseline.engine.refused_clients(request, &before);
            baseline.differences.add(before, self.engine.refused_clients(request, &decision));
        }

        self.coverage.observe(entry, request, &self.engine.limiter);
        self.span_ms.get_or_insert((entry.at_ms, 0)).1 = entry.at_ms;
        self.requests.add(entry.at_ms);
        if !decision.allowed() {
            self.refusals.add(entry.at_ms);
            self.blocked += u64::from(decision.reason() == Some(Reason::Blocked));
        }
        for limit in decision.limits().chain(decision.shadows()) {
            if let Some(tally) = self.tallies.iter_mut().find(|tally| tally.limit.name() == limit.name()) {
                tally.add(entry, limit, || self.engine.client(request, limit.name()));
            }
        }
        Ok(decision)
    }

    pub(super) fn finish(self, input: &Input) -> Summary {
        let clients = self.tallies.iter().flat_map(Tally::clients);
        let enforced = self.tallies.iter().filter(|tally| !tally.limit.is_shadow()).flat_map(Tally::clients);
        let (from_ms, to_ms) = self.span_ms.unwrap_or_default();
        let policy = self.engine.limiter.policy();
        let notes = |tally| self.coverage.notes(tally, &policy, to_ms - from_ms);
        let limit = |tally| LimitSummary::new(tally, &self.requests, notes(tally));
        Summary {
            requests: self.requests.total(),
            refused: self.refusals.total(),
            skipped: input.skipped.count,
            blocked: self.blocked,
            clients: clients.map(|client| &client.label).collect::<HashSet<_>>().len(),
            clients_refused: enforced.filter(|c| c.refused > 0).map(|c| &c.label).collect::<HashSet<_>>().len(),
            from: Time(from_ms),
            to: Time(to_ms),
            files: input.names().map(Into::into).collect(),
            skipped_lines: input.skipped.examples.clone(),
            notes: notes::on_input(input),
            limits: self.tallies.iter().map(limit).collect(),
            comparison: self.baseline.map(|baseline| baseline.differences.finish(baseline.name)),
            timeline: Traffic {
                start: Time(self.requests.start_ms()),
                step_ms: self.requests.step_ms(),
                requests: self.requests.along(&self.requests),
                refused: self.refusals.along(&self.requests),
            },
        }
    }
}
