//! One `refusals` event a minute for all instances, so that a large fleet does not push everything else out of the log.
//!
//! An instance that refused somebody leaves its report in a hash. A few seconds later it adds up whatever is still there.
//! The first to do so takes them all, and the others find nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use redis::cmd;
use tokio::time::Instant;

use super::RedisLog;
use crate::Error;
use crate::events::Detail;
use crate::events::refusals::Minute;
use crate::store::MAX_EVENTS;

/// How long the other instances get to report. It varies, so that they do not all read the hash at once.
const WAIT_MS: Range<u64> = 3000..5000;
/// Reports in one command.
const PAGE: usize = 200;
/// Reports in memory at once, which a long outage of a large fleet can reach.
const MAX_HELD: usize = 5000;

/// This instance has a report in Redis that may not be in an event yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pending {
    due: Instant,
    /// When its minute ended, on the limiter's clock.
    at: u64,
}

impl Pending {
    pub(super) fn since(at: u64) -> Self {
        Self { due: Instant::now() + Duration::from_millis(fastrand::u64(WAIT_MS)), at }
    }
}

impl RedisLog {
    /// For the task that sends.
    pub(in crate::events) async fn gather_when_due(&self, now: u64) {
        self.gather_if(now, |pending| pending.due <= Instant::now()).await;
    }

    /// For a reader, who should not miss a minute that has long been over.
    pub(in crate::events) async fn gather_if_late(&self, now: u64) {
        self.gather_if(now, |pending| pending.at + WAIT_MS.end <= now).await;
    }

    /// For an instance that stops, and may be the last.
    pub(in crate::events) async fn gather_now(&self, now: u64) {
        self.gather_if(now, |_| true).await;
    }

    async fn gather_if(&self, now: u64, is_time: impl Fn(&Pending) -> bool) {
        let Some(pending) = self.pending.lock().filter(is_time) else { return };
        let outcome = loop {
            match self.gather(now).await {
                Ok(false) => {}
                outcome => break outcome,
            }
        };
        // A report that was sent meanwhile has a time of its own.
        let mut current = self.pending.lock();
        if *current == Some(pending) {
            *current = outcome.err().map(|_| Pending::since(pending.at));
        }
    }

    /// Says whether that was all of them.
    async fn gather(&self, now: u64) -> Result<bool, Error> {
        let (mut fields, mut cursor) = (BTreeMap::<Vec<u8>, Vec<u8>>::new(), 0_u64);
        loop {
            let (mut scan, page): (_, Vec<_>);
            scan = cmd("HSCAN");
            scan.arg(self.reports_key()).arg(cursor).arg("COUNT").arg(PAGE);
            (cursor, page) = self.query(scan).await?;
            fields.extend::<Vec<(_, _)>>(page);
            if cursor == 0 || fields.len() >= MAX_HELD {
                break;
            }
        }
        let mut minutes = BTreeMap::<_, Vec<_>>::new();
        for (field, json) in fields {
            let report = serde_json::from_slice::<Minute>(&json).ok();
            minutes.entry(report.as_ref().map(|own| own.period_start.0)).or_default().push((field, report));
        }
        for reports in minutes.values_mut().flat_map(|reports| reports.chunks_mut(5 * PAGE)) {
            let sum = Minute::sum(reports.iter_mut().filter_map(|(_, report)| report.take()));
            let event = sum.map(|sum| (sum.period_end.0.min(now), Detail::Refusals(sum.listed())));
            let mut replace = cmd("EVAL");
            replace.arg(concat!(include_str!("log.lua"), include_str!("gather.lua")));
            replace.arg(2).arg(&self.stream).arg(self.reports_key()).arg(now).arg(MAX_EVENTS);
            replace.arg(event.map(|(at, detail)| detail.into_text(at)).unwrap_or_default());
            reports.iter().for_each(|(field, _)| _ = replace.arg(field));
            if !self.query::<bool>(replace).await? {
                return Ok(false);
            }
            self.grown.send_replace(());
        }
        Ok(cursor == 0)
    }

    pub(super) fn reports_key(&self) -> String {
        self.key("reports")
    }
}
