//! One primary: a handle for callers, and the task that keeps a session with it going.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::Context;
use super::address::{Address, Redirect};
use super::breaker::Breaker;
use super::connection::Connection;
use super::failure::{Failure, FailureKind};
use super::queue::{Delivery, Event, Job, Queue};
use super::session::Session;
use super::stats::ServerInfo;
use crate::store::{Charge, Op, Verdicts};

/// The pause between attempts to connect doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LAST_PAUSE: Duration = Duration::from_millis(400);
/// A session that lasts this long shows that the server was well.
const STEADY: Duration = Duration::from_secs(1);

/// Its task ends when it is dropped.
pub(super) struct Node {
    jobs: mpsc::Sender<Job>,
    pub(super) server: Arc<Server>,
    /// For commands other than decisions, so that none of them queues ahead of one.
    pub(super) spare: tokio::sync::Mutex<Option<Connection>>,
    pub(super) info: Mutex<Option<ServerInfo>>,
}

/// What a node shares with its task.
pub(super) struct Server {
    pub(super) address: Address,
    pub(super) breaker: Breaker,
    /// A partition that this server owns, for probes.
    pub(super) home: AtomicU16,
    pub(super) context: Arc<Context>,
}

impl Node {
    pub(super) fn start(address: Address, home: u16, context: &Arc<Context>) -> Self {
        let _current = context.runtime.enter();
        let (jobs, queue) = Queue::new();
        let breaker = Breaker::new(address.to_string());
        let server = Arc::new(Server { address, breaker, home: home.into(), context: context.clone() });
        tokio::spawn(server.clone().keep_connected(queue));
        Self { jobs, server, spare: None.into(), info: None.into() }
    }

    /// Returns by the deadline. `None` says that Redis did not answer, and may or may not have applied the operation.
    pub(super) async fn submit(
        &self,
        op: Op,
        charges: &[Charge],
        deadline: Instant,
        delivery: Delivery,
    ) -> Option<Result<Verdicts, Redirect>> {
        if self.server.breaker.is_open() {
            return None;
        }
        let (caller, answer) = oneshot::channel();
        if self.jobs.try_send(Job { op, charges: charges.into(), deadline, delivery, caller: Some(caller) }).is_err() {
            self.server.context.counters.error(FailureKind::QueueFull);
            return None;
        }
        answer.await.ok()
    }
}

impl Server {
    async fn keep_connected(self: Arc<Self>, mut queue: Queue) -> Option<()> {
        let context = &self.context;
        let mut pause = FIRST_PAUSE;
        loop {
            let connecting = timeout(context.patience(), context.connector.connect(&self.address));
            let (failure, was_steady) = match self.while_away(&mut queue, connecting).await? {
                Ok(Ok(connection)) => {
                    let began = Instant::now();
                    let failure = Session::new(&self, connection, &mut queue).run().await?;
                    (failure, !self.breaker.is_open() && began.elapsed() >= STEADY)
                }
                Ok(Err(failure)) => (failure, false),
                Err(_) => (Failure::timeout(), false),
            };
            context.counters.error(failure.kind);
            if was_steady {
                pause = FIRST_PAUSE;
                // One closed connection is no outage: jobs that were not sent wait for the next.
                if failure.kind == FailureKind::Connection {
                    continue;
                }
            }
            self.trip(&failure, &mut queue);
            self.while_away(&mut queue, sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0))).await?;
            pause = LAST_PAUSE.min(2 * pause);
        }
    }

    /// Runs `work`, and answers for the queue meanwhile. `None` says that the node was dropped.
    async fn while_away<T>(&self, queue: &mut Queue, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return Some(done),
                event = queue.next() => match event {
                    Event::Closed => return None,
                    Event::Arrived | Event::Alarm => self.keep_waiting(queue),
                },
            }
        }
    }

    /// With no session to send them on, jobs wait only until the first of them runs out of time.
    pub(super) fn keep_waiting(&self, queue: &mut Queue) {
        if self.breaker.is_open() {
            queue.waiting.clear();
        } else if queue.expire(Instant::now()) > 0 {
            self.context.counters.error(FailureKind::Timeout);
            self.trip(&Failure::timeout(), queue);
        }
    }

    fn trip(&self, failure: &Failure, queue: &mut Queue) {
        self.breaker.open(failure);
        self.context.routes_in_doubt.notify_one();
        queue.waiting.clear();
    }
}
