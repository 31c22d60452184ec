//! The real limiter, in memory and on the log's clock.

use futures_util::FutureExt;
use sluicegate::{Client, Clock, Decision, Error, Limiter, Policy, Request, Settlement};

use super::input::Entry;

const READY_AT_ONCE: &str = "the memory store answers at the first poll";

pub(super) struct Engine {
    pub(super) limiter: Limiter,
    clock: Clock,
}

impl Engine {
    /// Whatever store and webhook the policy names are left alone.
    pub(super) fn new(policy: Policy) -> Result<Self, Error> {
        let clock = Clock::manual(0);
        Ok(Self { limiter: Limiter::with_clock(policy.for_dry_run()?, clock.clone())?, clock })
    }

    /// Decides a request, and settles it with its logged status in the same instant.
    pub(super) fn decide(&self, entry: &Entry, request: &Request<'_>) -> Result<Decision, Error> {
        self.clock.set(entry.at_ms);
        let decision = self.limiter.check(request).now_or_never().expect(READY_AT_ONCE)?;
        if let Some(ticket) = decision.ticket() {
            let settlement = entry.status.map_or_else(Settlement::new, |status| Settlement::new().status(status));
            self.limiter.settle(ticket, &settlement).now_or_never().expect(READY_AT_ONCE)?;
        }
        Ok(decision)
    }

    /// Whose counter the request reaches under one limit. It is slow beside [`decide`](Self::decide).
    pub(super) fn client(&self, request: &Request<'_>, limit: &str) -> Option<Client> {
        self.limiter.clients(request).into_iter().find(|client| client.limit() == limit)
    }

    /// The clients that a decision refused, once each. A blocked request meets no limit, and is named by its address.
    pub(super) fn refused_clients(&self, request: &Request<'_>, decision: &Decision) -> Vec<String> {
        if decision.allowed() {
            return Vec::new();
        }
        let refused =
            |client: &Client| decision.limits().any(|limit| !limit.allowed() && limit.name() == client.limit());
        let clients = self.limiter.clients(request).into_iter().filter(refused);
        let mut labels: Vec<String> = clients.map(|client| client.label().into()).collect();
        labels.sort_unstable();
        labels.dedup();
        if labels.is_empty() {
            labels.push(
                request.get("ip").map_or("(blocked)".into(), |ip| format!("ip={}", self.limiter.label("ip", ip))),
            );
        }
        labels
    }
}
