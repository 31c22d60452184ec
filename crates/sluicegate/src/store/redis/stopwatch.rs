//! Time spent listening to Redis, which leaves out the time that this process was paused or starved.
//!
//! A timer that fires after a pause says nothing about Redis: its reply may be in the socket, unread. So a wait is made
//! of short steps, with a look at the socket after each, and a step that runs far over counts for little more than it
//! should have taken.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::failure::Failure;

const STEPS: u32 = 10;
const NEVER: Duration = Duration::from_secs(3600);

/// A reading of a [`Stopwatch`].
pub(super) type Listened = Duration;

/// One server's listening time, and the one timer that holds all its calls to their deadlines.
pub(super) struct Stopwatch {
    step: Duration,
    /// The reading when the present step began, and when that was.
    listened: Listened,
    since: Instant,
    is_in_step: bool,
    /// Set no later than anything that is due. It is seldom moved, since most things are due after it.
    alarm: Pin<Box<Sleep>>,
}

impl Stopwatch {
    /// Needs a tokio runtime to be current.
    pub(super) fn new(timeout: Duration) -> Self {
        let (step, alarm) = ((timeout / STEPS).max(Duration::from_millis(1)), Box::pin(tokio::time::sleep(NEVER)));
        Self { step, listened: Duration::ZERO, since: Instant::now(), is_in_step: false, alarm }
    }

    pub(super) fn now(&mut self) -> Listened {
        let now = Instant::now();
        let reading = self.listened + (now - self.since).min(2 * self.step);
        if !self.is_in_step {
            (self.listened, self.since) = (reading, now);
        }
        reading
    }

    /// The same, but a step that has run far over counts for nothing. A reply that ends one may have come at its start.
    pub(super) fn before_any_pause(&mut self) -> Listened {
        if self.since.elapsed() > 2 * self.step { self.listened } else { self.now() }
    }

    /// Has the alarm ring by this reading, or at the end of a step on the way there.
    pub(super) fn wake_by(&mut self, due: Listened) {
        let wait = due.saturating_sub(self.now()).min(self.step);
        self.is_in_step = true;
        self.wake_at(Instant::now() + wait);
    }

    /// The same for a time on the clock.
    pub(super) fn wake_at(&mut self, moment: Instant) {
        if moment < self.alarm.deadline() {
            self.alarm.as_mut().reset(moment);
        }
    }

    /// Resolves when something may be due. The alarm is then off until it is set again. Safe to cancel.
    pub(super) async fn alarm(&mut self) {
        self.alarm.as_mut().await;
        self.alarm.as_mut().reset(Instant::now() + NEVER);
        self.is_in_step = false;
    }
}

/// A timeout for background work, in which a pause of any length is one step.
pub(super) async fn listen_for<T>(
    time: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let mut work = pin!(work);
    for _ in 0..STEPS {
        if let Ok(done) = tokio::time::timeout(time / STEPS, &mut work).await {
            return done;
        }
    }
    Err(Failure::timeout())
}
