//! The `[store]` table.

use std::time::Duration;

use super::{Parsed, Parser};
use crate::policy::document::Node;
use crate::policy::{OnFailure, StoreClock, StoreSettings, StoreUrl, units};

const KEYS: &[&str] = &[
    "url",
    "timeout",
    "on_failure",
    "max_memory",
    "prefix",
    "partitions",
    "instances",
    "clock",
    "refusal_cache",
    "password_env",
    "password_file",
    "ca_file",
    "cert_file",
    "key_file",
];
pub(super) const FAILURE_MODES: &[(&str, OnFailure)] =
    &[("local", OnFailure::Local), ("allow", OnFailure::Allow), ("deny", OnFailure::Deny)];
const CLOCKS: &[(&str, StoreClock)] = &[("redis", StoreClock::Redis), ("caller", StoreClock::Caller)];

impl Parser<'_> {
    pub(super) fn store(&mut self, node: Node) -> Parsed<StoreSettings> {
        let mut fields = node.fields(KEYS)?;
        self.on_failure = fields.read("on_failure", |node| node.choice(FAILURE_MODES))?.unwrap_or_default();
        let max_memory = |node: Node| node.size(64 << 10..=1 << 40, "from 64KiB to 1024GiB, such as \"256MiB\"");
        let default = StoreSettings::default();
        let store = StoreSettings {
            url: fields.read("url", |node| node.parse(StoreUrl::parse))?.flatten(),
            timeout: fields.read("timeout", timeout)?.unwrap_or(default.timeout),
            max_memory: fields.read("max_memory", max_memory)?.unwrap_or(default.max_memory),
            prefix: fields.read("prefix", prefix)?.unwrap_or(default.prefix),
            partitions: fields.read("partitions", |node| node.number(1..=1024))?.unwrap_or(default.partitions),
            instances: fields.read("instances", |node| node.number(1..=100_000))?,
            clock: fields.read("clock", |node| node.choice(CLOCKS))?.unwrap_or(default.clock),
            refusal_cache: fields.read("refusal_cache", Node::flag)?.unwrap_or(default.refusal_cache),
            password_env: fields.read("password_env", Node::variable_name)?,
            password_file: fields.read("password_file", |node| self.file(node))?,
            ca_file: fields.read("ca_file", |node| self.file(node))?,
            cert_file: fields.read("cert_file", |node| self.file(node))?,
            key_file: fields.read("key_file", |node| self.file(node))?,
        };
        if store.password_env.is_some() && store.password_file.is_some() {
            return Err(fields.place.problem("write `password_env` or `password_file`, not both"));
        }
        if store.cert_file.is_some() != store.key_file.is_some() {
            return Err(fields.place.problem("a client certificate needs both `cert_file` and `key_file`"));
        }
        Ok(store)
    }
}

fn timeout(node: Node) -> Parsed<Duration> {
    node.parse(|text| match units::duration_ms(text)? {
        ms @ 1..=60_000 => Ok(Duration::from_millis(ms)),
        _ => Err("every request may wait this long; write from 1ms to 60s, such as \"100ms\"".to_owned()),
    })
}

/// A brace would become the key's hash tag on a Cluster.
fn prefix(node: Node) -> Parsed<String> {
    node.parse(|text| {
        match (1..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic() && !b"{}".contains(&b)) {
            true => Ok(text.to_owned()),
            false => Err("write 1 to 128 ASCII characters with no spaces or braces, such as \"sg\""),
        }
    })
}
