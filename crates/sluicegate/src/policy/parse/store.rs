//! The `[store]` table.

use std::net::IpAddr;
use std::time::Duration;

use super::values::Fields;
use super::{Parsed, Parser};
use crate::policy::document::Node;
use crate::policy::{OnFailure, PasswordSource, StoreClock, StoreSettings};
use crate::units;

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
    "poll",
    "password_env",
    "password_file",
    "sentinel_user",
    "sentinel_password_env",
    "sentinel_password_file",
    "ca_file",
    "cert_file",
    "key_file",
    "tls_server_name",
    "tls_verify",
];
pub(super) const FAILURE_MODES: &[(&str, OnFailure)] =
    &[("local", OnFailure::Local), ("allow", OnFailure::Allow), ("deny", OnFailure::Deny)];
const CLOCKS: &[(&str, StoreClock)] = &[("redis", StoreClock::Redis), ("caller", StoreClock::Caller)];

impl Parser<'_> {
    pub(super) fn store(&mut self, node: Node) -> Parsed<StoreSettings> {
        let mut fields = node.fields(KEYS)?;
        self.on_failure = fields.read("on_failure", |node| node.choice(FAILURE_MODES))?.unwrap_or_default();
        let max_memory = |node: Node| node.size(64 << 10..=1 << 40, "from 64KiB to 1024GiB, such as \"256MiB\"");
        let mut default = StoreSettings::default();
        fields.read("url", |node| node.parse(|text| default.set_url(text, self.folder)))?;
        let store = StoreSettings {
            url: default.url,
            file: default.file,
            timeout: fields.read("timeout", timeout)?.unwrap_or(default.timeout),
            max_memory: fields.read("max_memory", max_memory)?.unwrap_or(default.max_memory),
            prefix: fields.read("prefix", prefix)?.unwrap_or(default.prefix),
            partitions: fields.read("partitions", |node| node.number(1..=1024))?.unwrap_or(default.partitions),
            instances: fields.read("instances", |node| node.number(1..=100_000))?,
            clock: fields.read("clock", |node| node.choice(CLOCKS))?.unwrap_or(default.clock),
            refusal_cache: fields.read("refusal_cache", Node::flag)?.unwrap_or(default.refusal_cache),
            poll: fields.read("poll", poll)?,
            password: self.password(&mut fields, ["password_env", "password_file"])?,
            sentinel_user: fields.read("sentinel_user", sentinel_user)?,
            sentinel_password: self.password(&mut fields, ["sentinel_password_env", "sentinel_password_file"])?,
            ca_file: fields.read("ca_file", |node| self.file(node))?,
            cert_file: fields.read("cert_file", |node| self.file(node))?,
            key_file: fields.read("key_file", |node| self.file(node))?,
            tls_server_name: fields.read("tls_server_name", server_name)?,
            tls_verify: fields.read("tls_verify", Node::flag)?.unwrap_or(default.tls_verify),
        };
        if store.sentinel_user.is_some() && store.sentinel_password.is_none() {
            return Err(fields
                .place
                .problem("`sentinel_user` needs `sentinel_password_env` or `sentinel_password_file`"));
        }
        if store.cert_file.is_some() != store.key_file.is_some() {
            return Err(fields.place.problem("a client certificate needs both `cert_file` and `key_file`"));
        }
        Ok(store)
    }

    fn password(&mut self, fields: &mut Fields, [env, file]: [&'static str; 2]) -> Parsed<Option<PasswordSource>> {
        match (fields.read(env, Node::variable_name)?, fields.read(file, |node| self.file(node))?) {
            (Some(_), Some(_)) => Err(fields.place.problem(format!("write `{env}` or `{file}`, not both"))),
            (variable, file) => Ok(variable.map(PasswordSource::Variable).or(file.map(PasswordSource::File))),
        }
    }
}

fn poll(node: Node) -> Parsed<Duration> {
    node.parse(|text| match units::duration_ms(text)? {
        ms @ 400..=3_600_000 => Ok(Duration::from_millis(ms)),
        _ => Err("accounts and bans may arrive this late; write from 400ms to 1h, such as \"60s\"".to_owned()),
    })
}

fn sentinel_user(node: Node) -> Parsed<String> {
    node.parse(|text| match text.is_empty() || text.contains(char::is_whitespace) {
        true => Err("write the name of a user in the Sentinels' ACL, such as \"sluicegate\""),
        false => Ok(text.to_owned()),
    })
}

fn server_name(node: Node) -> Parsed<String> {
    let is_label = |label: &str| {
        (1..64).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    node.parse(|text| match text.parse::<IpAddr>().is_ok() || (text.len() < 254 && text.split('.').all(is_label)) {
        true => Ok(text.to_owned()),
        false => Err("write one host name, with no scheme, port or `*`, such as \"cache.example.com\""),
    })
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
