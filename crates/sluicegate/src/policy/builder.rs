//! Policies built in code. A builder only writes the document that a file would, so the same checks apply.

mod price;

use std::fmt::{self, Display};
use std::path::Path;

pub use self::price::PriceBuilder;
use super::document::{Node, Value};
use super::{Policy, parse};
use crate::Error;
use crate::algorithm::Algorithm;

/// Builds a [`Policy`] in code. Each method is the key of the same name in a policy file.
///
/// ```
/// use sluicegate::{Algorithm, LimitBuilder, Policy};
///
/// let policy = Policy::builder()
///     .exempt("path", ["/healthz"])
///     .limit(LimitBuilder::new("api", "60/min").per(["user"]).tier("pro", "600/min"))
///     .limit(LimitBuilder::new("upload", "100/hour").algorithm(Algorithm::TokenBucket).burst(10))
///     .build()?;
/// assert_eq!(policy.limits().count(), 2);
/// # Ok::<(), sluicegate::Error>(())
/// ```
///
/// Attributes read from HTTP requests and the rarer settings have no methods here: write them as TOML in the code,
/// with [`Policy::from_toml`].
#[derive(Clone, Default)]
#[must_use]
pub struct PolicyBuilder {
    document: Node,
}

/// One limit of a [`PolicyBuilder`]. Each method is the key of the same name in a policy file.
///
/// A rate is text such as `"100/min"`, or a [`Rate`](crate::Rate). Mistakes are reported by [`PolicyBuilder::build`].
#[derive(Clone)]
#[must_use]
pub struct LimitBuilder {
    table: Node,
    /// `rate` or `concurrency`.
    kind: &'static str,
}

impl PolicyBuilder {
    /// Adds a limit. Decisions list limits in the order they were added.
    pub fn limit(mut self, limit: LimitBuilder) -> Self {
        children(entry(&mut self.document, &["limits"])).push(limit.table);
        self
    }

    /// Keeps counters at this URL, such as `redis://127.0.0.1:6379`, rather than in memory.
    pub fn store(self, url: &str) -> Self {
        self.set(&["store", "url"], text(url))
    }

    /// Delivers events to this URL, signed with the secret in the environment variable `secret_env`.
    pub fn webhook(self, url: &str, secret_env: &str) -> Self {
        self.set(&["events", "webhook_url"], text(url)).set(&["events", "secret_env"], text(secret_env))
    }

    /// The addresses and ranges of the proxies whose `X-Forwarded-For` is believed.
    pub fn trusted_proxies(self, ranges: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(&["http", "trusted_proxies"], list(ranges))
    }

    /// Lets off every limit the requests whose `attribute` is one of `values`. Each call adds to the list.
    pub fn exempt(self, attribute: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.add_alternative("exempt", Node::new(attribute, list(values)))
    }

    /// Refuses the requests whose `attribute` is one of `values`. Each call adds to the list.
    pub fn block(self, attribute: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.add_alternative("block", Node::new(attribute, list(values)))
    }

    /// Checks the policy, as loading a file would.
    pub fn build(self) -> Result<Policy, Error> {
        parse::policy(self.document, Path::new("")).map_err(|problem| problem.into_error(None, ""))
    }

    fn set(mut self, keys: &[&str], value: Value) -> Self {
        entry(&mut self.document, keys).value = value;
        self
    }

    fn add_alternative(self, key: &str, condition: Node) -> Self {
        self.add_to_list(key, Node::new("", Value::Table(vec![condition])))
    }

    fn add_to_list(mut self, key: &str, item: Node) -> Self {
        let node = entry(&mut self.document, &[key]);
        let mut items = std::mem::take(children(node));
        items.push(item);
        node.value = Value::List(items);
        self
    }
}

impl LimitBuilder {
    /// A limit of `rate` for each address, by a sliding log.
    pub fn new(name: &str, rate: impl Display) -> Self {
        Self { table: Node::new(name, Value::default()), kind: "rate" }.tier("default", rate)
    }

    /// A limit of `slots` requests in flight for each address.
    pub fn concurrency(name: &str, slots: u64) -> Self {
        Self { table: Node::new(name, Value::default()), kind: "concurrency" }.tier("default", slots)
    }

    /// The rate, or the slots, of requests whose `tier` attribute is `tier`. It may be `"unlimited"`.
    pub fn tier(self, tier: &str, rate: impl Display) -> Self {
        let kind = self.kind;
        self.set(&[kind, tier], text(rate))
    }

