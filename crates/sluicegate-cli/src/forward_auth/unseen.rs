//! Says in the log, once, which parts of a policy need more than a gateway's check can see.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Once, PoisonError, Weak};

use sluicegate::http::HttpPolicy;
use sluicegate::{Algorithm, LimitInfo, Limiter, Policy};

static WARNED: Mutex<Warned> = Mutex::new(Warned { policy: Weak::new(), lines: BTreeSet::new() });

struct Warned {
    /// The last one looked through.
    policy: Weak<Policy>,
    lines: BTreeSet<String>,
}

/// Names each limit that needs the response, at the first check under a policy that has it.
pub(crate) fn warn_of_unseen_responses(limiter: &Limiter) {
    let policy = limiter.policy();
    let mut warned = WARNED.lock().unwrap_or_else(PoisonError::into_inner);
    if warned.policy.as_ptr() == Arc::as_ptr(&policy) {
        return;
    }
    warned.policy = Arc::downgrade(&policy);
    for line in policy.limits().filter_map(shortfall) {
        if warned.lines.insert(line.clone()) {
            tracing::warn!("a gateway's check never sees the response, so {line}; use --upstream, or /v1/settle");
        }
    }
}

pub(super) fn warn_of_unseen_bodies(policy: &HttpPolicy) {
    static ONCE: Once = Once::new();
    if policy.reads_bodies() {
        ONCE.call_once(|| {
            tracing::warn!("forward auth never sees the body, so `body` and `json` attributes are absent")
        });
    }
}

fn shortfall(limit: LimitInfo<'_>) -> Option<String> {
    let effect = match (limit.refunds(), limit.reads_cost_header()) {
        _ if limit.algorithm() == Algorithm::Concurrency => "is skipped, as `concurrency` could never free its slots",
        (true, true) => "keeps every charge, whatever its `refund_on` and `cost_header` say",
        (true, false) => "keeps every charge, whatever its `refund_on` says",
        (false, true) => "keeps every charge, whatever its `cost_header` says",
        (false, false) => return None,
    };
    Some(format!("the limit `{}` {effect}", limit.name()))
}
