//! Operations waiting for one server, and the one timer that holds them all to their deadlines.

use std::pin::Pin;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, Sleep};

use super::address::Redirect;
use super::failure::Failure;
use super::script::{Answer, Shape, Work};

/// Past this many waiting operations, new ones are degraded at once.
const CAPACITY: usize = 65_536;
/// How many of them are looked at when calls are made up, and when deadlines are checked.
const WINDOW: usize = 4096;
const NEVER: Duration = Duration::from_secs(3600);

/// One atomic operation. Dropping it tells its caller that Redis did not answer.
pub(super) struct Job {
    pub(super) work: Work,
    pub(super) shape: Shape,
    pub(super) deadline: Instant,
    pub(super) delivery: Delivery,
    pub(super) caller: Option<oneshot::Sender<Result<Answer, Setback>>>,
}

/// Why a job has no answer.
#[derive(Clone)]
pub(super) enum Setback {
    /// It was not applied, and may be sent again.
    Redirected(Redirect),
    /// It was turned down, by Redis or by a full queue.
    Failed(Failure),
    /// It may or may not have been applied.
    Unanswered,
}

/// How a job travels to its server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Batched,
    /// In a call of its own, because its slot is moving.
    Alone,
    /// Alone and after `ASKING`, at the server that its slot is moving to.
    AfterAsking,
}

impl Job {
    pub(super) fn answer(mut self, answer: Result<Answer, Setback>) {
        if let Some(caller) = self.caller.take() {
            // The caller may have given up.
            let _ = caller.send(answer);
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.caller.as_ref().is_none_or(oneshot::Sender::is_closed)
    }
}

pub(super) struct Queue {
    arrivals: mpsc::Receiver<Job>,
    /// The oldest jobs that have not been sent.
    pub(super) waiting: Vec<Job>,
    /// Set no later than anything that is due. It is seldom moved, since most jobs are due after it.
    alarm: Pin<Box<Sleep>>,
}

pub(super) enum Event {
    Arrived,
    /// Something may be due. The alarm is off until [`Queue::wake_by`] sets it again.
    Alarm,
    /// Nobody can send jobs any more.
    Closed,
}

impl Queue {
    /// Needs a tokio runtime to be current.
    pub(super) fn new() -> (mpsc::Sender<Job>, Self) {
        let (sender, arrivals) = mpsc::channel(CAPACITY);
        (sender, Self { arrivals, waiting: Vec::new(), alarm: Box::pin(tokio::time::sleep(NEVER)) })
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Event {
        let known = self.waiting.len();
        let room = WINDOW.saturating_sub(known);
        tokio::select! {
            biased;
            () = &mut self.alarm => {
                self.alarm.as_mut().reset(Instant::now() + NEVER);
                Event::Alarm
            }
            _ = self.arrivals.recv_many(&mut self.waiting, room), if room > 0 => {
                let Some(due) = self.waiting[known..].iter().map(|job| job.deadline).min() else { return Event::Closed };
                self.wake_by(due);
                Event::Arrived
            }
        }
    }

    pub(super) fn wake_by(&mut self, due: Instant) {
        if due < self.alarm.deadline() {
            self.alarm.as_mut().reset(due);
        }
    }

    /// Drops the waiting jobs whose time is up, and says how many there were.
    pub(super) fn expire(&mut self, now: Instant) -> usize {
        let before = self.waiting.len();
        self.waiting.retain(|job| job.deadline > now);
        if let Some(due) = self.waiting.iter().map(|job| job.deadline).min() {
            self.wake_by(due);
        }
        before - self.waiting.len()
    }
}
