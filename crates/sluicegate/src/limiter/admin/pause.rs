//! Pausing a limit: for a time it is a shadow on every instance.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::Error;
use crate::accounts::{Identity, Record};
use crate::bounds::MAX_WINDOW_MS;
use crate::clock::{system_time, unix_ms};
use crate::events::{Labels, Time};
use crate::limiter::{Limiter, Shared};
use crate::policy::Limit;

/// What came of [`Limiter::pause`] or [`Limiter::resume`]. It serializes as the reply of `POST /v1/admin/pause`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(description = "Where the limit now stands."))]
#[non_exhaustive]
pub struct Pause {
    /// The limit's name, as the policy spells it.
    pub limit: String,
    /// When its pause ends, if it is now paused.
    #[serde(serialize_with = "in_iso_8601")]
    #[cfg_attr(feature = "control", schemars(with = "Option<Time>"))]
    pub until: Option<SystemTime>,
    /// False if the call did nothing, as when it pauses a shadow or resumes a limit that is not paused.
    pub changed: bool,
    /// False with the memory store, where a restart ends a pause.
    pub durable: bool,
}

impl Limiter {
    /// Makes a limit a shadow for up to 366 days: it goes on counting, and refuses nobody.
    ///
    /// With Redis that holds on every instance within two seconds. It replaces any earlier pause of the limit.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let limiter = sluicegate::Limiter::new("limits.api = { per = [], rate = '0/min' }".parse()?)?;
    /// limiter.pause("api", std::time::Duration::from_secs(1800)).await?;
    /// assert!(limiter.check(&sluicegate::Request::new()).await?.allowed());
    /// # Ok(()) }
    /// ```
    pub async fn pause(&self, limit: &str, duration: Duration) -> Result<Pause, Error> {
        let policy = self.policy();
        let limit = policy.limit_named(limit)?;
        let Ok(ms @ 1..=MAX_WINDOW_MS) = u64::try_from(duration.as_millis()) else {
            return Err(Error::input(
                "a pause lasts from 1 ms to 366 days; for longer, give the limit `shadow = true`",
            ));
        };
        if limit.shadow {
            let until = self.paused_until(&limit.name);
            return Ok(Pause {
                limit: limit.name.to_string(),
                until,
                changed: false,
                durable: self.accounts().durable(),
            });
        }
        self.write_pause(&limit.name, Some(self.now_ms() + ms)).await
    }

    /// Ends a limit's pause before its time.
    pub async fn resume(&self, limit: &str) -> Result<Pause, Error> {
        let policy = self.policy();
        let name = match policy.limit_named(limit) {
            Ok(own) => &own.name,
            // It may have left this instance's policy, and be in another's or come back.
            Err(_) if self.paused_until(limit).is_some() => limit,
            Err(unknown) => return Err(unknown),
        };
        self.write_pause(name, None).await
    }

    /// When a limit's pause ends, if it is paused on this instance.
    pub fn paused_until(&self, limit: &str) -> Option<SystemTime> {
        self.0.shared.accounts.pauses().end(limit, self.now_ms()).map(system_time)
    }

    /// Whether the policy or a pause makes the limit a shadow. A decision learns it from its terms instead.
    pub(crate) fn is_shadow(&self, limit: &Limit) -> bool {
        let pauses = self.0.shared.accounts.pauses();
        // Most limits have no pause, and then the clock need not be read.
        limit.shadow || pauses.end(&limit.name, 0).is_some_and(|end| end > self.now_ms())
    }

    async fn write_pause(&self, limit: &str, end: Option<u64>) -> Result<Pause, Error> {
        let Shared { store, accounts, .. } = &*self.0.shared;
        let before = match accounts.write(store, Identity::of_limit(limit), Record::Pause(end)).await? {
            Some(Record::Pause(before)) => before,
            _ => None,
        };
        let changed = self.append_pause(limit, before, end);
        if changed {
            self.save_events().await;
        }
        Ok(Pause { limit: limit.into(), until: end.map(system_time), changed, durable: self.accounts().durable() })
    }

    /// Appends the event of a pause's new end, if that is a change, and says whether it is.
    pub(super) fn append_pause(&self, limit: &str, before: Option<u64>, end: Option<u64>) -> bool {
        let before = before.filter(|before| *before > self.now_ms());
        if before != end {
            let as_logged = |end: Option<u64>| end.map_or(Value::Null, |end| json!({"paused_until": Time(end)}));
            let (action, everyone) = (if end.is_some() { "pause" } else { "resume" }, self.subject(Labels::default()));
            self.0.shared.events.admin(
                action,
                everyone,
                Labels::default(),
                Some(limit),
                as_logged(before),
                as_logged(end),
            );
        }
        before != end
    }
}

fn in_iso_8601<S: Serializer>(time: &Option<SystemTime>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| Time(unix_ms(time))).serialize(serializer)
}
