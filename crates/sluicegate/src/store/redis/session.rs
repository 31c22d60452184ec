//! The life of one connection: jobs go out in batches, and replies go back to their callers.
//!
//! A job is sent again only when Redis has said that it did not run. Any other failure drops it, and so degrades it.

mod probe;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use redis::{ServerError, Value};
use tokio::time::Instant;

use super::address::Redirect;
use super::connection::Connection;
use super::failure::{Failure, FailureKind};
use super::grouping::Grouping;
use super::node::Server;
use super::queue::{Delivery, Event, Job, Queue, Setback};
use super::script::{Call, Shape, Timing};
use super::server_clock::ServerClock;

/// A call is closed once it has this many charges, so that it holds Redis for about a millisecond at most.
const BATCH_CHARGES: usize = 128;
/// No more is sent while this many jobs are unanswered.
const MAX_IN_FLIGHT: usize = 2048;
/// A job waits for others to share its call only if the timeout has room for this many round trips.
const ROUND_TRIPS_TO_SPARE: u32 = 20;

pub(super) struct Session<'a> {
    server: &'a Server,
    connection: Connection,
    queue: &'a mut Queue,
    contact: &'a mut Contact,
    flights: VecDeque<Flight>,
    jobs_in_flight: usize,
    /// The scripts sent whole on this connection. Trying a new one by its digest first would cost a round trip.
    scripts_sent: BTreeSet<Shape>,
    slow_probes: u32,
    /// The first error of a session that is one call's own is logged, and the others are only counted.
    complained: bool,
}

/// What outlasts a connection unless there is an outage, so that a host which closes idle ones causes no probes.
pub(super) struct Contact {
    clock: ServerClock,
    /// Whether a probe has passed. No job is sent until then.
    proven: bool,
    next_probe: Instant,
}

/// A call that has been sent.
struct Flight {
    call: Call,
    /// A probe has none.
    jobs: Vec<Job>,
    sent: Instant,
    /// Whether the reply to `ASKING` has yet to come.
    asking: bool,
}

