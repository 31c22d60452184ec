//! Jobs waiting for one server. Their time here is ours, and does not count against Redis.

use std::time::Duration;

use tokio::sync::mpsc;

use super::job::{Job, Setback};
use super::stopwatch::Stopwatch;

/// Past this many waiting jobs, callers wait for room.
const CAPACITY: usize = 16_384;
/// How many of them are looked at when calls are made up.
const WINDOW: usize = 4096;

pub(super) struct Queue {
    arrivals: mpsc::Receiver<Job>,
    /// The oldest jobs that have not been sent.
    pub(super) waiting: Vec<Job>,
    pub(super) stopwatch: Stopwatch,
}

pub(super) enum Event {
    Arrived,
    /// Something may be due.
    Alarm,
    /// Nobody can send jobs any more.
    Closed,
}

impl Queue {
    /// Needs a tokio runtime to be current.
    pub(super) fn new(timeout: Duration) -> (mpsc::Sender<Job>, Self) {
        let (sender, arrivals) = mpsc::channel(CAPACITY);
        (sender, Self { arrivals, waiting: Vec::new(), stopwatch: Stopwatch::new(timeout) })
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Event {
        let room = WINDOW.saturating_sub(self.waiting.len());
        tokio::select! {
            biased;
            () = self.stopwatch.alarm() => Event::Alarm,
            count = self.arrivals.recv_many(&mut self.waiting, room), if room > 0 => {
                if count > 0 { Event::Arrived } else { Event::Closed }
            }
        }
    }

    /// Counts the jobs' time while there is no connection to send them on, and says whether one has run out of it.
    pub(super) fn is_overdue(&mut self) -> bool {
        let now = self.stopwatch.now();
        let first_due = self.waiting.iter_mut().filter_map(|job| job.due(now)).min();
        first_due.inspect(|due| self.stopwatch.wake_by(*due)).is_some_and(|due| due <= now)
    }

    pub(super) fn turn_away(&mut self) {
        let now = self.stopwatch.now();
        self.waiting.drain(..).for_each(|job| job.answer(Err(Setback::NotRun(None)), now));
    }
}
