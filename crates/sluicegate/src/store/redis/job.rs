//! One atomic operation on its way to a server, and what its caller is told.

use std::time::Duration;

use tokio::sync::oneshot;

use super::address::Redirect;
use super::failure::Failure;
use super::script::{Answer, Shape, Work};
use super::stopwatch::Listened;

/// Dropping it leaves its caller in doubt for good.
pub(super) struct Job {
    pub(super) work: Work,
    pub(super) shape: Shape,
    pub(super) delivery: Delivery,
    /// How long it may wait for Redis. That starts when it is sent, or when it finds no connection.
    allowance: Duration,
    due: Option<Listened>,
    /// Whether its caller has gone on without an answer, and only wants to know what became of it.
    is_late: bool,
    caller: oneshot::Sender<Reply>,
}

pub(super) struct Reply {
    pub(super) outcome: Result<Answer, Setback>,
    /// What is left of the job's allowance.
    pub(super) left: Duration,
}

/// Why a job has no answer. A failure is Redis's own error; without one, it was silent.
pub(super) enum Setback {
    /// It was not applied, and may be sent elsewhere.
    Redirected(Redirect),
    NotRun(Option<Failure>),
    /// It was sent, and may or may not have been applied.
    InDoubt(Option<Failure>, LateReply),
}

/// What became of a job that was given up on, if its reply ever comes.
#[derive(Default)]
pub(in crate::store) struct LateReply(Option<oneshot::Receiver<Reply>>);

pub(in crate::store) enum Fate {
    NotRun,
    Ran(Answer),
    Unknown,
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
    pub(super) fn new(work: Work, allowance: Duration, delivery: Delivery) -> (Self, oneshot::Receiver<Reply>) {
        let (caller, reply) = oneshot::channel();
        (Self { shape: work.shape(), work, delivery, allowance, due: None, is_late: false, caller }, reply)
    }

    /// When its time is up, which the first call fixes. `None` once it has been given up on.
    pub(super) fn due(&mut self, now: Listened) -> Option<Listened> {
        (!self.is_late).then(|| *self.due.get_or_insert(now + self.allowance))
    }

    /// Whether sending it, or sending it again, is of any use.
    pub(super) fn is_wanted(&mut self, now: Listened) -> bool {
        self.due(now).is_some_and(|due| due > now) && !self.caller.is_closed()
    }

    pub(super) fn answer(self, outcome: Result<Answer, Setback>, now: Listened) {
        let left = self.left(now);
        // The caller may have gone.
        let _ = self.caller.send(Reply { outcome, left });
    }

    /// Lets the caller of a job that was sent go on. Any later answer settles its doubt.
    pub(super) fn give_up(&mut self, now: Listened) {
        if !std::mem::replace(&mut self.is_late, true) {
            let (late_caller, late_reply) = oneshot::channel();
            let reply =
                Reply { outcome: Err(Setback::InDoubt(None, LateReply(Some(late_reply)))), left: self.left(now) };
            let _ = std::mem::replace(&mut self.caller, late_caller).send(reply);
        }
    }

    fn left(&self, now: Listened) -> Duration {
        self.due.map_or(self.allowance, |due| due.saturating_sub(now).min(self.allowance))
    }
}

impl LateReply {
    pub(in crate::store) async fn fate(self) -> Fate {
        let Some(late_reply) = self.0 else { return Fate::Unknown };
        match late_reply.await.map(|reply| reply.outcome) {
            Ok(Ok(answer)) => Fate::Ran(answer),
            Ok(Err(Setback::NotRun(_) | Setback::Redirected(_))) => Fate::NotRun,
            Ok(Err(Setback::InDoubt(..))) | Err(_) => Fate::Unknown,
        }
    }
}