    /// How the limit counts.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        self.set(&["algorithm"], text(algorithm.name()))
    }

    /// The size of a token bucket.
    pub fn burst(self, burst: u64) -> Self {
        self.tier_burst("default", burst)
    }

    /// The size of one tier's token bucket. The other tiers need [`burst`](Self::burst).
    pub fn tier_burst(self, tier: &str, burst: u64) -> Self {
        self.set(&["burst", tier], text(burst))
    }

    /// The attributes whose values pick a counter.
    pub fn per(self, attributes: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(&["per"], list(attributes))
    }

    /// One counter for everyone, as `per = []` gives.
    pub fn global(self) -> Self {
        self.set(&["per"], Value::List(Vec::new()))
    }

    /// What the limit counts, if not `requests`.
    pub fn unit(self, unit: &str) -> Self {
        self.set(&["unit"], text(unit))
    }

    /// Applies only if `attribute` is one of `values`. The conditions of all calls must hold.
    pub fn when(self, attribute: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(&["when", attribute], list(values))
    }

    /// Does not apply if `attribute` is one of `values`. The conditions of all calls must hold.
    pub fn unless(self, attribute: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(&["unless", attribute], list(values))
    }

    /// What a request that lacks a `per` attribute gets: `"skip"`, `"shared"` or `"deny"`.
    pub fn on_missing(self, mode: &str) -> Self {
        self.set(&["on_missing"], text(mode))
    }

    /// What happens while the store cannot answer: `"local"`, `"allow"` or `"deny"`.
    pub fn on_failure(self, mode: &str) -> Self {
        self.set(&["on_failure"], text(mode))
    }

    /// What becomes of a slot whose client leaves: `"release"` it, or `"hold"` it until the app has finished.
    pub fn on_disconnect(self, mode: &str) -> Self {
        self.set(&["on_disconnect"], text(mode))
    }

    /// The zone of a calendar window, such as `"Europe/Berlin"`.
    pub fn time_zone(self, name: &str) -> Self {
        self.set(&["time_zone"], text(name))
    }

    /// Counts and reports, but never refuses.
    pub fn shadow(self, shadow: bool) -> Self {
        self.set(&["shadow"], Value::Flag(shadow))
    }

    /// Keeps refusing a client that hits the limit for a time, such as `"1h"`.
    pub fn ban(self, duration: &str) -> Self {
        self.set(&["ban"], text(duration))
    }

    /// Holds a request that will fit within a time, such as `"2s"`, instead of refusing it.
    pub fn max_wait(self, duration: &str) -> Self {
        self.set(&["max_wait"], text(duration))
    }

    /// Gives the cost back when the response has one of these statuses, such as `"2xx"` or `404`.
    pub fn refund_on(self, statuses: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(&["refund_on"], list(statuses))
    }

    /// The response header in which the app reports what a request really cost.
    pub fn cost_header(self, name: &str) -> Self {
        self.set(&["cost_header"], text(name))
    }

    /// Keeps each client's totals for [reports](crate::Limiter::report), and allows [grants](crate::Limiter::grant).
    pub fn metered(self, metered: bool) -> Self {
        self.set(&["metered"], Value::Flag(metered))
    }

    /// How much a tier is admitted past its rate, which may be `"unlimited"`. One of the tiers must be `default`.
    pub fn overage(self, tier: &str, amount: impl Display) -> Self {
        self.set(&["overage", tier], text(amount))
    }

    /// Gives an event when a client has used each of these percentages of its rate.
    pub fn notify_at(self, percents: impl IntoIterator<Item = u32>) -> Self {
        self.set(&["notify_at"], list(percents.into_iter().map(|percent| format!("{percent}%"))))
    }

    /// How long a ticket stays open without being renewed, such as `"30s"`.
    pub fn lease(self, duration: &str) -> Self {
        self.set(&["lease"], text(duration))
    }

    /// The HTTP status of a refusal, if not 429.
    pub fn status(self, status: u16) -> Self {
        self.set(&["status"], text(status))
    }

    /// Whether clients are told of this limit in headers.
    pub fn headers(self, shown: bool) -> Self {
        self.set(&["headers"], Value::Flag(shown))
    }

    fn set(mut self, keys: &[&str], value: Value) -> Self {
        entry(&mut self.table, keys).value = value;
        self
    }
}

/// Leaves out the settings, which may hold a password.
impl fmt::Debug for PolicyBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyBuilder").finish_non_exhaustive()
    }
}

impl fmt::Debug for LimitBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitBuilder").field("name", &self.table.key).finish_non_exhaustive()
    }
}

/// The node that `keys` lead to, with any missing tables added on the way.
fn entry<'a>(root: &'a mut Node, keys: &[&str]) -> &'a mut Node {
    keys.iter().fold(root, |table, key| {
        let entries = children(table);
        let index = entries.iter().position(|entry| entry.key == *key).unwrap_or_else(|| {
            entries.push(Node::new(*key, Value::default()));
            entries.len() - 1
        });
        &mut entries[index]
    })
}

fn children(node: &mut Node) -> &mut Vec<Node> {
    match &mut node.value {
        Value::Table(children) | Value::List(children) => children,
        _ => unreachable!("no method puts a key below one that holds a plain value"),
    }
}

fn text(value: impl Display) -> Value {
    Value::Text(value.to_string())
}

fn list(values: impl IntoIterator<Item = impl Display>) -> Value {
    Value::List(values.into_iter().map(|value| Node::new("", text(value))).collect())
}
