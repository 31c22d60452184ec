//! `GET /v1/admin/fleet` and `GET /v1/admin/top`: what all the instances on the store have seen.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::count_within;
use super::traffic::Chart;
use crate::control::Control;
use crate::control::problem::Problem;
use crate::events::Time;
use crate::limiter::{Member, Summary, Traffic};
use crate::{Policy, Top};

const MAX_COUNT: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Count {
    /// How many top clients of each kind. The default is 10.
    #[schemars(range(min = 1, max = MAX_COUNT))]
    count: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    /// How many of each. The default is 10.
    #[schemars(range(min = 1, max = MAX_COUNT))]
    count: Option<usize>,
    /// Over every instance on the store, and not this one alone.
    #[serde(default)]
    all: bool,
}

/// Every instance on the store.
#[derive(Serialize, JsonSchema)]
pub(super) struct Fleet {
    /// This one, then by name those that are running or have had traffic in the last five minutes.
    instances: Vec<Instance>,
    /// How many more are running, and have had no traffic for an hour or are of a release that publishes nothing.
    silent: usize,
    /// Why this is the only instance that could be read, if it is.
    failure: Option<String>,
    /// Of those instances together.
    traffic: Chart,
    top: Top,
}

#[derive(Serialize, JsonSchema)]
struct Instance {
    /// `SLUICEGATE_INSTANCE`, or else its host's name and its process id.
    name: SmolStr,
    /// The name of its executable.
    program: SmolStr,
    version: SmolStr,
    /// False if it has stopped, or cannot reach Redis.
    running: bool,
    /// What was wrong with its store.
    trouble: Option<SmolStr>,
    /// Whether it lacks the policy that this instance has. Account files are not compared.
    policy_differs: bool,
    /// When it said this. It says no more while nothing changes.
    updated: Time,
    /// Its part of the traffic.
    admitted: u64,
    refused: u64,
    degraded: u64,
}

pub(super) async fn top(
    State(control): State<Control>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<Json<Top>, Problem> {
    let (Query(Wanted { count, all }), limiter) = (wanted?, control.limiter());
    let count = count_within(count, 10, MAX_COUNT)?;
    Ok(Json(limiter.top_of(&if all { limiter.fleet().await } else { limiter.alone() }, count)))
}

pub(super) async fn fleet(
    State(control): State<Control>,
    wanted: Result<Query<Count>, QueryRejection>,
) -> Result<Json<Fleet>, Problem> {
    let (count, limiter) = (count_within(wanted?.count, 10, MAX_COUNT)?, control.limiter());
    let (fleet, policy) = (limiter.fleet().await, limiter.policy());
    let now = fleet.now();
    let is_listed = |member: &&Member| member.is_running || member.summary.at >= Summary::counted_from(now);
    let listed = || fleet.members.iter().filter(is_listed);

    let mut instances: Vec<_> = listed().map(|member| instance(member, &policy, now)).collect();
    instances[1..].sort_by(|a, b| a.name.cmp(&b.name));
    let since = listed().map(|member| member.summary.since).min().unwrap_or(now);
    let traffic = Traffic::shared(listed().map(|member| &member.summary.traffic));
    let running = listed().filter(|member| member.is_running).map(|member| &*member.summary);
    Ok(Json(Fleet {
        instances,
        traffic: Chart::new(&traffic, running, &policy, since, now),
        top: limiter.top_of(&fleet, count),
        silent: fleet.silent,
        failure: fleet.failure,
    }))
}

fn instance(Member { summary, is_running }: &Member, policy: &Policy, now: u64) -> Instance {
    let [admitted, refused, degraded] = Chart::totals_of(&Traffic::shared([&summary.traffic]), now);
    Instance {
        name: summary.name.clone(),
        program: summary.program.clone(),
        version: summary.version.clone(),
        running: *is_running,
        trouble: summary.trouble.clone(),
        policy_differs: !summary.policies.contains(&policy.digest),
        updated: Time(summary.at),
        admitted,
        refused,
        degraded,
    }
}
