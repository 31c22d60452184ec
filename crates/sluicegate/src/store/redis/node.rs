//! One primary: a handle for callers, and the task that keeps a session with it going.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, Value};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};

use super::Context;
use super::address::Address;
use super::breaker::Breaker;
use super::connection::Connection;
use super::distance::RoundTrip;
use super::failure::{Failure, FailureKind};
use super::grouping::Grouping;
use super::job::{Delivery, Job, LateReply, Reply, Setback};
use super::queue::{Event, Queue};
use super::script::{Answer, Work};
use super::session::{Contact, Session};
use super::stats::ServerInfo;
use super::stopwatch::listen_for;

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
    spare: tokio::sync::Mutex<Option<Connection>>,
    pub(super) info: Mutex<Option<ServerInfo>>,
}

/// What a node shares with its task.
pub(super) struct Server {
    pub(super) address: Address,
    pub(super) breaker: Breaker,
    /// A partition that this server owns, for probes.
    pub(super) home: AtomicU16,
    pub(super) round_trip: RoundTrip,
    pub(super) context: Arc<Context>,
}

impl Node {
    pub(super) fn start(address: Address, home: u16, context: &Arc<Context>) -> Self {
        let _current = context.runtime.enter();
        let (jobs, queue) = Queue::new(context.timeout);
        let breaker = Breaker::new(address.to_string());
        let server = Arc::new(Server {
            address,
            breaker,
            home: home.into(),
            round_trip: RoundTrip::default(),
            context: context.clone(),
        });
        tokio::spawn(server.clone().keep_connected(queue));
        Self { jobs, server, spare: None.into(), info: None.into() }
    }

    /// Waits for its turn, and then for Redis, which uses up the `allowance`.
    ///
    /// It is exempt from tokio's budget, which lets a task take 128 steps a turn. A task that joins many checks would
    /// poll all the others in each turn for nothing. Waiting for Redis makes the task yield anyway.
    pub(super) async fn submit(
        &self,
        work: Work,
        allowance: &mut Duration,
        delivery: Delivery,
    ) -> Result<Answer, Setback> {
        let (job, reply) = Job::new(work, *allowance, delivery);
        if self.server.breaker.is_open() || allowance.is_zero() || unconstrained(self.jobs.send(job)).await.is_err() {
            return Err(Setback::NotRun(None));
        }
        let Reply { outcome, left } =
            unconstrained(reply).await.map_err(|_| Setback::InDoubt(None, LateReply::default()))?;
        *allowance = left;
        outcome
    }

    /// Runs a command other than a decision. The reply may be the server's error.
    pub(super) async fn run(&self, command: &Cmd, asking: bool) -> Result<Value, Failure> {
        self.with_spare(async |connection| {
            if asking {
                connection.ask::<()>(&redis::cmd("ASKING")).await?;
            }
            connection.send(command);
            match connection.reply().await? {
                // The same name may lead to the new primary by now, so the connection must go.
                Value::ServerError(error) if error.code() == "READONLY" => Err(Failure::from(&error)),
                reply => Ok(reply),
            }
        })
        .await
    }

    /// The connection is put back only after `work` has succeeded, so a timeout cannot leave a reply to be misread.
    pub(super) async fn with_spare<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut spare = self.spare.lock().await;
        let mut connection = match spare.take().and_then(|mut idle| idle.is_open().then_some(idle)) {
            Some(connection) => connection,
            None => self.server.context.connector.connect(&self.server.address).await?,
        };
        let done = work(&mut connection).await?;
        *spare = Some(connection);
        Ok(done)
    }
}

impl Server {
    async fn keep_connected(self: Arc<Self>, mut queue: Queue) -> Option<()> {
        let context = &self.context;
        let (mut pause, mut contact) = (FIRST_PAUSE, Contact::new());
        let (mut must_test, mut late_readers) = (true, JoinSet::new());
        loop {
            let connecting = listen_for(context.patience(), self.connect(&mut must_test));
            let (failure, was_steady) = match self.while_away(&mut queue, connecting).await? {
                Ok(connection) => {
                    let began = Instant::now();
                    let (failure, late) = Session::new(&self, connection, &mut queue, &mut contact).run().await?;
                    while late_readers.try_join_next().is_some() {}
                    late_readers.spawn(late.read(self.clone()));
                    (failure, !self.breaker.is_open() && began.elapsed() >= STEADY)
                }
                Err(failure) => (failure, false),
            };
            context.counters.error(failure.kind);
            if was_steady {
                pause = FIRST_PAUSE;
                // One closed connection is no outage: jobs that were not sent wait for the next.
                if failure.kind == FailureKind::Connection {
                    // Sentinels close the connections of a primary that they demote. A Cluster would redirect us.
                    if !context.sharded.load(Relaxed) {
                        context.routes_in_doubt.notify_one();
                    }
                    continue;
                }
            }
            // After an outage, the address may lead to something else.
            must_test |= !self.breaker.is_open();
            self.trip(&failure, &mut queue);
            self.while_away(&mut queue, sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0))).await?;
            pause = LAST_PAUSE.min(2 * pause);
        }
    }

    async fn connect(&self, must_test: &mut bool) -> Result<Connection, Failure> {
        let mut connection = self.context.connector.connect(&self.address).await?;
        if *must_test && self.context.may_be_proxy() {
            *must_test = !self.test_grouping(&mut connection).await?;
        }
        Ok(connection)
    }

    /// Finds which keys may share a call here, and says whether it could. Why not, a probe will tell.
    pub(super) async fn test_grouping(&self, connection: &mut Connection) -> Result<bool, Failure> {
        let found = Grouping::of(connection, &self.address, &self.context.layout).await?;
        Ok(found.map(|grouping| self.context.grouping.narrow_to(grouping)).is_ok())
    }

    /// Runs `work`, and answers for the queue meanwhile. `None` says that the node was dropped.
    async fn while_away<T>(&self, queue: &mut Queue, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        self.keep_waiting(queue);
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
            queue.turn_away();
        } else if queue.is_overdue() {
            self.context.counters.error(FailureKind::Timeout);
            self.trip(&Failure::timeout(), queue);
        }
    }

    fn trip(&self, failure: &Failure, queue: &mut Queue) {
        if self.breaker.open(failure) {
            self.context.degradation.outage_began();
        }
        self.context.routes_in_doubt.notify_one();
        queue.turn_away();
    }
}
