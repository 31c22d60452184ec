//! Reading the start of a request's body, and giving it back.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::{HttpPolicy, Incoming};

/// A request's body as it was sent, of which the [start](Self::start) may have been read.
pub struct RequestBody<B: Body> {
    start: Bytes,
    /// The trailers or the error that ended the reading.
    last: Option<Box<Result<Frame<Bytes>, B::Error>>>,
    rest: Option<B>,
}

impl HttpPolicy {
    /// Reads as much of a body as the limits on this request need, which is usually nothing.
    ///
    /// It waits for as long as the client takes, so put a timeout around it.
    pub async fn read_body<B>(&self, incoming: &Incoming<'_>, body: B) -> RequestBody<B>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        match self.body_limit(incoming) {
            Some(limit) => RequestBody::read(body, limit).await,
            None => RequestBody { start: Bytes::new(), last: None, rest: Some(body) },
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> RequestBody<B> {
    /// What was read, for [`Incoming::body`].
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// Puts another text in place of a body that was read whole.
    pub(super) fn replace(&mut self, text: String) {
        self.start = text.into();
    }

    /// Reads to the end, or until there is more than `limit`.
    pub(super) async fn read(mut body: B, limit: usize) -> Self {
        let mut start = BytesMut::new();
        while start.len() <= limit {
            let last = match body.frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => {
                    start.extend_from_slice(&data);
                    continue;
                }
                Some(Ok(Err(trailers))) => Some(Ok(trailers)),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            };
            return Self { start: start.freeze(), last: last.map(Box::new), rest: None };
        }
        Self { start: start.freeze(), last: None, rest: Some(body) }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(cx),
            None => Poll::Ready(self.last.take().map(|last| *last)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.last.is_none() && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Some(rest) => rest.size_hint(),
            // With an exact length, a body that broke off would pass for a whole one, and trailers would be dropped.
            None if self.last.is_some() => SizeHint::new(),
            None => SizeHint::with_exact(0),
        };
        rest + SizeHint::with_exact(self.start.len() as u64)
    }
}

impl<B: Body> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("read", &self.start.len()).finish_non_exhaustive()
    }
}
