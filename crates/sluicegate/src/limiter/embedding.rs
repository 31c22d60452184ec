//! What the binary and the npm package need of a limiter beyond its public API. None of it is a promise.

use std::time::Duration;

use tokio::time::Instant;

use super::Limiter;
use super::attributes::Scope;
use super::named::Named;
use crate::policy::Subject;
use crate::{Error, Request};

#[doc(hidden)]
impl Limiter {
    /// The warnings of mistakes in calling code that have not been taken yet, each with its code. They were logged too.
    pub fn take_mistakes(&self) -> Vec<(&'static str, String)> {
        self.0.compiled.load().mistakes.take()
    }

    /// Each limit that counts by this client's attributes, with a number that stands for the client in this process.
    pub fn counted_as(&self, client: &Request<'_>) -> Result<Vec<(String, u128)>, Error> {
        self.with_attributes(client, Scope::Needed, |compiled, attributes| {
            let own = compiled.limits.iter().filter(|limit| limit.missing(attributes).is_none());
            own.map(|limit| (limit.limit.name.to_string(), attributes.fingerprint_of(&limit.per).bits())).collect()
        })
    }

    /// Whether the policy reads `route`, and if so, whether it has patterns of its own to give it.
    pub fn reads_route(&self) -> Option<bool> {
        let compiled = self.0.compiled.load();
        compiled.slots.route.map(|_| !compiled.policy.routes.is_empty())
    }

    /// Whether the policy's own patterns give this path its `route`.
    pub fn has_route_for(&self, path: &str) -> bool {
        if self.reads_route() != Some(true) {
            return false;
        }
        let request = Request::new().with(crate::policy::names::PATH, crate::policy::sent_path(path));
        let has_route = self.with_attributes(&request, Scope::Needed, |compiled, attributes| {
            let route = compiled.slots.route.and_then(|slot| attributes.value(&slot));
            compiled.policy.routes.iter().any(|own| Some(own.as_str()) == route)
        });
        has_route.unwrap_or(false)
    }

    /// The same as [`ban`](Self::ban), and says why the ban may stop nobody, if it may.
    #[cfg(feature = "metrics")]
    pub async fn ban_and_advise(&self, attribute: &str, value: &str, time: Duration) -> Result<Option<String>, Error> {
        let advice = self.ban_advice(attribute, value).await;
        self.ban(attribute, value, time).await.map(|()| advice)
    }

    /// The same as [`unban`](Self::unban), and says whether there was a ban.
    pub async fn lift_bans(&self, client: &Request<'_>) -> Result<bool, Error> {
        Ok(!self.unban_named(&Named::literally(client), false).await?.0.is_empty())
    }

    /// Has the requests that wait ask again, since a test has moved the clock.
    pub fn wake_waiters(&self) {
        self.0.shared.lines.wake_all();
    }

    /// Tells `each` what the policy makes of each of these attributes of a request: the attribute that supplied the
    /// value, which differs only for a `first_of`, and the value, unmasked.
    pub fn each_part(&self, request: &Request<'_>, names: &[String], mut each: impl FnMut(Option<(&str, &str)>)) {
        let _invalid = self.with_attributes(request, Scope::Needed, |compiled, attributes| {
            for name in names {
                match compiled.slots.find(name) {
                    Some(slot) => each(attributes.part(slot)),
                    None => {
                        let value = request.value(name).map(|value| compiled.policy.normal_value(name, value));
                        each(value.as_deref().map(|value| (name.as_str(), value)));
                    }
                }
            }
        });
    }

    /// Has this limiter keep its traffic and its top clients from now on. One on Redis always does.
    #[cfg(feature = "metrics")]
    pub fn watch(&self) {
        self.0.shared.watched_at(self.now_ms());
    }

    /// Ranks the clients of a peek that a gateway acts on, as if it were a check.
    #[cfg(feature = "metrics")]
    pub fn note_peek(&self, requests: &[Request<'_>], decision: &crate::Decision) {
        self.note_activity(&self.0.compiled.load(), requests, decision);
    }

    /// For a process that stops after `time`: from now on, a request whose turn is later than that is refused.
    pub fn end_waits_within(&self, time: Duration) {
        self.0.shared.lines.lock().stops = Some(Instant::now() + time);
        self.0.shared.lines.wake_all();
    }

    /// Sets how many requests `max_wait` may hold at once, for a server that knows how many connections it has.
    pub fn hold_at_most(&self, requests: usize) {
        self.0.shared.lines.lock().held.most = requests;
    }
}
