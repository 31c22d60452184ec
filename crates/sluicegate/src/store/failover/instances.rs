//! How many instances share this Redis, which is what a limit is divided by when it is away.

use std::time::Duration;

use redis::Value;

use crate::store::redis::{Link, RedisStore};
use crate::{Clock, Error};

pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// An instance that has been silent for this long is gone.
const LIFETIME_MS: u64 = 5000;

pub(super) struct Instances {
    link: Link,
    key: String,
    name: String,
    callers_clock: Option<Clock>,
    /// The latest counts. After an outage the set fills one instance at a time, so the largest is the one to believe.
    recent: [u32; 4],
}

impl Instances {
    pub(super) fn new(redis: &RedisStore, callers_clock: Option<Clock>) -> Result<Self, Error> {
        let name = format!("{:032x}", u128::from_le_bytes(crate::random::bytes()?));
        let key = redis.layout().shared_key("instances", "live");
        Ok(Self { link: redis.link(), key, name, callers_clock, recent: [1; 4] })
    }

    /// Sends a heartbeat. If Redis does not answer, the last known count stands.
    pub(super) async fn count(&mut self) -> u32 {
        let mut heartbeat = redis::cmd("EVAL");
        heartbeat.arg(include_str!("instances.lua")).arg(1).arg(&self.key).arg(&self.name).arg(LIFETIME_MS);
        heartbeat.arg(self.callers_clock.as_ref().map(Clock::now_ms));
        if let Ok(Value::Int(count)) = self.link.query(&self.key, heartbeat).await {
            self.recent.rotate_right(1);
            self.recent[0] = count.try_into().unwrap_or(1);
        }
        self.recent.into_iter().max().unwrap_or(1)
    }
}
