//! A response on its way from a handler to hyper.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::PLACE;
use super::activity::InFlight;

/// The size of an HTTP/2 frame.
const MAX_PIECE_BYTES: usize = 16 << 10;

pin_project! {
    /// A handler's future, which keeps its request in flight and lets interim responses go first.
    pub(super) struct Answering<F, B> {
        #[pin]
        handler: F,
        response: Option<Response<B>>,
        request: Option<InFlight>,
        is_last: bool,
    }
}

pin_project! {
    /// A response body that keeps its request in flight.
    pub(super) struct Busy<B> {
        #[pin]
        body: B,
        // What is left of a chunk that HTTP/2 gets in pieces.
        rest: Bytes,
        request: InFlight,
    }
}

impl<F, B> Answering<F, B> {
    /// With `is_last`, the response asks its client to reconnect.
    pub(super) fn new(handler: F, request: InFlight, is_last: bool) -> Self {
        Self { handler, response: None, request: Some(request), is_last }
    }
}

impl<F: Future<Output = Response<B>>, B> Future for Answering<F, B> {
    type Output = Result<Response<Busy<B>>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = match this.response.take() {
            Some(response) => response,
            None => ready!(this.handler.poll(cx)),
        };
        let Some(request) = this.request.take_if(|request| request.connection().interim.end_exchange()) else {
            *this.response = Some(response);
            return Poll::Pending;
        };
        if *this.is_last && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Poll::Ready(Ok(response.map(|body| Busy { body, rest: Bytes::new(), request })))
    }
}

impl<B: Body<Data = Bytes>> Body for Busy<B> {
    type Data = Bytes;
    type Error = B::Error;

    /// hyper queues a whole chunk as soon as an HTTP/2 client has room for one byte, and ends the stream's task after
    /// the last. Given small pieces it queues little, and the task stays for the stream's watchdog to reset.
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        if !this.request.connection().is_multiplexed() {
            return this.body.poll_frame(cx);
        }
        if this.rest.is_empty() {
            match ready!(this.body.poll_frame(cx)).map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(chunk))) => *this.rest = chunk,
                Some(Ok(Err(trailers))) => return Poll::Ready(Some(Ok(trailers))),
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            }
        }
        PLACE.with(|stream| stream.activity.note_progress());
        Poll::Ready(Some(Ok(Frame::data(this.rest.split_to(this.rest.len().min(MAX_PIECE_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint() + SizeHint::with_exact(self.rest.len() as u64)
    }
}
