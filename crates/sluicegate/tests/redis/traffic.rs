//! Steady traffic from three instances, and what a fault does to it.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sluicegate::{Limiter, Request};
use test_servers::{Doubt, wait_until};
use tokio::task::JoinHandle;
use tokio::time::MissedTickBehavior;

use crate::support::{Instance, PATIENT, user};

/// Each greedy client's limit, which it has used up before the fault.
pub(crate) const LIMIT: usize = 12;
pub(crate) const INSTANCES: usize = 3;
/// Enough to have some on every shard of a Cluster.
const CLIENTS: usize = 12;
/// Between one instance's metered requests.
pub(crate) const INTERVAL: Duration = Duration::from_millis(5);
/// How soon after Redis can serve it must hold what was admitted without it.
const WRITTEN_BACK: Duration = Duration::from_secs(5);

/// Every client sends greedy requests, far over one limit, and metered ones. Each of those has a counter to itself, so
/// that a request which is charged twice cannot hide behind one that is lost.
pub(crate) struct Traffic {
    instances: Vec<Instance>,
    samples: Arc<Mutex<Vec<Sample>>>,
    senders: Vec<JoinHandle<()>>,
    url: String,
    timeout: Duration,
    /// Just before the fault.
    steady: Instant,
}

#[derive(Clone, Copy)]
struct Sample {
    /// Its place among the samples.
    number: usize,
    instance: usize,
    client: usize,
    greedy: bool,
    sent: Instant,
    answer: Option<Answer>,
}

#[derive(Clone, Copy)]
struct Answer {
    wait: Duration,
    admitted: bool,
    degraded: bool,
}

/// What a fault does to the replies to calls that are under way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replies {
    Arrive,
    /// They are lost with their connections.
    AreLost,
    /// They are lost on connections that stay open, so an instance waits for them for a while after recovery.
    NeverCome,
}

#[derive(Debug)]
pub(crate) struct Report {
    pub(crate) requests: usize,
    pub(crate) degraded: usize,
    pub(crate) worst_wait: Duration,
    /// From Redis being able to serve to the last instance being back on it.
    pub(crate) recovery: Duration,
    /// The most that any greedy client got beyond [`LIMIT`].
    pub(crate) beyond_limit: usize,
    /// Metered requests that Redis counts more than once.
    pub(crate) charged_twice: usize,
    /// Metered requests that were admitted without Redis, are not in doubt, and that it does not count in time.
    pub(crate) not_written_back: usize,
    /// Metered requests that may have been sent and lost their reply, and that Redis does not count.
    pub(crate) lost_in_doubt: usize,
    /// Metered requests that Redis admitted and no longer counts.
    pub(crate) forgotten: usize,
}

impl Traffic {
    /// Returns when every instance has heard that every greedy client is spent.
    pub(crate) fn start(url: &str, timeout: Duration) -> Self {
        let store = format!("timeout = '{}ms'\ninstances = {INSTANCES}", timeout.as_millis());
        let instances: Vec<_> = (0..INSTANCES).map(|_| Instance::start(url, &store, &limits())).collect();
        for (instance, client) in instances.iter().flat_map(|instance| (0..CLIENTS).map(move |n| (instance, n))) {
            wait_until("a greedy client has used its limit", || {
                let decision = instance.check(&greedy(client).cost(LIMIT as u64));
                !decision.allowed() && !decision.degraded()
            });
        }
        let samples = Arc::<Mutex<Vec<Sample>>>::default();
        let sender = |(number, instance): (usize, &Instance)| {
            instance.runtime.spawn(send(number, instance.limiter.clone(), samples.clone()))
        };
        let senders = instances.iter().enumerate().map(sender).collect();
        let traffic = Self { senders, instances, samples, url: url.to_owned(), timeout, steady: Instant::now() };
        traffic.back_on_redis(traffic.steady);
        Self { steady: Instant::now(), ..traffic }
    }

    /// Returns when every instance has decided for every client a few more times.
    pub(crate) fn flow(&self) {
        let from = Instant::now();
        wait_until("traffic has flowed", || (0..INSTANCES).all(|n| self.metered(n, from).len() >= 6 * CLIENTS));
    }

