//! `GET /v1/admin/status`: this instance's health, policy and traffic.

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use smol_str::SmolStr;

use super::traffic::Chart;
use crate::clock::unix_ms;
use crate::control::Control;
use crate::control::tokens::Caller;
use crate::events::Time;
use crate::metrics::StoreHealth;
use crate::policy::OnFailure;
use crate::{LimitInfo, Limiter};

/// This instance's status.
#[derive(Serialize, JsonSchema)]
pub(super) struct Status {
    name: SmolStr,
    version: SmolStr,
    uptime_ms: u64,
    draining: bool,
    /// Why the files on disk are not in force.
    reload_error: Option<String>,
    caller: Caller,
    policy: PolicyInWords,
    store: StoreHealth,
    /// `store.poll`, if it is set. Whatever asks the store again and again should wait this long in between.
    poll_ms: Option<u64>,
    traffic: Chart,
}

#[derive(Serialize, JsonSchema)]
struct PolicyInWords {
    limits: Vec<LimitInWords>,
    /// Its prices, what is exempt and what is blocked.
    notes: Vec<String>,
    /// What a client can be named by.
    attributes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct LimitInWords {
    name: String,
    words: String,
    shadow: bool,
    metered: bool,
    /// When its pause ends, if it is paused.
    paused_until: Option<Time>,
    /// What happens to its requests on this instance while Redis is away. Null with any other store.
    in_outage: Option<String>,
}

pub(super) async fn status(State(control): State<Control>, Extension(caller): Extension<Caller>) -> Json<Status> {
    let (limiter, process) = (control.limiter(), control.process.as_ref());
    let (policy, own) = (limiter.policy(), limiter.alone());
    let summary = &own.members[0].summary;
    Json(Status {
        name: summary.name.clone(),
        version: summary.version.clone(),
        uptime_ms: Timestamp::now().duration_since(control.shared.started).as_millis().max(0) as u64,
        draining: process.is_some_and(|process| process.is_draining()),
        reload_error: process.and_then(|process| process.reload_error()),
        caller,
        policy: PolicyInWords {
            limits: policy.limits().map(|limit| in_words(limiter, limit)).collect(),
            notes: policy.describe().split_off(policy.limits().len()),
            attributes: limiter.naming_attributes(),
        },
        store: limiter.snapshot().store,
        poll_ms: policy.store.poll.map(|poll| poll.as_millis() as u64),
        traffic: Chart::new(&summary.traffic, [&**summary], &policy, summary.since, summary.at),
    })
}

fn in_words(limiter: &Limiter, limit: LimitInfo<'_>) -> LimitInWords {
    let paused_until = limiter.paused_until(limit.name());
    let in_outage = |instances| match limit.on_failure() {
        _ if limit.is_shadow() || paused_until.is_some() => "refuses nothing, since it only counts".into(),
        OnFailure::Allow => "admits every request".into(),
        OnFailure::Deny => "refuses every request".into(),
        OnFailure::Local if instances == 1 => "holds as usual, counted on this instance".into(),
        OnFailure::Local => {
            format!(
                "each of {instances} instances admits its share of what was left: at most {}",
                limit.share(instances)
            )
        }
    };
    LimitInWords {
        name: limit.name().into(),
        words: limit.to_string(),
        shadow: limit.is_shadow(),
        metered: limit.is_metered(),
        paused_until: paused_until.map(|time| Time(unix_ms(time))),
        in_outage: limiter.observed().1.instances().map(in_outage),
    }
}
