//! Examining one primary, in the order in which a limiter would meet its faults.

use std::ops::RangeInclusive;
use std::time::Duration;

use redis::Value;
use tokio::time::Instant;

use super::report::{Grade, Section};
use super::{Doctor, commands};
use crate::store::redis::address::Address;
use crate::store::redis::connection::Connection;
use crate::store::redis::connector::UNVERIFIED;
use crate::store::redis::distance::Distance;
use crate::store::redis::failure::{Failure, FailureKind, NEEDS_REDIS_7};
use crate::store::redis::grouping::{Grouping, TAGS_IGNORED};
use crate::store::redis::info::EVICTS;
use crate::store::redis::stats::{ServerInfo, info_field};

/// The round trip is the median of this many.
const SAMPLES: usize = 5;

struct Examination<'a> {
    doctor: &'a Doctor<'a>,
    address: &'a Address,
    /// One that this primary owns, and that does not exist.
    key: String,
    section: Section,
}

pub(super) async fn examine(doctor: &Doctor<'_>, address: &Address, slots: &RangeInclusive<u16>) -> Section {
    let section = Section::new(format!("primary {address}"));
    let mut examination = Examination { doctor, address, key: doctor.scratch_key(slots), section };
    let (outcome, mut section) = (examination.run().await, examination.section);
    if let Err(failure) = outcome {
        let topic = match failure.kind {
            FailureKind::Denied => "login",
            _ if failure.cause.starts_with("TLS") => "TLS",
            _ => "connection",
        };
        section.add(Grade::Fail, topic, failure);
        section.add(Grade::Unknown, "the rest", "mend that first, and run this again");
    }
    section
}

