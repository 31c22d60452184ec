//! `on_disconnect = "hold"`: letting the app finish a request whose client has left, with its slots still taken.
//!
//! A server says that a client has left by dropping the request's future, or later its response's body. Whichever is
//! dropped unfinished moves to a task of its own, and takes the request's guard along.

use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Handle;

use super::{HttpPolicy, ResponseBody};
use crate::Decision;

/// How long one request may go on without its client. See [`HttpPolicy::hold`].
#[doc(hidden)]
pub struct Hold {
    time: Duration,
    cut_off: Pin<Box<dyn Future<Output = ()> + Send + Sync>>,
}

/// Work that goes on in the background if it is dropped while it has a hold.
pub(super) struct Outlasting<T> {
    work: Option<Pin<Box<T>>>,
    hold: Option<Hold>,
    /// A pointer, so that this type needs none of the bounds that spawning does.
    finish: fn(Pin<Box<T>>) -> BoxFuture<'static, ()>,
}

impl HttpPolicy {
    /// What to run an admitted request under, if one of its limits has `on_disconnect = "hold"`.
    #[doc(hidden)]
    #[inline]
    pub fn hold(&self, decision: &Decision) -> Option<Hold> {
        let time = self.hold_time(decision.ticket()?)?;
        Some(Hold { time, cut_off: Box::pin(std::future::pending()) })
    }
}

impl Hold {
    /// Also gives up on the app when `cut_off` resolves.
    pub fn until(self, cut_off: impl Future<Output = ()> + Send + Sync + 'static) -> Self {
        Self { cut_off: Box::pin(cut_off), ..self }
    }

    /// Awaits `answering`, which owns the request's guard, calls the app and ends with [`HttpPolicy::finish`].
    pub async fn run<F, B, E>(self, answering: Pin<Box<F>>) -> F::Output
    where
        F: Future<Output = Result<Response<ResponseBody<B>>, E>> + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
    {
        let mut answering = Outlasting::new(answering, self, |answering| {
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
        if let (Some(work), Some(Hold { time, cut_off })) = (self.work.take(), self.hold.take())
            && let Ok(runtime) = Handle::try_current()
            && !std::thread::panicking()
        {
            let finishing = (self.finish)(work);
            runtime.spawn(async move {
                tokio::select! {
                    () = finishing => {}
                    () = cut_off => {}
                    () = tokio::time::sleep(time) => {}
                }
            });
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