    /// To be called as soon as Redis is able to serve.
    pub(crate) fn finish(mut self, replies: Replies) -> Report {
        let able = Instant::now();
        let recovery = self.back_on_redis(able) - able;
        let fault = self.steady..Instant::now();
        self.flow();
        for sender in std::mem::take(&mut self.senders) {
            sender.abort();
            self.instances[0].run(sender).unwrap_err();
        }
        wait_until("every request is answered", || self.samples.lock().unwrap().iter().all(|s| s.answer.is_some()));

        let samples = self.samples.lock().unwrap();
        let (greedy, metered): (Vec<&Sample>, Vec<_>) = samples.iter().partition(|sample| sample.greedy);
        assert!(metered.iter().all(|sample| sample.admitted()), "a metered request always has room");
        let beyond = |client| greedy.iter().filter(|sample| sample.client == client && sample.admitted()).count();
        let doubts: [Doubt; INSTANCES] = std::array::from_fn(|instance| {
            let mut doubt = Doubt::default();
            if replies != Replies::Arrive {
                let degraded = metered.iter().filter(|sample| sample.instance == instance && sample.degraded());
                let degraded: Vec<_> = degraded.map(|sample| sample.time()).collect();
                doubt.add(&fault, &degraded, self.timeout);
                doubt.add_reconnection(&fault, &degraded);
            }
            doubt
        });
        let in_doubt = |sample: &Sample| sample.degraded() && doubts[sample.instance].covers(&sample.time());
        let is_owed = |sample: &Sample| sample.degraded() && !in_doubt(sample);

        // A new instance knows only what Redis tells it.
        let auditor = Instance::start(&self.url, PATIENT, &limits());
        wait_until("it reaches every shard", || {
            (0..CLIENTS).all(|n| !auditor.peek(&user(n).with("number", "0")).degraded())
        });
        let mut owed: Vec<_> = metered.iter().copied().filter(|sample| is_owed(sample)).collect();
        wait_until("the outage is written back, or overdue", || {
            let is_due = able.elapsed() > WRITTEN_BACK;
            owed = charged(&auditor, &owed, |count| count == 0);
            is_due || owed.is_empty() && replies != Replies::NeverCome
        });
        let uncounted = charged(&auditor, &metered, |count| count == 0);
        Report {
            requests: samples.len(),
            degraded: samples.iter().filter(|sample| sample.degraded()).count(),
            worst_wait: samples.iter().filter_map(|sample| Some(sample.answer?.wait)).max().unwrap(),
            recovery,
            beyond_limit: (0..CLIENTS).map(beyond).max().unwrap(),
            charged_twice: charged(&auditor, &metered, |count| count > 1).len(),
            not_written_back: owed.len(),
            lost_in_doubt: uncounted.iter().filter(|sample| in_doubt(sample)).count(),
            forgotten: uncounted.iter().filter(|sample| !sample.degraded()).count(),
        }
    }

    /// When the last instance began to decide on Redis for every client in a row.
    fn back_on_redis(&self, from: Instant) -> Instant {
        let back = |instance| {
            let samples = self.metered(instance, from);
            samples.windows(CLIENTS).find(|run| !run.iter().any(Sample::degraded)).map(|run| run[0].sent)
        };
        wait_until("every instance is on Redis", || (0..INSTANCES).all(|instance| back(instance).is_some()));
        (0..INSTANCES).filter_map(back).max().unwrap()
    }

    fn metered(&self, instance: usize, from: Instant) -> Vec<Sample> {
        let wanted = |s: &&Sample| s.instance == instance && !s.greedy && s.sent >= from && s.answer.is_some();
        self.samples.lock().unwrap().iter().filter(wanted).copied().collect()
    }
}

impl Sample {
    fn request(&self) -> Request<'static> {
        if self.greedy { greedy(self.client) } else { user(self.client).with("number", self.number.to_string()) }
    }

    fn admitted(&self) -> bool {
        self.answer.is_some_and(|answer| answer.admitted)
    }

    fn degraded(&self) -> bool {
        self.answer.is_some_and(|answer| answer.degraded)
    }

    fn time(&self) -> Range<Instant> {
        self.sent..self.sent + self.answer.unwrap().wait
    }
}

/// A client's metered requests share a slot of a Cluster, which `user` chooses.
fn limits() -> String {
    let metered = "[limits.metered]\nper = ['user', 'number']\nrate = '100/hour'";
    format!("[limits.greedy]\nper = 'greedy'\nrate = '{LIMIT}/hour'\n{metered}")
}

fn greedy(client: usize) -> Request<'static> {
    Request::new().with("greedy", client.to_string())
}

/// The metered requests whose count in Redis passes `test`.
fn charged<'a>(auditor: &Instance, samples: &[&'a Sample], test: fn(u64) -> bool) -> Vec<&'a Sample> {
    let peek = async |sample: &'a Sample| {
        let decision = auditor.limiter.peek(&sample.request()).await.unwrap();
        assert!(!decision.degraded(), "Redis is back");
        test(decision.limits().next().unwrap().used()).then_some(sample)
    };
    auditor.run(join_all(samples.iter().copied().map(peek))).into_iter().flatten().collect()
}

/// Sends at a fixed pace, whether or not earlier requests have been answered.
async fn send(instance: usize, limiter: Limiter, samples: Arc<Mutex<Vec<Sample>>>) {
    let mut pace = tokio::time::interval(INTERVAL);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for client in (0..CLIENTS).cycle() {
        pace.tick().await;
        for greedy in [false, true] {
            let (limiter, samples) = (limiter.clone(), samples.clone());
            let sample = {
                let mut samples = samples.lock().unwrap();
                let sample =
                    Sample { number: samples.len(), instance, client, greedy, sent: Instant::now(), answer: None };
                samples.push(sample);
                sample
            };
            tokio::spawn(async move {
                let decision = limiter.check(&sample.request()).await.unwrap();
                let answer =
                    Answer { wait: sample.sent.elapsed(), admitted: decision.allowed(), degraded: decision.degraded() };
                samples.lock().unwrap()[sample.number].answer = Some(answer);
            });
        }
    }
}