impl Examination<'_> {
    /// An error is one that leaves nothing more to check.
    async fn run(&mut self) -> Result<(), Failure> {
        let doctor = self.doctor;
        let connection = &mut doctor.in_time(doctor.connector.connect(self.address)).await?;
        connection.send(&commands::harmless_script(&self.key));
        let refusal = match doctor.in_time(connection.reply()).await? {
            Value::ServerError(error) if error.code() == "NOAUTH" => return Err(Failure::from(&error)),
            Value::ServerError(error) => Some(Failure::from(&error)),
            _ => None,
        };
        self.report_access();

        // A refusal from inside the script is of its one command, and the trial of each will name that.
        let refusal = refusal.filter(|refusal| !refusal.cause.contains("@user_script"));
        match &refusal {
            None => {
                doctor
                    .in_time(commands::try_each(doctor, connection, self.address, &self.key, &mut self.section))
                    .await?
            }
            Some(refusal) => self.report_refusal(refusal),
        }
        let grouping = match doctor.grouping {
            Some(grouping) => grouping,
            None => self.test_grouping(connection, refusal.is_none()).await?,
        };
        let round_trip = self.round_trip(connection).await?;
        self.report_distance(Distance { round_trip, calls: doctor.most_calls(grouping) });

        // Last, since some proxies close the connection for it.
        match doctor.in_time(connection.ask::<String>(&redis::cmd("INFO"))).await {
            Ok(info) => self.report_info(&info),
            Err(failure) => {
                let cure = if failure.kind == FailureKind::Denied { "add `+info` to the user" } else { "ask the host" };
                for topic in ["version", "eviction", "persistence"] {
                    self.section.add(Grade::Unknown, topic, format_args!("`INFO` is not answered; {cure}"));
                }
            }
        }
        Ok(())
    }

    fn report_access(&mut self) {
        let (url, settings) = (self.doctor.url, &self.doctor.policy.store);
        match (url.tls, settings.tls_verify) {
            (true, true) => self.section.add(Grade::Ok, "TLS", "the certificate is trusted"),
            (true, false) => self.section.add(Grade::Warning, "TLS", UNVERIFIED),
            (false, _) => self.section.add(Grade::Ok, "TLS", "not in use"),
        }
        let logs_in = url.user.is_some() || url.password.is_some() || settings.password.is_some();
        self.section.add(Grade::Ok, "login", if logs_in { "accepted" } else { "none is needed" });
    }

    fn report_refusal(&mut self, refusal: &Failure) {
        if refusal.kind == FailureKind::Denied {
            let rule = commands::rule_that_allows(self.doctor, "eval", refusal);
            self.section.add(Grade::Fail, "ACL", format_args!("add `{rule}` to the user"));
        } else {
            self.section.add(Grade::Fail, "scripts", refusal);
        }
        self.section.add(Grade::Unknown, "ACL", "the other commands are tried from a script, and none runs");
    }

    async fn test_grouping(&mut self, connection: &mut Connection, runs_scripts: bool) -> Result<Grouping, Failure> {
        let found = self.doctor.in_time(Grouping::of(connection, self.address, &self.doctor.layout)).await?;
        let (grade, text) = match &found {
            Ok(Grouping::Any) => (Grade::Ok, "none: one call can hold any keys"),
            Ok(Grouping::BySlot) => (Grade::Ok, "calls will be grouped by slot"),
            Ok(Grouping::ByKey) => (Grade::Warning, TAGS_IGNORED),
            // The test reaches every shard behind a proxy, which nothing else here does.
            Err(failure) if runs_scripts && failure.kind != FailureKind::Denied => (Grade::Fail, &*failure.to_string()),
            Err(_) => (Grade::Unknown, "the test needs scripts, `SET` and `DEL`; calls will be grouped by slot"),
        };
        self.section.add(grade, "sharding", text);
        if let Ok(Grouping::BySlot | Grouping::ByKey) = found {
            let text = "any behind this address cannot be examined one by one; if you can reach them, run this on each";
            self.section.add(Grade::Unknown, "shards", text);
        }
        Ok(found.unwrap_or(Grouping::BySlot))
    }

    /// By a script, which a proxy cannot answer by itself.
    async fn round_trip(&self, connection: &mut Connection) -> Result<Duration, Failure> {
        let mut samples = [Duration::ZERO; SAMPLES];
        for sample in &mut samples {
            let sent = Instant::now();
            connection.send(&commands::harmless_script(&self.key));
            self.doctor.in_time(connection.reply()).await?;
            *sample = sent.elapsed();
        }
        samples.sort();
        Ok(samples[SAMPLES / 2])
    }

    fn report_distance(&mut self, distance: Distance) {
        let timeout = self.doctor.policy.store.timeout;
        if distance.least_timeout() > timeout {
            self.section.add(Grade::Fail, "round trip", distance.too_far_for(timeout));
        } else if distance.safe_timeout() > timeout {
            self.section.add(
                Grade::Warning,
                "round trip",
                format_args!("little to spare: {}", distance.too_far_for(timeout)),
            );
        } else {
            self.section.add(Grade::Ok, "round trip", distance.against(timeout));
        }
    }

    fn report_info(&mut self, info: &str) {
        let field = |name| info_field(info, name);
        let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
        let (grade, text) = match (field("valkey_version"), field("redis_version")) {
            (Some(version), _) => (Grade::Ok, format!("Valkey {version}")),
            (_, Some(version)) if major(version) >= Some(7) => (Grade::Ok, format!("Redis {version}")),
            (_, Some(version)) => (Grade::Fail, format!("Redis {version}; {NEEDS_REDIS_7}")),
            _ => (Grade::Unknown, "`INFO` does not say".into()),
        };
        self.section.add(grade, "version", text);

        let (grade, text) = match (field("maxmemory_policy"), field("maxmemory")) {
            (Some(policy), _) if ServerInfo::parse(info).may_evict() => (Grade::Warning, format!("{policy}: {EVICTS}")),
            (Some("noeviction"), _) => (Grade::Ok, "noeviction".into()),
            (Some(policy), Some(_)) => (Grade::Ok, format!("{policy}, which has no effect without `maxmemory`")),
            _ => (Grade::Unknown, "`INFO` does not say; ask the host for `noeviction`".into()),
        };
        self.section.add(grade, "eviction", text);

        let (grade, text) = match (field("aof_enabled"), field("connected_slaves")) {
            (Some("1"), _) => (Grade::Ok, "`appendonly` is on"),
            (_, Some(replicas)) if replicas != "0" => (Grade::Ok, "a replica holds a copy, though `appendonly` is off"),
            (Some(_), _) => (
                Grade::Warning,
                "a restart loses the counts, accounts and bans since the last snapshot, if any is taken; \
                 set `appendonly yes`, or add a replica",
            ),
            (None, _) => (Grade::Unknown, "`INFO` does not say; ask the host"),
        };
        self.section.add(grade, "persistence", text);
    }
}
