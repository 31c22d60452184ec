//! An admitted request, from its decision until the app has answered.

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body::Body;

use crate::http::{HttpPolicy, ResponseBody, Settling, hold};
use crate::{Decision, Guard};

/// A request that the app is answering. If it is dropped, its slots are freed and its estimated cost stands.
#[derive(Debug)]
pub struct Admitted {
    policy: Arc<HttpPolicy>,
    decision: Decision,
    settling: Option<Box<Settling>>,
}

impl HttpPolicy {
    /// Has `app` answer an admitted request, and keeps its ticket open meanwhile.
    ///
    /// Under `on_disconnect = "hold"` the app goes on if this is dropped, until it is done or `cut_off` resolves. Under
    /// a price with `actual` it goes on even then, or a client could keep the cost from being read by stalling.
    pub async fn serve<F, B, E>(
        self: Arc<Self>,
        decision: Decision,
        cut_off: impl Future<Output = ()> + Send + Sync + 'static,
        app: impl FnOnce(Admitted) -> F,
    ) -> F::Output
    where
        F: Future<Output = Result<Response<ResponseBody<B>>, E>> + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
    {
        let guard = decision.ticket().map(|ticket| self.limiter.guard(ticket.clone()));
        let settling = guard.map(|guard| Settling::new(self.clone(), guard, decision.prices.as_deref()));
        let (hold_time, awaits_cost) = (settling.as_ref().and_then(|own| own.hold_time()), decision.prices.is_some());
        let admitted = Admitted { policy: self, decision, settling };
        let Some(time) = hold_time else { return app(admitted).await };
        let interrupted = async move {
            cut_off.await;
            if awaits_cost {
                pending::<()>().await;
            }
        };
        let give_up = async move { tokio::time::timeout(time, interrupted).await.unwrap_or_default() };
        hold::run(Box::pin(app(admitted)), Box::pin(give_up)).await
    }
}

impl Admitted {
    /// Ends with the app's response. See [`HttpPolicy::finish`].
    pub async fn finish<B: Body>(self, response: Response<B>) -> Response<ResponseBody<B>> {
        self.policy.finish_settling(&self.decision, self.settling, response).await
    }

    /// Ends with the server's own error, such as a proxy's 502, and settles by its status.
    #[doc(hidden)]
    pub async fn fail(mut self, mut error: Response<String>) -> Response<String> {
        if let Some(guard) = self.take_guard(&error) {
            // If the store does not answer, the estimate stands.
            let _ = Box::pin(guard.settle()).await;
        }
        self.policy.write_headers(&self.decision, error.headers_mut());
        error
    }

    /// Records a response, and leaves settling to the caller, as for a WebSocket that outlasts its handshake.
    #[doc(hidden)]
    pub fn take_guard<B>(&mut self, response: &Response<B>) -> Option<Guard> {
        let mut settling = self.settling.take()?;
        settling.set_status(response.status());
        settling.read_headers(response.headers());
        settling.end_body();
        settling.conclude()
    }
}
