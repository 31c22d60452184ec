//! Prices built in code.

use std::fmt::{self, Display};

use super::{PolicyBuilder, entry, list, text};
use crate::policy::document::{Node, Value};

/// One price of a [`PolicyBuilder`]. Each method is the key of the same name in a policy file.
///
/// ```
/// use sluicegate::{LimitBuilder, Policy, PriceBuilder};
///
/// let chat = PriceBuilder::new("path", ["/v1/chat/completions"])
///     .cost("tokens", 1000)
///     .per_byte("tokens", 0.25)
///     .actual("tokens", "usage.total_tokens", 1.0);
/// let policy = Policy::builder().price(chat).limit(LimitBuilder::new("llm", "60000/min").unit("tokens")).build()?;
/// assert!(policy.describe()[1].ends_with("the true cost in tokens is `usage.total_tokens`"));
/// # Ok::<(), sluicegate::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PriceBuilder {
    table: Node,
}

impl PolicyBuilder {
    /// Adds a price. For each unit, the first one that matches counts.
    pub fn price(self, price: PriceBuilder) -> Self {
        self.add_to_list("prices", price.table)
    }
}

impl PriceBuilder {
    /// A price for the requests whose `attribute` is one of `values`. It needs a [`cost`](Self::cost).
    pub fn new(attribute: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        Self { table: Node::default() }.when(attribute, values)
    }

    /// Adds a condition that must hold too.
    pub fn when(self, attribute: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(&["when", attribute], list(values))
    }

    /// What a request costs in `unit`, such as `"requests"`. With [`actual`](Self::actual) it is an estimate.
    pub fn cost(self, unit: &str, amount: u64) -> Self {
        self.set(&["cost", unit], text(amount))
    }

    /// Adds to the cost in `unit` for each byte of an HTTP request's body.
    pub fn per_byte(self, unit: &str, weight: f64) -> Self {
        self.set(&["per_byte", unit], Value::Number(weight))
    }

    /// Takes the true cost in `unit` from a field of the reply, times `weight`. Each call adds a field to the sum.
    pub fn actual(self, unit: &str, field: &str, weight: f64) -> Self {
        self.set(&["actual", unit, field], Value::Number(weight))
    }

    /// Whether a streamed request is made to set `stream_options.include_usage`, whatever its path.
    pub fn include_usage(self, include: bool) -> Self {
        self.set(&["include_usage"], Value::Flag(include))
    }

    fn set(mut self, keys: &[&str], value: Value) -> Self {
        entry(&mut self.table, keys).value = value;
        self
    }
}

/// Leaves out the conditions, whose values may be credentials.
impl fmt::Debug for PriceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PriceBuilder").finish_non_exhaustive()
    }
}
