//! Steady traffic from three instances, and what a fault does to it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sluicegate::{Limiter, Request};
use test_servers::wait_until;
use tokio::task::JoinHandle;
use tokio::time::MissedTickBehavior;

use crate::support::{Instance, user};

/// Each greedy client's limit, which it has used up before the fault.
pub(crate) const LIMIT: usize = 12;
const INSTANCES: usize = 3;
/// Enough to have some on every shard of a Cluster.
const CLIENTS: usize = 12;
const INTERVAL: Duration = Duration::from_millis(5);

/// Every client sends greedy requests, far over one limit, and metered ones, which another limit only counts.
pub(crate) struct Traffic {
    pub(crate) instances: Vec<Instance>,
    samples: Arc<Mutex<Vec<Sample>>>,
    senders: Vec<JoinHandle<()>>,
}

#[derive(Clone, Copy)]
struct Sample {
    instance: usize,
    client: usize,
    greedy: bool,
    sent: Instant,
    /// How long it waited, whether it was admitted, and whether it was degraded.
    answer: Option<(Duration, bool, bool)>,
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
    /// The most that Redis counted for any client beyond the requests that it sent.
    pub(crate) charged_twice: usize,
    /// Metered requests that Redis admitted and no longer counts.
    pub(crate) forgotten: usize,
}

impl Traffic {
    /// Returns when every greedy client is being refused.
    pub(crate) fn start(url: &str, timeout: Duration) -> Self {
        let store = format!("timeout = '{}ms'\ninstances = {INSTANCES}", timeout.as_millis());
        let limits = format!(
            "[limits.greedy]\nper = 'greedy'\nrate = '{LIMIT}/hour'\n[limits.metered]\nper = 'user'\nrate = '1000000/hour'"
        );
        let instances: Vec<_> = (0..INSTANCES).map(|_| Instance::start(url, &store, &limits)).collect();
        for client in 0..CLIENTS {
            wait_until("a greedy client has used its limit", || {
                let decision = instances[0].check(&request(client, true).cost(LIMIT as u64));
                !decision.allowed() && !decision.degraded()
            });
        }
        let samples = Arc::<Mutex<Vec<Sample>>>::default();
        let sender = |(number, instance): (usize, &Instance)| {
            instance.runtime.spawn(send(number, instance.limiter.clone(), samples.clone()))
        };
        let traffic = Self { senders: instances.iter().enumerate().map(sender).collect(), instances, samples };
        traffic.back_on_redis(Instant::now());
        traffic
    }

    /// Returns when every instance has decided for every client a few more times.
    pub(crate) fn flow(&self) {
        let from = Instant::now();
        wait_until("traffic has flowed", || (0..INSTANCES).all(|n| self.metered(n, from).len() >= 6 * CLIENTS));
    }

    /// To be called as soon as Redis is able to serve.
    pub(crate) fn finish(mut self) -> Report {
        let able = Instant::now();
        let recovery = self.back_on_redis(able) - able;
        self.flow();
        for sender in std::mem::take(&mut self.senders) {
            sender.abort();
            self.instances[0].run(sender).unwrap_err();
        }
        wait_until("every request is answered", || self.samples.lock().unwrap().iter().all(|s| s.answer.is_some()));

        let samples = self.samples.lock().unwrap();
        let answers = || samples.iter().filter_map(|sample| sample.answer);
        let of = |client, greedy| samples.iter().filter(move |s| (s.client, s.greedy) == (client, greedy));
        let of = |client, greedy| of(client, greedy).filter_map(|sample| sample.answer);
        let counted: Vec<_> = (0..CLIENTS).map(|client| self.instances[0].used(&user(client))[0] as usize).collect();
        let on_redis = |client| of(client, false).filter(|(_, _, degraded)| !degraded).count();
        Report {
            requests: samples.len(),
            degraded: answers().filter(|(_, _, degraded)| *degraded).count(),
            worst_wait: answers().map(|(wait, ..)| wait).max().unwrap(),
            recovery,
            beyond_limit: (0..CLIENTS).map(|n| of(n, true).filter(|(_, admitted, _)| *admitted).count()).max().unwrap(),
            charged_twice: (0..CLIENTS).map(|n| counted[n].saturating_sub(of(n, false).count())).max().unwrap(),
            forgotten: (0..CLIENTS).map(|n| on_redis(n).saturating_sub(counted[n])).sum(),
        }
    }

    /// When the last instance began to decide on Redis for every client in a row.
    fn back_on_redis(&self, from: Instant) -> Instant {
        let back = |instance| {
            let samples = self.metered(instance, from);
            let on_redis = |sample: &Sample| matches!(sample.answer, Some((_, _, false)));
            samples.windows(CLIENTS).find(|run| run.iter().all(on_redis)).map(|run| run[0].sent)
        };
        wait_until("every instance is on Redis", || (0..INSTANCES).all(|instance| back(instance).is_some()));
        (0..INSTANCES).filter_map(back).max().unwrap()
    }

    fn metered(&self, instance: usize, from: Instant) -> Vec<Sample> {
        let wanted = |s: &&Sample| s.instance == instance && !s.greedy && s.sent >= from && s.answer.is_some();
        self.samples.lock().unwrap().iter().filter(wanted).copied().collect()
    }
}

fn request(client: usize, greedy: bool) -> Request<'static> {
    if greedy { Request::new().with("greedy", client.to_string()) } else { user(client) }
}

/// Sends at a fixed pace, whether or not earlier requests have been answered.
async fn send(instance: usize, limiter: Limiter, samples: Arc<Mutex<Vec<Sample>>>) {
    let mut pace = tokio::time::interval(INTERVAL);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for client in (0..CLIENTS).cycle() {
        pace.tick().await;
        for greedy in [false, true] {
            let (limiter, samples, sent) = (limiter.clone(), samples.clone(), Instant::now());
            let place = {
                let mut samples = samples.lock().unwrap();
                samples.push(Sample { instance, client, greedy, sent, answer: None });
                samples.len() - 1
            };
            tokio::spawn(async move {
                let decision = limiter.check(&request(client, greedy)).await.unwrap();
                let answer = (sent.elapsed(), decision.allowed(), decision.degraded());
                samples.lock().unwrap()[place].answer = Some(answer);
            });
        }
    }
}
