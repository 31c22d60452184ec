//! How many instances share this Redis, which is what a limit is divided by when it is away.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Stores;
use crate::store::redis::{Link, RedisStore};
use crate::{Clock, Error};

/// The time between heartbeats, unless `store.poll` is longer.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long the others may need to send a heartbeat after an outage.
const REFILL: Duration = Duration::from_secs(3);

pub(super) struct Instances {
    link: Link,
    key: String,
    awaited_key: String,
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
        let awaited_key = redis.layout().shared_key("instances", "awaited");
        Ok(Self { link, key, awaited_key, name, callers_clock, recent, was_answered: false })
    }

    pub(super) async fn next_heartbeat(&self) {
        self.link.next_poll(HEARTBEAT, self.was_answered).await;
    }

    /// Sends a heartbeat, with the limits that are awaited here. If Redis does not answer, what it last said stands.
    pub(super) async fn count(&mut self, Stores { awaited, skew_ms, clock, .. }: &Stores) -> u32 {
        let extra_pause_ms = (self.link.interval(HEARTBEAT) - HEARTBEAT).as_millis() as u64;
        let mut heartbeat = redis::cmd("EVAL");
        heartbeat.arg(include_str!("instances.lua")).arg(2).arg(&self.key).arg(&self.awaited_key);
        let callers_time = self.callers_clock.as_ref().map(|clock| clock.now_ms().to_string());
        heartbeat.arg(&self.name).arg(extra_pause_ms).arg(callers_time.unwrap_or_default());
        heartbeat.arg(Vec::from_iter(awaited.take_own().iter().map(ToString::to_string)));
        let sent_ms = clock.now_ms();
        let reply = self.link.query(&self.key, heartbeat).await;
        self.was_answered = reply.is_ok();
        if let Ok(Ok((count, now_ms, limits))) = reply.map(redis::from_redis_value::<(u32, i64, Vec<String>)>) {
            self.recent.rotate_right(1);
            self.recent[0] = count;
            if self.callers_clock.is_none() {
                skew_ms.store(now_ms - sent_ms.midpoint(clock.now_ms()) as i64, Relaxed);
            }
            awaited.hear(limits.into_iter().map(Into::into).collect());
        }
        self.recent.iter().copied().max().unwrap_or(1)
    }
}
