//! The event log in Redis: one capped stream. See `docs/stored-format.md`.

mod outbox;
mod reports;

use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, cmd};
use tokio::sync::watch;

#[cfg(feature = "metrics")]
pub(crate) use self::outbox::OutboxStats;
use self::outbox::{Outbox, Unsent};
use self::reports::Pending;
use super::POLL;
use crate::store::{Entry, Layout, Link, MAX_EVENTS, Marks, Position, Span};
use crate::{Clock, Error};

/// The hash tag of every key here.
const TAG: &str = "events";
/// Events in one call.
const BATCH: usize = 100;
/// A mark outlasts its end by its own length, within these bounds, for instances whose clocks or outboxes are behind.
const MIN_GRACE_MS: u64 = 30_000;
const MAX_GRACE_MS: u64 = 3_600_000;
/// The pause after a call that failed.
const RETRY: Duration = Duration::from_millis(500);
/// After this many in a row while the primary is up, the cause is not an outage, and nothing else would report it.
const FAILURES_TO_WARN: u32 = 5;

pub(super) struct RedisLog {
    pub(super) link: Link,
    /// What this instance has put in its outbox. Redis has the marks that count.
    pub(super) marks: Marks,
    pub(super) outbox: Outbox,
    /// Changes when Redis has taken events from this instance.
    pub(super) grown: watch::Sender<()>,
    pending: Mutex<Option<Pending>>,
    layout: Layout,
    stream: String,
    /// This instance's, and random.
    name: String,
}

/// A stream's entry: its id, then its one field and that field's value.
type Raw = (String, Vec<Vec<u8>>);

impl RedisLog {
    pub(super) fn new(link: Link, layout: Layout, max_memory: usize) -> Self {
        Self {
            link,
            marks: Marks::new(max_memory),
            outbox: Outbox::new(max_memory),
            grown: watch::Sender::new(()),
            stream: layout.shared_key(TAG, "log"),
            pending: Mutex::default(),
            layout,
            name: format!("{:032x}", crate::random::bytes().map_or_else(|_| fastrand::u128(..), u128::from_le_bytes)),
        }
    }

    pub(super) async fn read(&self, span: Span, count: usize) -> Result<Vec<Entry>, Error> {
        let (name, from, to) = match span {
            Span::After(Position::END) => return Ok(Vec::new()),
            Span::After(start) => ("XRANGE", start, "+"),
            Span::Before(end) => ("XREVRANGE", end, "-"),
        };
        let mut range = cmd(name);
        range.arg(&self.stream).arg(format!("({from}")).arg(to).arg("COUNT").arg(count);
        Ok(self.query::<Vec<Raw>>(range).await?.iter().filter_map(entry).collect())
    }

    /// Waits a while for events, and sends all that there are. With none, it says nothing to Redis.
    pub(super) async fn send_outbox(&self, clock: &Clock) {
        let _ = tokio::time::timeout(POLL, self.outbox.filled()).await;
        let mut failures = 0;
        while let batch @ [.., newest] = &self.outbox.oldest(BATCH)[..]
            && !self.link.is_closed()
        {
            match self.query::<()>(self.append(batch, clock.now_ms())).await {
                Ok(()) => {
                    failures = 0;
                    if let Some(report) = batch.iter().rfind(|event| event.is_report) {
                        *self.pending.lock() = Some(Pending::since(report.at));
                    }
                    self.outbox.remove_through(newest.number);
                    self.grown.send_replace(());
                }
                Err(error) => {
                    self.outbox.note_failure();
                    failures += u32::from(self.link.primary_of(&self.stream).is_some_and(|(_, is_up)| is_up));
                    if failures == FAILURES_TO_WARN {
                        failures += 1;
                        tracing::warn!("events cannot be written to Redis, so they wait in memory: {error}");
                    }
                    self.link.next_poll(RETRY, false).await;
                }
            }
        }
    }

