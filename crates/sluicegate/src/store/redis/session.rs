//! The life of one connection: jobs go out in batches, and replies go back to their callers.
//!
//! A job is sent again only when Redis has said that it did not run. Any other failure degrades it.

mod late;
pub(super) mod probe;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use redis::{ServerError, Value};
use tokio::time::Instant;

use self::late::LateReplies;
use super::address::Redirect;
use super::connection::Connection;
use super::failure::{Failure, FailureKind};
use super::grouping::Grouping;
use super::job::{Delivery, Job, LateReply, Setback};
use super::node::Server;
use super::queue::{Event, Queue};
use super::script::{Call, Shape, Timing};
use super::server_clock::ServerClock;
use super::stopwatch::Listened;

/// A call is closed once it has this many charges, so that it holds Redis for about a millisecond at most.
const BATCH_CHARGES: usize = 128;
/// How many charges may be unanswered for each millisecond of the timeout, and at most. Redis gets through them in a
/// small part of the timeout, so a call never runs out of time behind our own.
const IN_FLIGHT_PER_MS: usize = 10;
const MAX_IN_FLIGHT: usize = 8192;
/// A job waits for others to share its call only if the timeout has room for this many round trips.
const ROUND_TRIPS_TO_SPARE: u32 = 20;
/// The errors that Redis gives in place of running a script. After any other, the script may have written something.
const REFUSED_TO_RUN: [&str; 11] = [
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "NOAUTH",
    "NOPERM",
    "NOREPLICAS",
    "NOSCRIPT",
    "OOM",
    "READONLY",
];

