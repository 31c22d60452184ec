//! A limiter that stands for one process, driven from blocking tests.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use sluicegate::{Clock, Decision, Limiter, Policy, Request};
use tempfile::NamedTempFile;
use test_servers::{Redis, wait_until};
use tokio::runtime::{Builder, Runtime};
use tracing::Dispatch;

pub(crate) const ALGORITHMS: [&str; 4] = ["sliding-log", "sliding-window", "token-bucket", "fixed-window"];
/// No test on a loaded machine comes near this deadline.
pub(crate) const PATIENT: &str = "timeout = '30s'";

/// A limiter with a runtime and a log of its own.
pub(crate) struct Instance {
    pub(crate) limiter: Limiter,
    pub(crate) runtime: Runtime,
    log: NamedTempFile,
}

impl Instance {
    /// `store` is more lines for the `[store]` table.
    pub(crate) fn start(url: &str, store: &str, limits: &str) -> Self {
        Self::on_clock(url, store, limits, Clock::system())
    }

    pub(crate) fn on_clock(url: &str, store: &str, limits: &str, clock: Clock) -> Self {
        let log = NamedTempFile::new().unwrap();
        let logger = tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::new(log.reopen().unwrap()));
        let logger = Dispatch::new(logger.finish());
        let log_here = move || std::mem::forget(tracing::dispatcher::set_default(&logger));
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().on_thread_start(log_here).build();
        let runtime = runtime.unwrap();
        let limiter = runtime.block_on(async {
            let limiter = Limiter::with_clock(policy(url, store, limits), clock).unwrap();
            limiter.ready().await;
            limiter
        });
        Self { limiter, runtime, log }
    }

    pub(crate) fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub(crate) fn check(&self, request: &Request<'_>) -> Decision {
        self.run(self.limiter.check(request)).unwrap()
    }

    pub(crate) fn peek(&self, request: &Request<'_>) -> Decision {
        self.run(self.limiter.peek(request)).unwrap()
    }

    /// Decides them all at once.
    pub(crate) fn burst(&self, requests: impl IntoIterator<Item = Request<'static>>) -> Vec<Decision> {
        let check = |request| {
            let limiter = self.limiter.clone();
            async move { limiter.check(&request).await.unwrap() }
        };
        self.run(self.runtime.spawn(join_all(requests.into_iter().map(check)))).unwrap()
    }

    /// What each limit, shadows last, has used in Redis.
    #[track_caller]
    pub(crate) fn used(&self, request: &Request<'_>) -> Vec<u64> {
        let mut decision = self.peek(request);
        wait_until("Redis answers", || {
            decision = self.peek(request);
            !decision.degraded()
        });
        decision.limits().chain(decision.shadows()).map(|limit| limit.used()).collect()
    }

    /// Waits until Redis holds this much for the request's only limit.
    #[track_caller]
    pub(crate) fn wait_for_used(&self, request: &Request<'_>, used: u64) {
        wait_until(&format!("Redis holds {used}"), || self.used(request) == [used]);
    }

    /// Waits until the instance has nothing more to tell Redis.
    #[track_caller]
    pub(crate) fn catch_up(&self) {
        self.wait_for_redis();
        assert_eq!(self.run(self.limiter.release_slots(Duration::from_secs(30))), 0);
    }

    #[track_caller]
    pub(crate) fn wait_for_redis(&self) {
        wait_until("the instance is on Redis", || !self.peek(&user("anyone")).degraded());
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, words: &str) {
        wait_until(&format!("the log says {words:?}"), || self.log().contains(words));
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the limiter logged:\n{}", self.log());
        }
    }
}

pub(crate) fn policy(url: &str, store: &str, limits: &str) -> Policy {
    Policy::from_toml(&format!("[store]\nurl = '{url}'\n{store}\n{limits}")).unwrap()
}

/// One limit for each user. `more` is more of its lines.
pub(crate) fn per_user(rate: &str, more: &str) -> String {
    format!("[limits.api]\nper = 'user'\nrate = '{rate}'\n{more}\n")
}

pub(crate) fn user(name: impl ToString) -> Request<'static> {
    Request::new().with("user", name.to_string())
}

pub(crate) fn admitted(decisions: &[Decision]) -> usize {
    decisions.iter().filter(|decision| decision.allowed()).count()
}

pub(crate) fn degraded(decisions: &[Decision]) -> usize {
    decisions.iter().filter(|decision| decision.degraded()).count()
}

/// How often a server has run a command, from a script or not.
pub(crate) fn calls(redis: &Redis, command: &str) -> usize {
    let stats = redis.info(&format!("cmdstat_{command}"));
    stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
}
