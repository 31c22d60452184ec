//! Trying every command that a limiter needs, each in a form that changes nothing.

use redis::{Cmd, Value};

use super::Doctor;
use super::report::{Grade, Section};
use crate::policy::StoreClock;
use crate::store::redis::address::{Address, Redirect};
use crate::store::redis::connection::Connection;
use crate::store::redis::failure::{Failure, FailureKind};
use crate::store::redis::link::in_script;

/// What scripts run: with [`SENT_DIRECTLY`], `EVAL` and `INFO`, the ACL in `docs/redis.md`. `KEY` does not exist.
const IN_SCRIPTS: &[&str] = &[
    "time",
    "mget KEY",
    "set KEY value XX",
    "del KEY",
    "pexpire KEY 1",
    "pexpireat KEY 1",
    "zadd KEY XX 1 member",
    "zcard KEY",
    "zcount KEY 0 1",
    "zrange KEY 0 1",
    "zrem KEY member",
    "zremrangebyscore KEY 0 1",
    "zscore KEY member",
    "hget KEY field",
    // It has no form that writes nothing, but it counts its arguments only after the ACL has let it through.
    "hset KEY field value odd",
    "hdel KEY field",
    "xadd KEY NOMKSTREAM * field value",
];
const SENT_DIRECTLY: &[&str] =
    &["evalsha 0000000000000000000000000000000000000000 1 KEY", "hscan KEY 0", "xrange KEY - +", "xrevrange KEY + -"];
const ON_A_CLUSTER: &[&str] = &["cluster slots", "asking"];

/// It could write, so Redis refuses it whenever it would refuse a decision.
pub(super) fn harmless_script(key: &str) -> Cmd {
    in_script(key, redis::cmd("MGET").arg(key))
}

/// Reports what the ACL or the server refuses. An error says that the connection is lost.
pub(super) async fn try_each(
    doctor: &Doctor<'_>,
    connection: &mut Connection,
    address: &Address,
    key: &str,
    section: &mut Section,
) -> Result<(), Failure> {
    let trials = trials(doctor, key);
    trials.iter().for_each(|(_, command)| connection.send(command));
    let (mut missing, mut all_work) = (Vec::new(), true);
    for (name, _) in &trials {
        let Value::ServerError(error) = connection.reply().await? else { continue };
        let failure = Failure::from(&error);
        let is_expected = error.code() == "NOSCRIPT" || failure.cause.contains("wrong number of arguments");
        // The ACL comes before a Cluster's redirects.
        if is_expected || Redirect::read(&error, address).is_some() {
            continue;
        }
        all_work = false;
        match failure.kind {
            FailureKind::Denied => missing.push(rule_that_allows(doctor, name, &failure)),
            _ => section.add(Grade::Fail, "commands", format_args!("`{name}` fails: {failure}")),
        }
    }
    missing.sort();
    missing.dedup();
    if all_work {
        section.add(Grade::Ok, "ACL", "every command and key that limits and accounts need is allowed");
    } else if !missing.is_empty() {
        let for_time =
            missing.iter().any(|rule| rule == "+time").then_some("; `store.clock = \"caller\"` needs no `+time`");
        let rules = missing.join(" ");
        section.add(Grade::Fail, "ACL", format_args!("add `{rules}` to the user{}", for_time.unwrap_or_default()));
    }
    Ok(())
}

/// The rule of an ACL that lifts this refusal of a command.
pub(super) fn rule_that_allows(doctor: &Doctor<'_>, command: &str, refusal: &Failure) -> String {
    match refusal.cause.contains("access") {
        true => format!("~{}:*", doctor.policy.store.prefix),
        false => format!("+{command}"),
    }
}

/// Each command, with its name in an ACL.
fn trials(doctor: &Doctor<'_>, key: &str) -> Vec<(String, Cmd)> {
    let parse = |line: &&str| {
        let mut command = Cmd::new();
        command.arg(line.split(' ').map(|word| if word == "KEY" { key } else { word }).collect::<Vec<_>>());
        (line.replace("cluster ", "cluster|").split(' ').take(1).collect::<String>(), command)
    };
    let is_needed = |line: &&&str| **line != "time" || doctor.policy.store.clock == StoreClock::Redis;
    let scripted =
        IN_SCRIPTS.iter().filter(is_needed).map(parse).map(|(name, command)| (name, in_script(key, &command)));
    let direct = SENT_DIRECTLY.iter().chain(ON_A_CLUSTER.iter().filter(|_| doctor.is_cluster())).map(parse);
    // An ACL's key patterns may tell these from counters.
    let shared = [("accounts", "records"), ("accounts", "changes"), ("instances", "live"), ("events", "log")]
        .map(|(tag, name)| ("mget".into(), harmless_script(&doctor.layout.shared_key(tag, name))));
    scripted.chain(shared).chain(direct).collect()
}