pub(super) struct Session<'a> {
    server: &'a Server,
    connection: Connection,
    queue: &'a mut Queue,
    contact: &'a mut Contact,
    flights: VecDeque<Flight>,
    charges_in_flight: usize,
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
    sent: Listened,
    sent_at: Instant,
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
            charges_in_flight: 0,
            slow_probes: 0,
            complained: false,
        }
    }

    /// Returns the failure that ended the session and what it left unanswered, or `None` if the node was dropped.
    pub(super) async fn run(mut self) -> Option<(Failure, LateReplies)> {
        self.queue.stopwatch.wake_at(self.contact.next_probe);
        loop {
            if self.contact.proven {
                // More than once, since jobs whose callers have gone take no room.
                while let count @ 1.. = self.due_to_leave() {
                    self.dispatch(count);
                }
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
                let now = self.queue.stopwatch.now();
                self.flights.iter_mut().flat_map(|flight| &mut flight.jobs).for_each(|job| job.give_up(now));
                return Some((failure, LateReplies { connection: self.connection, flights: self.flights }));
            }
        }
    }

    /// How many of the waiting jobs to send now: those that there is room for, unless they are little beside what is in
    /// flight. So a lone job leaves at once, batches grow with the load, and Redis works on one while the next is
    /// gathered. Waiting can cost a job a second round trip, so to a distant or slow server everything leaves at once.
    fn due_to_leave(&self) -> usize {
        if self.queue.waiting.is_empty() {
            return 0;
        }
        let timeout = self.server.context.timeout;
        let most = (IN_FLIGHT_PER_MS * timeout.as_millis() as usize).clamp(BATCH_CHARGES, MAX_IN_FLIGHT);
        let waited = self.flights.front().map_or(Duration::ZERO, |oldest| oldest.sent_at.elapsed());
        let is_near = ROUND_TRIPS_TO_SPARE * self.server.round_trip.get().max(waited / 2) < timeout;
        let (room, mut jobs, mut charges) = (most.saturating_sub(self.charges_in_flight), 0, 0);
        while let Some(job) = self.queue.waiting.get(jobs).filter(|_| charges < room) {
            (jobs, charges) = (jobs + 1, charges + job.work.len());
        }
        let is_worth_waiting = is_near || jobs < self.queue.waiting.len();
        if is_worth_waiting && 2 * charges < self.charges_in_flight { 0 } else { jobs }
    }

    fn dispatch(&mut self, count: usize) {
        let grouping = self.server.context.grouping.in_force();
        let group = |job: &Job| (job.work.keys().next().map(|key| grouping.group(key)), job.shape);
        let mut jobs: Vec<_> = self.queue.waiting.drain(..count).collect();
        if grouping != Grouping::Any {
            // These were queued before the grouping was known.
            let mixed = jobs.extract_if(.., |job| grouping.split(&job.work).is_some());
            self.turn_down(mixed, || Setback::Redirected(Redirect::CrossSlot));
        }
        jobs.sort_by_key(group);
        let (mut batch, mut charges) = (Vec::<Job>::new(), 0);
        for job in jobs {
            let joins =
                |last: &Job| [last.delivery, job.delivery] == [Delivery::Batched; 2] && group(last) == group(&job);
            if !batch.last().is_some_and(joins) || charges >= BATCH_CHARGES {
                self.launch(mem::take(&mut batch));
                // Calls that Redis reads together it also answers together, and then waits for this side to catch up.
                if mem::take(&mut charges) >= BATCH_CHARGES {
                    self.connection.hurry();
                }
            }
            charges += job.work.len();
            batch.push(job);
        }
        self.launch(batch);
    }

    fn launch(&mut self, mut jobs: Vec<Job>) {
        let now = self.queue.stopwatch.now();
        self.turn_down(jobs.extract_if(.., |job| !job.is_wanted(now)), || Setback::NotRun(None));
        let Some(due) = jobs.iter_mut().filter_map(|job| job.due(now)).min() else { return };
        self.queue.stopwatch.wake_by(due);
        let call = Call::new(jobs[0].shape, jobs.iter().map(|job| job.work.clone()).collect());
        self.send(call, jobs, Some(due - now));
    }

    /// Redis is told to write nothing once the `allowance` has passed.
    fn send(&mut self, call: Call, jobs: Vec<Job>, allowance: Option<Duration>) {
        let (context, sent, sent_at) = (&self.server.context, self.queue.stopwatch.now(), Instant::now());
        let now_ms = context.callers_time();
        let deadline = allowance.filter(|_| now_ms.is_none()).map(|allowance| sent_at + allowance);
        let timing = Timing { deadline_ms: deadline.and_then(|deadline| self.contact.clock.at(deadline)), now_ms };
        let asking = jobs.first().is_some_and(|job| job.delivery == Delivery::AfterAsking);
        if asking {
            self.connection.send(&redis::cmd("ASKING"));
        }
        let by_sha = !self.scripts_sent.insert(call.shape);
        self.connection.send(&call.command(&context.layout, timing, by_sha));
        self.queue.stopwatch.wake_by(sent + self.allowed_silence());
        self.charges_in_flight += charges_of(&jobs);
        self.flights.push_back(Flight { call, jobs, sent, sent_at, asking });
    }

    fn receive(&mut self, reply: Value) -> Result<(), Failure> {
        if self.flights.front_mut().is_some_and(|flight| mem::take(&mut flight.asking)) {
            return Ok(());
        }
        let flight = self.flights.pop_front().ok_or_else(|| Failure::nonsense("nothing was asked"))?;
        self.charges_in_flight -= charges_of(&flight.jobs);
        self.server.round_trip.observe(self.queue.stopwatch.now() - flight.sent);
        match reply {
            Value::BulkString(bytes) => self.deliver(flight, &bytes),
            Value::ServerError(error) => self.handle(flight, &error),
            _ => Err(Failure::nonsense("the script returns a string")),
        }
    }

    fn deliver(&mut self, Flight { call, jobs, sent, sent_at, .. }: Flight, bytes: &[u8]) -> Result<(), Failure> {
        let (reply, now) = (call.read(bytes).map_err(Failure::nonsense)?, self.queue.stopwatch.now());
        self.contact.clock.observe(reply.now_ms, sent_at, Instant::now());
        match reply.answers {
            _ if jobs.is_empty() => return self.probe_answered(sent),
            Some(answers) => {
                self.server.context.counters.call(jobs.len(), now - sent);
                let answered = self.queue.stopwatch.before_any_pause();
                jobs.into_iter().zip(answers).for_each(|(job, answer)| job.answer(Ok(answer), answered));
            }
            // It ran past its deadline and wrote nothing. Jobs still have time if the delay was in this process.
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
            (None, false) => return self.complain(jobs, error),
            (Some(redirect), is_probe) => {
                self.server.context.learn_from(&redirect);
                self.turn_down(jobs, || Setback::Redirected(redirect.clone()));
                if is_probe {
                    return self.probe_answered(sent);
                }
            }
        }
        Ok(())
    }

    /// An error that may be one call's own ends the session only if the next probe meets it too.
    fn complain(&mut self, jobs: Vec<Job>, error: &ServerError) -> Result<(), Failure> {
        let failure = Failure::from(error);
        match ran_nothing(error, self.server) {
            true => self.turn_down(jobs, || Setback::NotRun(Some(failure.clone()))),
            false => self.turn_down(jobs, || Setback::InDoubt(Some(failure.clone()), LateReply::default())),
        }
        if failure.affects_every_call() {
            return Err(failure);
        }
        self.server.context.counters.error(failure.kind);
        if !mem::replace(&mut self.complained, true) {
            tracing::warn!(redis = self.server.breaker.name(), cause = %failure, "a call to Redis failed");
        }
        Ok(())
    }

    fn turn_down(&mut self, jobs: impl IntoIterator<Item = Job>, setback: impl Fn() -> Setback) {
        jobs.into_iter().for_each(|job| job.answer(Err(setback()), self.queue.stopwatch.now()));
    }

    /// Ends the session if Redis has been silent for too long, and lets go of the callers whose time is up.
    fn keep_time(&mut self) -> Result<(), Failure> {
        let now = self.queue.stopwatch.now();
        let mut next_due = self.flights.front().map(|oldest| oldest.sent + self.allowed_silence());
        if next_due.is_some_and(|limit| limit <= now) {
            return Err(Failure::timeout());
        }
        let mut any_overdue = false;
        for job in self.flights.iter_mut().flat_map(|flight| &mut flight.jobs) {
            match job.due(now) {
                Some(due) if due <= now => {
                    job.give_up(now);
                    any_overdue = true;
                }
                due => next_due = next_due.into_iter().chain(due).min(),
            }
        }
        if any_overdue {
            self.server.context.counters.error(FailureKind::Timeout);
        }
        next_due.into_iter().for_each(|due| self.queue.stopwatch.wake_by(due));
        self.probe_if_due(Instant::now());
        Ok(())
    }

    /// A call that is unanswered for this long is an outage. The usual round trip is added, or a little jitter on the way
    /// to a distant server would cost an outage and not one decision.
    fn allowed_silence(&self) -> Duration {
        let context = &self.server.context;
        match self.contact.proven {
            true => context.timeout + self.server.round_trip.get().min(context.timeout),
            false => context.patience(),
        }
    }
}

fn charges_of(jobs: &[Job]) -> usize {
    jobs.iter().map(|job| job.work.len()).sum()
}

fn ran_nothing(error: &ServerError, server: &Server) -> bool {
    REFUSED_TO_RUN.contains(&error.code()) || Redirect::read(error, &server.address).is_some()
}
