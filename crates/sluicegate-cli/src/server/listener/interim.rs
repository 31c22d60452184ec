//! Interim responses, such as 103 Early Hints, on their way to an HTTP/1.1 client.
//!
//! hyper's server cannot send one. So they are written to the socket while hyper has nothing of its own to write, and
//! the final response is kept from hyper until they have gone.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use futures_util::task::AtomicWaker;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;

/// Past this, more are dropped. They are only hints.
const MAX_QUEUED_BYTES: usize = 64 << 10;

/// One connection's queue.
#[derive(Default)]
pub(crate) struct Interim {
    /// Whether `queue` has bytes, so that writing to the socket need not lock it.
    is_due: AtomicBool,
    queue: Mutex<Queue>,
    connection: AtomicWaker,
}

#[derive(Default)]
struct Queue {
    bytes: BytesMut,
    /// Some have been written, so the rest must come before anything else.
    has_begun: bool,
    exchange: u64,
}

impl Interim {
    /// Numbers the request that is being answered.
    pub(crate) fn exchange(&self) -> u64 {
        self.queue.lock().exchange
    }

    /// Queues one, unless `exchange` already has its final response, as it may when the app answers after a timeout.
    pub(crate) fn send(&self, exchange: u64, status: StatusCode, headers: &HeaderMap) {
        let Queue { bytes, exchange: current, .. } = &mut *self.queue.lock();
        if exchange != *current || bytes.len() >= MAX_QUEUED_BYTES {
            return;
        }
        let reason = status.canonical_reason().unwrap_or_default();
        bytes.extend_from_slice(format!("HTTP/1.1 {} {reason}\r\n", status.as_str()).as_bytes());
        for (name, value) in headers {
            bytes.extend_from_slice(&[name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        bytes.extend_from_slice(b"\r\n");
        self.is_due.store(true, Release);
        self.connection.wake();
    }

    /// Names the calling task as the connection's, to be woken for each interim response.
    pub(super) async fn attend(&self) {
        poll_fn(|cx| {
            self.connection.register(cx.waker());
            Poll::Ready(())
        })
        .await;
    }

    /// Takes no more for this exchange, and says whether all have been written. If not, the final response must wait,
    /// and the connection's task is woken when they have.
    pub(super) fn end_exchange(&self) -> bool {
        let mut queue = self.queue.lock();
        queue.exchange += 1;
        queue.bytes.is_empty()
    }

    /// Writes all that is queued. hyper must have nothing half written.
    pub(super) fn poll_write(&self, stream: &mut TcpStream, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_due.load(Acquire) {
            let mut queue = self.queue.lock();
            while !queue.bytes.is_empty() {
                let written = ready!(Pin::new(&mut *stream).poll_write(cx, &queue.bytes))?;
                queue.bytes.advance(written);
                queue.has_begun = true;
            }
            queue.has_begun = false;
            self.is_due.store(false, Release);
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    /// Completes one that is half written, before hyper writes a `100 Continue` of its own.
    pub(super) fn poll_finish(&self, stream: &mut TcpStream, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_due.load(Acquire) && self.queue.lock().has_begun {
            self.poll_write(stream, cx)
        } else {
            Poll::Ready(Ok(()))
        }
    }
}
