//! Writing records to Redis, so that a write whose caller was told of a failure is either not made or not missed.
//!
//! Redis is first asked for its time, so one that is away or frozen is never sent the write. The write carries a deadline
//! on that clock, and leaves a receipt. If no reply comes, the receipt is looked for once Redis is back. One that is not
//! there is made void in the same step, which stops a write that is still on its way, even one with no deadline.

use std::sync::Arc;

use redis::{Cmd, cmd};
use tokio::sync::oneshot;

use super::{Follower, POLL};
use crate::Error;

/// A receipt is deleted once it has been read, so this only has to outlast an outage.
const RECEIPT_KEPT_MS: u64 = 30 * 24 * 3600 * 1000;
/// A write that Redis turns down as late was held up in this process, and is sent again.
const ATTEMPTS: usize = 3;

// These are scripts, so that Redis refuses them whenever it would refuse the write, and a proxy routes them with it.
const READ_TIME: &str = "#!lua\nlocal time = redis.call('TIME') return time[1] * 1000 + math.floor(time[2] / 1000)";
const READ_NOTHING: &str = "#!lua\nreturn 0";
const READ_OR_VOID_RECEIPT: &str = "#!lua\nreturn redis.call('SET', KEYS[3], 'void', 'NX', 'GET', 'PX', ARGV[1])";
const DELETE_RECEIPT: &str = "#!lua\nreturn redis.call('DEL', KEYS[3])";

/// A value of the first field, which is empty for none.
type Stored = Vec<u8>;

struct Write {
    follower: Arc<Follower>,
    fields: Vec<(String, String)>,
    expected: Option<Stored>,
    receipt: String,
}

enum Failure {
    NotMade(Error),
    InDoubt(Error),
}

impl Follower {
    /// Writes fields and their values, if the first now has the value `expected` or that is not given. Gives the value
    /// that it had.
    ///
    /// `unreported` gets that value instead if the write is made and yet this fails, or is not waited for.
    pub(in crate::accounts) async fn swap(
        self: &Arc<Self>,
        fields: Vec<(String, String)>,
        expected: Option<Stored>,
        unreported: impl FnOnce(Stored) + Send + 'static,
    ) -> Result<Stored, Error> {
        let receipt = format!("{}:{}", self.receipts, hex::encode(crate::random::bytes()?));
        let (write, (reply, outcome)) =
            (Write { follower: self.clone(), fields, expected, receipt }, oneshot::channel());
        self.runtime.spawn(async move {
            if let Some(before) = write.run(reply).await {
                unreported(before);
            }
        });
        outcome.await.map_err(|_| Error::store("the runtime that the limiter was made in has shut down"))?
    }
}

impl Write {
    /// Gives the earlier value if the write was made and `reply` did not say so.
    async fn run(self, reply: oneshot::Sender<Result<Stored, Error>>) -> Option<Stored> {
        match self.send().await {
            Ok(before) => {
                let is_made = self.expected.as_ref().is_none_or(|expected| *expected == before);
                self.conclude(is_made).await;
                reply.send(Ok(before)).err()?.ok().filter(|_| is_made)
            }
            Err(Failure::NotMade(error)) => {
                drop(reply.send(Err(Error::store(format!("the change was not made. {error}")))));
                None
            }
            Err(Failure::InDoubt(error)) => {
                let doubt = "the change may have been made, and if so it will be in the events when Redis is back";
                drop(reply.send(Err(Error::store(format!("{doubt}. {error}")))));
                let before = self.find_out().await?;
                self.conclude(true).await;
                Some(before)
            }
        }
    }

    async fn send(&self) -> Result<Stored, Failure> {
        for _ in 0..ATTEMPTS {
            let deadline = self.deadline().await.map_err(Failure::NotMade)?;
            let mut write = self.script(include_str!("../write.lua"));
            write.arg(deadline.map_or_else(String::new, |deadline| deadline.to_string())).arg(RECEIPT_KEPT_MS);
            write.arg(u8::from(self.expected.is_some())).arg(self.expected.as_deref().unwrap_or_default());
            write.arg(&self.fields);
            if let Some(before) = self.follower.query(write).await.map_err(Failure::InDoubt)? {
                return Ok(before);
            }
        }
        Err(Failure::NotMade(Error::store("Redis ran the write too late each time; it is safe to try again")))
    }

    /// When a command that is sent now will be given up on. With the caller's clock there is no telling.
    async fn deadline(&self) -> Result<Option<u64>, Error> {
        let allowance = self.follower.link.allowance_on_redis_clock();
        let now: u64 = self.follower.query(self.script(allowance.map_or(READ_NOTHING, |_| READ_TIME))).await?;
        Ok(allowance.map(|allowance| now + allowance.as_millis() as u64))
    }

    /// Waits for Redis for as long as the store is open, and gives the earlier value if the write was made.
    async fn find_out(&self) -> Option<Stored> {
        let mut read = self.script(READ_OR_VOID_RECEIPT);
        read.arg(RECEIPT_KEPT_MS);
        while !self.follower.link.is_closed() {
            if let Ok(receipt) = self.follower.query::<Option<Vec<u8>>>(read.clone()).await {
                let before = receipt.and_then(|receipt| Some(receipt.strip_prefix(b"+")?.to_vec()));
                let outcome = if before.is_some() { "was made" } else { "was not made" };
                tracing::info!("a change to an account, a ban or a pause that Redis did not answer {outcome}");
                return before;
            }
            self.follower.link.next_poll(POLL, false).await;
        }
        None
    }

    /// The caller's next request should meet the change. If this fails, the next poll brings it, and the receipt expires.
    async fn conclude(&self, has_receipt: bool) {
        if self.follower.catch_up().await.is_ok() && has_receipt {
            drop(self.follower.query::<()>(self.script(DELETE_RECEIPT)).await);
        }
    }

    fn script(&self, source: &str) -> Cmd {
        let mut script = cmd("EVAL");
        script.arg(source).arg(3).arg(&self.follower.records).arg(&self.follower.changes).arg(&self.receipt);
        script
    }
}
