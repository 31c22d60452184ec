//! How many instances share this Redis, which is what a limit is divided by when it is away.

use std::time::Duration;

use redis::Value;

use crate::store::redis::{Link, RedisStore};
use crate::{Clock, Error};

/// The time between heartbeats, unless `store.poll` is longer.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long the others may need to send a heartbeat after an outage.
const REFILL: Duration = Duration::from_secs(3);

pub(super) struct Instances {
    link: Link,
    key: String,
    pub(super) name: String,
    callers_clock: Option<Clock>,
    /// The latest counts. After an outage the set fills one instance at a time, so the largest is the one to believe.
    recent: Vec<u32>,
    was_answered: bool,
}

impl Instances {
    pub(super) fn new(redis: &RedisStore, callers_clock: Option<Clock>) -> Result<Self, Error> {
        let name = format!("{:032x}", u128::from_le_bytes(crate::random::bytes()?));
        let (link, key) = (redis.link(), redis.layout().shared_key("instances", "live"));
        let recent = vec![1; 1 + REFILL.div_duration_f32(link.interval(HEARTBEAT)).ceil() as usize];
        Ok(Self { link, key, name, callers_clock, recent, was_answered: false })
    }

    pub(super) async fn next_heartbeat(&self) {
        self.link.next_poll(HEARTBEAT, self.was_answered).await;
    }

    /// Sends a heartbeat. If Redis does not answer, the last known count stands.
    pub(super) async fn count(&mut self) -> u32 {
        let extra_pause_ms = (self.link.interval(HEARTBEAT) - HEARTBEAT).as_millis() as u64;
        let mut heartbeat = redis::cmd("EVAL");
        heartbeat.arg(include_str!("instances.lua")).arg(1).arg(&self.key).arg(&self.name).arg(extra_pause_ms);
        heartbeat.arg(self.callers_clock.as_ref().map(Clock::now_ms));
        let reply = self.link.query(&self.key, heartbeat).await;
        self.was_answered = reply.is_ok();
        if let Ok(Value::Int(count)) = reply {
            self.recent.rotate_right(1);
            self.recent[0] = count.try_into().unwrap_or(1);
        }
        self.recent.iter().copied().max().unwrap_or(1)
    }
}
