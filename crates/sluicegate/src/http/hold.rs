//! Letting the app finish a request whose client has left: for `on_disconnect = "hold"`, or to read its true cost.
//!
//! A server says that a client has left by dropping the request's future, or later its response's body. Whichever is
//! dropped unfinished moves to a task of its own, and takes the request's guard along.

use std::pin::{Pin, pin};

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt, select};
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Handle;

use super::ResponseBody;

/// Resolves when the app has gone on for long enough without its client. It is first polled when the client leaves.
type Hold = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// Work that goes on in the background if it is dropped while it has a hold.
pub(super) struct Outlasting<T> {
    work: Option<Pin<Box<T>>>,
    hold: Option<Hold>,
    /// A pointer, so that this type needs none of the bounds that spawning does.
    finish: fn(Pin<Box<T>>) -> BoxFuture<'static, ()>,
}

/// Awaits `answering`, which owns the request's guard.
pub(super) async fn run<F, B, E>(answering: Pin<Box<F>>, hold: Hold) -> F::Output
where
    F: Future<Output = Result<Response<ResponseBody<B>>, E>> + Send + 'static,
    B: Body<Data = Bytes> + Send + 'static,
{
    let mut answering = Outlasting::new(answering, hold, |answering| {
        Box::pin(async move {
            let Some(response) = answering.await.ok() else { return };
            discard(response.into_body()).await;
        })
    });
    let answer = answering.work().await;
    let hold = answering.take_hold();
    Ok(answer?.map(|body| match hold {
        Some(hold) if body.is_settled_later() => {
            ResponseBody::outlasting(Outlasting::new(Box::pin(body), hold, |body| Box::pin(discard(body))))
        }
        _ => body,
    }))
}

impl<T> Outlasting<T> {
    fn new(work: Pin<Box<T>>, hold: Hold, finish: fn(Pin<Box<T>>) -> BoxFuture<'static, ()>) -> Self {
        Self { work: Some(work), hold: Some(hold), finish }
    }

    pub(super) fn get(&self) -> &T {
        self.work.as_ref().expect("only dropping takes it")
    }

    pub(super) fn work(&mut self) -> Pin<&mut T> {
        self.work.as_mut().expect("only dropping takes it").as_mut()
    }

    /// Says that the work is done, so that dropping it starts no task.
    pub(super) fn take_hold(&mut self) -> Option<Hold> {
        self.hold.take()
    }
}

impl<T> Drop for Outlasting<T> {
    fn drop(&mut self) {
        // An app that has panicked is finished, and must not be polled again.
        if let (Some(work), Some(hold)) = (self.work.take(), self.hold.take())
            && let Ok(runtime) = Handle::try_current()
            && !std::thread::panicking()
        {
            // The hold is polled first, since a busy app can use up the task's turn.
            runtime.spawn(select(hold, (self.finish)(work)).map(drop));
        }
    }
}

/// Reads a body to its end, which settles its ticket.
async fn discard(body: impl Body) {
    let mut body = pin!(body);
    while body.frame().await.is_some_and(|frame| frame.is_ok()) {
        // A body that is always ready would otherwise keep this thread, and the hold's timer would never be seen.
        tokio::task::coop::consume_budget().await;
    }
}