impl Contact {
    pub(super) fn new() -> Self {
        Self { clock: ServerClock::new(), proven: false, next_probe: Instant::now() }
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(
        server: &'a Server,
        connection: Connection,
        queue: &'a mut Queue,
        contact: &'a mut Contact,
    ) -> Self {
        if server.breaker.is_open() || !contact.proven {
            *contact = Contact::new();
        }
        let (flights, scripts_sent) = Default::default();
        Self {
            server,
            connection,
            queue,
            contact,
            flights,
            scripts_sent,
            jobs_in_flight: 0,
            slow_probes: 0,
            complained: false,
        }
    }

    /// Returns the failure that ended the session, or `None` if the node was dropped.
    pub(super) async fn run(mut self) -> Option<Failure> {
        self.queue.wake_by(self.contact.next_probe);
        loop {
            if self.contact.proven {
                self.dispatch();
            } else {
                self.server.keep_waiting(self.queue);
            }
            // Replies come first, so that a pause in this process is not blamed on Redis.
            let step = tokio::select! {
                biased;
                reply = self.connection.reply() => reply.and_then(|reply| self.receive(reply)),
                event = self.queue.next() => match event {
                    Event::Arrived => Ok(()),
                    Event::Alarm => self.keep_time(),
                    Event::Closed => return None,
                },
            };
            if let Err(failure) = step {
                return Some(failure);
            }
        }
    }

    /// Sends what is waiting, unless that is little beside what is in flight. So a lone job leaves at once, batches
    /// grow with the load, and Redis works on one while the next is gathered. Waiting can cost a job a second round
    /// trip, so to a distant server everything leaves at once.
    fn dispatch(&mut self) {
        let (waiting, context) = (self.queue.waiting.len(), &self.server.context);
        let is_near = ROUND_TRIPS_TO_SPARE * self.server.round_trip.get() < context.timeout;
        if waiting == 0 || (is_near && 2 * waiting < self.jobs_in_flight) || self.jobs_in_flight >= MAX_IN_FLIGHT {
            return;
        }
        let grouping = context.grouping.in_force();
        let group = |job: &Job| (job.work.keys().next().map(|key| grouping.group(key)), job.shape);
        let mut jobs = mem::take(&mut self.queue.waiting);
        if grouping != Grouping::Any {
            // These were queued before the grouping was known.
            let mixed = jobs.extract_if(.., |job| grouping.split(&job.work).is_some());
            mixed.for_each(|job| job.answer(Err(Setback::Redirected(Redirect::CrossSlot))));
        }
        jobs.sort_by_key(group);
        let (mut batch, mut charges) = (Vec::<Job>::new(), 0);
        for job in jobs.drain(..) {
            let joins =
                |last: &Job| [last.delivery, job.delivery] == [Delivery::Batched; 2] && group(last) == group(&job);
            if !batch.last().is_some_and(joins) || charges >= BATCH_CHARGES {
                self.launch(mem::take(&mut batch));
                // Calls that Redis reads together it also answers together, and then waits for this side to catch up.
                if mem::take(&mut charges) >= BATCH_CHARGES {
                    self.connection.hurry();
                }
            }
            charges += job.work.keys().count();
            batch.push(job);
        }
        self.launch(batch);
        self.queue.waiting = jobs;
    }

    fn launch(&mut self, mut jobs: Vec<Job>) {
        if jobs.is_empty() {
            return;
        }
        let sent = Instant::now();
        self.release_overdue(&mut jobs, sent);
        jobs.retain(|job| !job.is_abandoned());
        let Some(deadline) = jobs.iter().map(|job| job.deadline).min() else { return };
        let timing = match self.server.context.callers_time() {
            None => Timing { deadline_ms: self.contact.clock.at(deadline), now_ms: None },
            now_ms => Timing { deadline_ms: None, now_ms },
        };
        let call = Call::new(jobs[0].shape, jobs.iter().map(|job| job.work.clone()).collect());
        let asking = jobs[0].delivery == Delivery::AfterAsking;
        self.send(Flight { call, jobs, sent, asking }, timing);
    }

    fn send(&mut self, flight: Flight, timing: Timing) {
        if flight.asking {
            self.connection.send(&redis::cmd("ASKING"));
        }
        let by_sha = !self.scripts_sent.insert(flight.call.shape);
        self.connection.send(&flight.call.command(&self.server.context.layout, timing, by_sha));
        self.queue.wake_by(flight.sent + self.allowed_silence());
        self.jobs_in_flight += flight.jobs.len();
        self.flights.push_back(flight);
    }

    fn receive(&mut self, reply: Value) -> Result<(), Failure> {
        if self.flights.front_mut().is_some_and(|flight| mem::take(&mut flight.asking)) {
            return Ok(());
        }
        let flight = self.flights.pop_front().ok_or_else(|| Failure::nonsense("nothing was asked"))?;
        self.jobs_in_flight -= flight.jobs.len();
        self.server.round_trip.observe(flight.sent.elapsed());
        match reply {
            Value::BulkString(bytes) => self.deliver(flight, &bytes),
            Value::ServerError(error) => self.handle(flight, &error),
            _ => Err(Failure::nonsense("the script returns a string")),
        }
    }

    fn deliver(&mut self, Flight { call, jobs, sent, .. }: Flight, bytes: &[u8]) -> Result<(), Failure> {
        let (reply, now) = (call.read(bytes).map_err(Failure::nonsense)?, Instant::now());
        self.contact.clock.observe(reply.now_ms, sent, now);
        match reply.answers {
            _ if jobs.is_empty() => return self.probe_answered(sent),
            Some(answers) => {
                self.server.context.counters.call(jobs.len(), now - sent);
                jobs.into_iter().zip(answers).for_each(|(job, answer)| job.answer(Ok(answer)));
            }
            // It ran past its most urgent job's deadline and wrote nothing. The others may still have time.
            None => self.launch(jobs),
        }
        Ok(())
    }

    fn handle(&mut self, Flight { call, jobs, sent, .. }: Flight, error: &ServerError) -> Result<(), Failure> {
        match (Redirect::read(error, &self.server.address), jobs.is_empty()) {
            (None, is_probe) if error.code() == "NOSCRIPT" => {
                self.scripts_sent.remove(&call.shape);
                if is_probe { self.probe() } else { self.launch(jobs) }
            }
            (None, true) => return Err(Failure::of_probe(error)),
            (None, false) => return self.complain(jobs, Failure::from(error)),
            (Some(redirect), is_probe) => {
                self.server.context.learn_from(&redirect);
                jobs.into_iter().for_each(|job| job.answer(Err(Setback::Redirected(redirect.clone()))));
                if is_probe {
                    return self.probe_answered(sent);
                }
            }
        }
        Ok(())
    }

    /// An error that may be one call's own ends the session only if the next probe meets it too.
    fn complain(&mut self, jobs: Vec<Job>, failure: Failure) -> Result<(), Failure> {
        if failure.affects_every_call() {
            return Err(failure);
        }
        self.server.context.counters.error(failure.kind);
        if !mem::replace(&mut self.complained, true) {
            tracing::warn!(redis = self.server.breaker.name(), cause = %failure, "a call to Redis failed");
        }
        jobs.into_iter().for_each(|job| job.answer(Err(Setback::Failed(failure.clone()))));
        Ok(())
    }

    fn keep_time(&mut self) -> Result<(), Failure> {
        let now = Instant::now();
        if let Some(oldest) = self.flights.front() {
            let limit = oldest.sent + self.allowed_silence();
            if limit <= now {
                return Err(Failure::timeout());
            }
            self.queue.wake_by(limit);
        }
        let mut flights = mem::take(&mut self.flights);
        flights.iter_mut().for_each(|flight| self.release_overdue(&mut flight.jobs, now));
        self.flights = flights;
        if self.contact.proven && self.queue.expire(now) > 0 {
            self.server.context.counters.error(FailureKind::Timeout);
        }
        self.probe_if_due(now);
        Ok(())
    }

    /// Lets go of the callers whose time is up, and sets the alarm for the others.
    fn release_overdue(&mut self, jobs: &mut [Job], now: Instant) {
        let overdue = jobs.iter_mut().filter(|job| job.deadline <= now).filter_map(|job| job.caller.take());
        if overdue.count() > 0 {
            self.server.context.counters.error(FailureKind::Timeout);
        }
        if let Some(due) = jobs.iter().map(|job| job.deadline).filter(|deadline| *deadline > now).min() {
            self.queue.wake_by(due);
        }
    }

    /// A job that spent its time in the queue says nothing about Redis. A call unanswered for this long does. The usual
    /// round trip is added, or a little jitter on the way to a distant server would cost an outage and not one decision.
    fn allowed_silence(&self) -> Duration {
        let context = &self.server.context;
        match self.contact.proven {
            true => context.timeout + self.server.round_trip.get().min(context.timeout),
            false => context.patience(),
        }
    }
}
