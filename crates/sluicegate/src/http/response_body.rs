//! Completing the response to an admitted request, and holding its ticket while the body is sent.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::hold::Outlasting;
use super::{HttpPolicy, Settling};
use crate::algorithm::Algorithm;
use crate::cost::Cost;
use crate::ticket::Item;
use crate::{Decision, Guard, LimitInfo, Settlement, Ticket};

pin_project! {
    /// A refusal's text, or the app's own body, which settles its request's ticket when it ends or is dropped.
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        text: Bytes,
        held: Option<Box<Settling>>,
        // In place of all the above, a body that is read to its end even if this one is dropped.
        outlasting: Option<Box<Outlasting<ResponseBody<B>>>>,
    }
}

impl HttpPolicy {
    /// Adds the rate-limit headers to the app's response, and settles the request's ticket.
    ///
    /// A ticket is held until the body ends if it has slots, or if the body may yet bring its cost. Any other
    /// is settled here, so that the client's next request finds the refund made. A [`Settlement`] in the response's
    /// extensions gives the cost as a `cost_header` would.
    pub async fn finish<B: Body>(
        self: &Arc<Self>,
        decision: &Decision,
        guard: Option<Guard>,
        response: Response<B>,
    ) -> Response<ResponseBody<B>> {
        let settling = guard.map(|guard| Settling::new(self.clone(), guard, decision.prices.as_deref()));
        self.finish_settling(decision, settling, response).await
    }

    pub(super) async fn finish_settling<B: Body>(
        &self,
        decision: &Decision,
        settling: Option<Box<Settling>>,
        mut response: Response<B>,
    ) -> Response<ResponseBody<B>> {
        self.write_headers(decision, response.headers_mut());
        let mut held = None;
        if let Some(mut settling) = settling {
            settling.set_status(response.status());
            settling.begin_body(response.headers());
            let mut costed = settling.read_headers(response.headers());
            for (unit, amount) in response.extensions().get::<Settlement>().iter().flat_map(|given| given.cost.iter()) {
                settling.set_cost(unit, amount);
                costed = true;
            }
            let may_cost_later = !costed && response.body().size_hint().exact().is_none();
            if settling.reads_body() && !response.body().is_end_stream()
                || decision.ticket().is_some_and(|ticket| self.outlasts_head(ticket, may_cost_later))
            {
                held = Some(settling);
            } else {
                settling.end_body();
                // If the store does not answer, the estimate stands. Boxed, so that other requests do not carry it.
                let _ = Box::pin(settling.settle()).await;
            }
        }
        response.map(|body| ResponseBody { inner: Some(body), text: Bytes::new(), held, outlasting: None })
    }

    /// Whether an item of the ticket needs more than the head of a response.
    fn outlasts_head(&self, ticket: &Ticket, may_cost_later: bool) -> bool {
        let is_only_for_refund = |item: &Item| {
            let reads_cost = self.policy.limit(&item.limit).is_some_and(LimitInfo::reads_cost_header);
            !item.refund_on.is_empty() && item.unit == Cost::REQUESTS && !reads_cost
        };
        let holds_slot = |item: &Item| item.rule.algorithm == Algorithm::Concurrency;
        ticket.items().any(|item| holds_slot(item) || may_cost_later && !is_only_for_refund(item))
    }
}

impl<B: Body<Data = Bytes>> ResponseBody<B> {
    pub(super) fn outlasting(body: Outlasting<Self>) -> Self {
        Self { inner: None, text: Bytes::new(), held: None, outlasting: Some(Box::new(body)) }
    }

    /// Whether its ticket waits for more of it.
    pub(super) fn is_settled_later(&self) -> bool {
        self.held.is_some() && !self.is_end_stream()
    }
}

impl<B> From<String> for ResponseBody<B> {
    fn from(text: String) -> Self {
        Self { inner: None, text: text.into(), held: None, outlasting: None }
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        if let Some(body) = this.outlasting {
            let frame = body.work().poll_frame(cx);
            if !body.get().is_settled_later() {
                body.take_hold();
            }
            return frame;
        }
        let Some(mut inner) = this.inner.as_pin_mut() else {
            return Poll::Ready((!this.text.is_empty()).then(|| Ok(Frame::data(std::mem::take(this.text)))));
        };
        let frame = ready!(inner.as_mut().poll_frame(cx));
        if let Some(held) = this.held {
            let sent = frame.as_ref().and_then(|frame| frame.as_ref().ok());
            if let Some(data) = sent.and_then(Frame::data_ref) {
                held.read_body(data);
            } else if let Some(trailers) = sent.and_then(Frame::trailers_ref) {
                held.read_headers(trailers);
            }
            // Before the last frame is written, so that a client which has it all finds its slot free.
            if !sent.is_some_and(Frame::is_data) || inner.is_end_stream() {
                if !matches!(frame, Some(Err(_))) {
                    held.end_body();
                }
                *this.held = None;
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        match &self.outlasting {
            Some(body) => body.get().is_end_stream(),
            None => self.inner.as_ref().map_or(self.text.is_empty(), B::is_end_stream),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.outlasting {
            Some(body) => body.get().size_hint(),
            None => self.inner.as_ref().map_or(SizeHint::with_exact(self.text.len() as u64), B::size_hint),
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = self.outlasting.as_ref().map_or(self, |body| body.get());
        f.debug_struct("ResponseBody").field("holds_ticket", &body.held.is_some()).finish_non_exhaustive()
    }
}
