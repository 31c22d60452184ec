//! Commands that may wait for a request's turn, and that the wrapper can give up.

use std::convert::identity;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use napi_derive::napi;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc};
use tokio::task::coop::unconstrained;

use crate::answer::encode;

/// The means to give one command up.
#[napi]
#[derive(Default)]
pub struct Wait(Arc<Notify>);

#[napi]
impl Wait {
    /// One that has not been given up.
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the command answer with `null`, unless it has its answer already.
    #[napi(catch_unwind)]
    pub fn give_up(&self) {
        self.0.notify_one();
    }

    pub(crate) fn run<F: Future<Output = String>>(&self, command: F) -> impl Future<Output = String> + use<F> {
        let given_up = self.0.clone();
        async move {
            tokio::select! {
                biased;
                () = given_up.notified() => encode(Ok(())),
                answer = command => answer,
            }
        }
    }
}

/// Runs all such commands in one task. As tasks of their own, the last to be woken would be answered first.
pub(crate) fn spawn_in_order(runtime: &Runtime, work: BoxFuture<'static, ()>) {
    static QUEUE: OnceLock<mpsc::UnboundedSender<BoxFuture<'static, ()>>> = OnceLock::new();
    let queue = QUEUE.get_or_init(|| {
        let (queue, mut arrivals) = mpsc::unbounded_channel();
        let arrivals = stream::poll_fn(move |cx| arrivals.poll_recv(cx));
        runtime.spawn(unconstrained(arrivals.for_each_concurrent(None, identity)));
        queue
    });
    // The task lasts as long as the process.
    let _ = queue.send(work);
}
