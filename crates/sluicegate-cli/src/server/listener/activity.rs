//! Times a connection out by looking at it now and then, so that a request sets no timer and reads no clock.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Version;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Sleep, sleep};

use super::Bounds;

/// For how long a closing connection's input is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// What has happened on one connection.
#[derive(Default)]
pub(super) struct Activity {
    in_flight: AtomicU32,
    /// A request has begun since the watchdog last looked.
    began: AtomicBool,
    /// A byte has gone either way since the watchdog last looked.
    moved: AtomicBool,
    /// The last bytes to move were ours, so the client owes us nothing.
    answered: AtomicBool,
    /// HTTP/2 sends frames between requests, which are not the start of one.
    multiplexed: AtomicBool,
    /// It was closed between requests, with nothing on its way to us.
    dismissed: AtomicBool,
}

/// A request, from its headers to the end of its response.
pub(super) struct InFlight(Arc<Activity>);

impl Activity {
    pub(super) fn begin(self: &Arc<Self>, version: Version) -> InFlight {
        self.in_flight.fetch_add(1, Relaxed);
        self.began.store(true, Relaxed);
        self.multiplexed.store(version == Version::HTTP_2, Relaxed);
        InFlight(self.clone())
    }

    /// Notes that the server, and not the end of an exchange, is closing the connection.
    pub(super) fn dismiss(&self) {
        self.dismissed.store(self.in_flight.load(Relaxed) == 0, Relaxed);
    }

    fn record(&self, ours: bool) {
        self.moved.store(true, Relaxed);
        self.answered.store(ours, Relaxed);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

pub(super) enum Finding {
    /// Close it politely.
    Spare,
    /// Cut it off.
    Stalled,
}

pub(super) struct Watchdog<'a> {
    activity: &'a Activity,
    bounds: Bounds,
    /// For how long no byte has moved, at least.
    quiet: Duration,
    /// For how long a request's headers have been awaited, at least.
    awaiting_head: Option<Duration>,
    was_idle: bool,
}

impl<'a> Watchdog<'a> {
    pub(super) fn new(activity: &'a Activity, bounds: Bounds) -> Self {
        Self { activity, bounds, quiet: Duration::ZERO, awaiting_head: Some(Duration::ZERO), was_idle: true }
    }

    /// Returns when the connection should close: never early, and late by a fifth of the shorter timeout at most.
    pub(super) async fn wait(&mut self, port_is_full: impl Fn() -> bool) -> Finding {
        let Bounds { header_timeout, idle_timeout, stall_timeout, .. } = self.bounds;
        let pause = header_timeout.min(idle_timeout) / 5;
        loop {
            tokio::time::sleep(pause).await;
            let Activity { in_flight, began, moved, answered, multiplexed, .. } = self.activity;
            let is_idle = in_flight.load(Relaxed) == 0;
            let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
            let began = began.swap(false, Relaxed);
            // HTTP/2's pings must not keep a connection that has no use.
            let is_chatter = is_idle && was_idle && !began && multiplexed.load(Relaxed);
            self.quiet = if moved.swap(false, Relaxed) && !is_chatter { Duration::ZERO } else { self.quiet + pause };
            let head_has_started = is_idle && !answered.load(Relaxed) && !multiplexed.load(Relaxed);
            self.awaiting_head = match self.awaiting_head {
                Some(waited) if !began => Some(waited + pause),
                _ => head_has_started.then_some(Duration::ZERO),
            };
            // An idle one is first asked to go, and has a while to do so.
            let longest_quiet = if is_idle { stall_timeout + header_timeout } else { stall_timeout };
            if self.awaiting_head >= Some(header_timeout) || self.quiet >= longest_quiet {
                return Finding::Stalled;
            }
            let patience = if port_is_full() { pause } else { idle_timeout };
            if is_idle && self.awaiting_head.is_none() && self.quiet >= patience {
                return Finding::Spare;
            }
        }
    }
}

/// A socket that reports its traffic. It keeps its place under the cap even after an upgrade takes it from hyper.
pub(super) struct Watched {
    stream: TcpStream,
    activity: Arc<Activity>,
    lingering: Option<Pin<Box<Sleep>>>,
    _place: OwnedSemaphorePermit,
}

impl Watched {
    pub(super) fn new(stream: TcpStream, activity: Arc<Activity>, place: OwnedSemaphorePermit) -> Self {
        Self { stream, activity, lingering: None, _place: place }
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buf));
        self.activity.record(false);
        Poll::Ready(read)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, buf));
        self.activity.record(true);
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Closing with input unread sends a reset, which can reach the client before it has read its 429 or 431. So this
    /// waits for the client to close too (RFC 9112, section 9.6).
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, activity, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let deadline = lingering.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        while !activity.dismissed.load(Relaxed) && deadline.as_mut().poll(cx).is_pending() {
            let mut unwanted = [MaybeUninit::uninit(); 16 << 10];
            let mut unwanted = ReadBuf::uninit(&mut unwanted);
            ready!(Pin::new(&mut *stream).poll_read(cx, &mut unwanted))?;
            if unwanted.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

pin_project! {
    /// A response body that keeps its request in flight.
    pub(super) struct Busy<B> {
        #[pin]
        body: B,
        request: InFlight,
    }
}

impl<B> Busy<B> {
    pub(super) fn new(body: B, request: InFlight) -> Self {
        Self { body, request }
    }
}

impl<B: Body> Body for Busy<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.project().body.poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
