//! The one thread on which the addon waits, and the way back from it to the event loop.

use std::future::Future;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use napi::bindgen_prelude::Object;
use napi::{Either, Env};
use tokio::runtime::{Builder, Runtime};

/// An answer, or a promise of one.
pub(crate) type Reply<'env> = Either<String, Object<'env>>;

type Spawn = fn(&Runtime, BoxFuture<'static, ()>);

/// Node does not know of this thread, so it keeps no process alive.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("sluicegate").enable_all().build());

pub(crate) fn get() -> napi::Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| thrown(format!("cannot start the limiter's thread: {error}")))
}

/// The answer itself if it is ready when first polled, as it is with the memory store.
pub(crate) fn now_or_later(env: &Env, work: impl Future<Output = String> + Send + 'static) -> napi::Result<Reply<'_>> {
    now_or_later_by(env, work, spawn)
}

/// The same, with another way to run what is left of it.
pub(crate) fn now_or_later_by(
    env: &Env,
    work: impl Future<Output = String> + Send + 'static,
    spawn: Spawn,
) -> napi::Result<Reply<'_>> {
    let mut work = Box::pin(work);
    let _context = get()?.enter();
    match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => Ok(Either::A(answer)),
        Poll::Pending => later_by(env, work, spawn),
    }
}

/// A promise, which keeps the process alive until it is settled.
pub(crate) fn later(env: &Env, work: impl Future<Output = String> + Send + 'static) -> napi::Result<Reply<'_>> {
    later_by(env, work, spawn)
}

fn later_by(env: &Env, work: impl Future<Output = String> + Send + 'static, spawn: Spawn) -> napi::Result<Reply<'_>> {
    let runtime = get()?;
    let (deferred, promise) = env.create_deferred()?;
    let settle = async move {
        let answer = AssertUnwindSafe(work).catch_unwind().await;
        deferred.resolve(|_| answer.map_err(|_| thrown("the limiter panicked; please report this as a bug")));
    };
    spawn(runtime, settle.boxed());
    Ok(Either::B(promise))
}

fn spawn(runtime: &Runtime, work: BoxFuture<'static, ()>) {
    runtime.spawn(work);
}

pub(crate) fn thrown(message: impl ToString) -> napi::Error {
    napi::Error::from_reason(message.to_string())
}