    /// Notes what was `delivered`, and says what is left and whether this instance now has the lease to deliver it.
    #[cfg(feature = "webhook")]
    pub(super) async fn claim(
        &self,
        delivered: Option<Position>,
        lease: Duration,
    ) -> Result<(Option<crate::store::Undelivered>, bool), Error> {
        let mut claim = cmd("EVAL");
        claim
            .arg(include_str!("redis/claim.lua"))
            .arg(3)
            .arg(&self.stream)
            .arg(self.key("cursor"))
            .arg(self.key("lease"));
        claim.arg(&self.name).arg(lease.as_millis() as u64).arg(delivered.map(|position| position.to_string()));
        let Some((oldest, count, lost, has_lease)) = self.query::<Option<(Raw, _, _, _)>>(claim).await? else {
            return Ok((None, false));
        };
        Ok((entry(&oldest).map(|oldest| crate::store::Undelivered { oldest, count, lost }), has_lease))
    }

    fn append(&self, batch: &[Unsent], now: u64) -> Cmd {
        let marks: Vec<_> = batch.iter().filter_map(|event| event.mark).collect();
        let mut append = cmd("EVAL");
        append.arg(concat!(include_str!("redis/log.lua"), include_str!("redis/append.lua"))).arg(3 + marks.len());
        append.arg(&self.stream).arg(self.key(&format!("sent:{}", self.name))).arg(self.reports_key());
        for mark in marks {
            append.arg(self.key(&format!("once:{}", hex::encode(mark.id))));
        }
        append.arg(now).arg(MAX_EVENTS);
        for Unsent { number, text, at, mark, is_report } in batch {
            let until = mark.map(|mark| mark.until);
            let left_ms = until.map(|until| until.saturating_sub(now));
            let lifetime_ms = left_ms.map(|left_ms| left_ms + left_ms.clamp(MIN_GRACE_MS, MAX_GRACE_MS));
            append.arg(number).arg(&**text).arg(at).arg(until.unwrap_or(0)).arg(lifetime_ms.unwrap_or(0));
            append.arg(if *is_report { format!("{}:{number}", self.name) } else { String::new() });
        }
        append
    }

    fn key(&self, name: &str) -> String {
        self.layout.shared_key(TAG, name)
    }

    async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Error> {
        self.link.query_as(&self.stream, command).await
    }
}

fn entry((id, fields): &Raw) -> Option<Entry> {
    let text = fields.get(1).map(|text| String::from_utf8_lossy(text)).unwrap_or_default();
    Some(Entry { position: Position::parse(id)?, text: text.into() })
}

#[cfg(feature = "webhook")]
#[cfg(test)]
mod tests {
    use test_servers::Redis;

    use super::*;
    use crate::Policy;
    use crate::store::Store;

    #[tokio::test]
    async fn the_webhooks_cursor_and_lease_are_read_and_written_as_released() {
        let (redis, [cursor, lease]) = (Redis::start(), ["sg:1:{events}:cursor", "sg:1:{events}:lease"]);
        for position in ["1800-1", "1800-2", "1900-3"] {
            redis.run::<()>(&["XADD", "sg:1:{events}:log", position, "event", "{}"]);
        }
        redis.run::<()>(&["MSET", cursor, "1800-1", lease, "000102030405060708090a0b0c0d0e0f"]);
        let policy = Policy::from_toml("store.timeout = '30s'\nlimits.api = { per = [], rate = '1/s' }").unwrap();
        let store = Store::open(&policy.with_store(&redis.url()).unwrap().store, &Clock::system()).unwrap();
        let log = store.link().map(|(link, layout)| RedisLog::new(link, layout, 1 << 20)).unwrap();
        let claim = async |delivered| {
            let (waiting, has_lease) = log.claim(delivered, Duration::from_secs(60)).await.unwrap();
            (waiting.unwrap().oldest.position.to_string(), has_lease)
        };

        assert_eq!(claim(None).await, ("1800-2".into(), false));
        redis.run::<()>(&["DEL", lease]);
        assert_eq!(claim(Position::parse("1800-2")).await, ("1900-3".into(), true));
        assert_eq!(redis.run::<Vec<String>>(&["MGET", cursor, lease]), ["1800-2", &log.name]);
    }
}
