//! A client's socket, as hyper reads and writes it.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use super::hang_up;
use super::room::Place;

/// For how long a closing connection's input is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// A socket that reports its traffic. It keeps its place under the cap even after an upgrade takes it from hyper.
pub(super) struct Watched {
    stream: TcpStream,
    place: Arc<Place>,
    lingering: Option<Pin<Box<Sleep>>>,
    hang_up: Option<BoxFuture<'static, ()>>,
}

impl Watched {
    pub(super) fn new(stream: TcpStream, place: Arc<Place>) -> Self {
        Self { stream, place, lingering: None, hang_up: None }
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buf));
        self.place.activity.record(false);
        Poll::Ready(read)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, place, .. } = self.get_mut();
        ready!(place.activity.interim.poll_finish(stream, cx))?;
        let written = ready!(Pin::new(stream).poll_write(cx, buf));
        place.activity.record(true);
        Poll::Ready(written)
    }

    /// hyper flushes whenever its task runs, once it has written all that it has.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, place, hang_up, .. } = self.get_mut();
        if !place.activity.unread.is_waiting() {
            *hang_up = None;
        } else if hang_up.get_or_insert_with(|| hang_up::of(stream)).as_mut().poll(cx).is_ready() {
            *hang_up = None;
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        ready!(place.activity.interim.poll_write(stream, cx))?;
        Pin::new(stream).poll_flush(cx)
    }

    /// Closing with input unread sends a reset, which can reach the client before it has read its 429 or 431. So this
    /// waits for the client to close too (RFC 9112, section 9.6).
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, place, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let deadline = lingering.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        while !place.activity.is_dismissed() && deadline.as_mut().poll(cx).is_pending() {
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
