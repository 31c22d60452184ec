//! The way of every HTTP request, whichever front door it came by: read, decide, and then reply or serve and settle.

#[cfg(feature = "tower")]
pub(super) mod admitted;

use http::Response;

use super::{Caller, HttpPolicy, Incoming, Rejection};
use crate::{Decision, Request};

impl HttpPolicy {
    /// Reads a request's attributes, lets `complete` add what only the server knows, and checks it.
    ///
    /// Under a limit with `max_wait`, it waits for the request's turn.
    pub async fn decide<'a>(
        &'a self,
        incoming: &Incoming<'a>,
        complete: impl FnOnce(Request<'a>) -> Result<Request<'a>, Rejection>,
    ) -> Result<Decision, Rejection> {
        let request = self.priced(complete(self.request(incoming).await?)?, incoming)?;
        Ok(self.limiter.check_in_turn(&request).await?)
    }

    /// Decides for a gateway, which tells nobody how the request ends and has too short a timeout to wait for its turn.
    #[doc(hidden)]
    pub async fn decide_for_gateway(&self, incoming: &Incoming<'_>) -> Result<Decision, Rejection> {
        let request = self.priced(self.request(incoming).await?.without_ticket(), incoming)?;
        Ok(self.limiter.check(&request).await?)
    }

    #[inline]
    fn priced<'a>(&self, mut request: Request<'a>, incoming: &Incoming<'_>) -> Result<Request<'a>, Rejection> {
        if !self.variable_prices.is_empty() {
            // The server may have made a request of its own.
            request.size = incoming.size();
            if !request.ticketless {
                self.check_priced_body(incoming)?;
            }
        }
        Ok(request)
    }

    /// The limiter's own response: a refusal, an error, or for an admitted request an empty 200 with its headers.
    pub fn reply(&self, decided: Result<&Decision, &Rejection>, caller: Caller) -> Response<String> {
        match decided {
            Ok(decision) if decision.allowed() => {
                let mut response = Response::default();
                self.write_headers(decision, response.headers_mut());
                response
            }
            Ok(decision) => caller.refusal(decision, self.refusal(decision)),
            Err(rejection) => caller.error(self.rejection(rejection)),
        }
    }
}
