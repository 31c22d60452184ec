//! The limiter's clock, and conversions to and from Unix milliseconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;

use crate::bounds::MAX_TIME_MS;

const FOLLOWS_SYSTEM: u64 = u64::MAX;

/// Where a limiter gets the time: the system, or a value that a test or a replay sets.
///
/// Limits kept in Redis follow Redis's clock instead, unless the policy sets `store.clock = "caller"`.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    manual: Option<Arc<AtomicU64>>,
}

impl Clock {
    /// The system's clock.
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock that stands at `now_ms` after the Unix epoch until it is [set](Self::set). Clones share the time.
    pub fn manual(now_ms: u64) -> Self {
        Self { manual: Some(Arc::new(AtomicU64::new(now_ms.min(MAX_TIME_MS)))) }
    }

    /// Has a manual clock show the system's time until it is next set.
    #[doc(hidden)]
    pub fn follow_system(&self) {
        self.manual.iter().for_each(|manual| manual.store(FOLLOWS_SYSTEM, Ordering::Relaxed));
    }

    /// Moves a manual clock. The system's clock is left alone.
    pub fn set(&self, now_ms: u64) {
        if let Some(manual) = &self.manual {
            manual.store(now_ms.min(MAX_TIME_MS), Ordering::Relaxed);
        }
    }

    /// Milliseconds since the Unix epoch. It stops at the end of the year 9000.
    #[inline]
    pub fn now_ms(&self) -> u64 {
        match self.manual.as_ref().map(|manual| manual.load(Ordering::Relaxed)) {
            None | Some(FOLLOWS_SYSTEM) => {
                let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                MAX_TIME_MS.min(since_epoch.as_secs() * 1000 + u64::from(since_epoch.subsec_millis()))
            }
            Some(now) => now,
        }
    }
}

/// A time before the epoch gives 0.
pub(crate) fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn system_time(ms: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(ms)
}

/// A time past the calendar's end gives that end.
pub(crate) fn timestamp(ms: u64) -> Timestamp {
    Timestamp::from_millisecond(ms as i64).unwrap_or(Timestamp::MAX)
}
