//! Reading the event log, and the events that refusals make.

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;

use super::Limiter;
use super::attributes::Scope;
use crate::events::{Detail, EventPage, Labels, Refusal, Subject, Time};
use crate::store::{DecidedBy, short};
use crate::{Decision, Error, ErrorKind, Event, EventQuery, LimitDecision, Reason, Request};

/// Of the names and values in an event's `account`.
const MAX_ACCOUNT_BYTES: usize = 400;

/// How far a stream of events has got.
struct Reader {
    limiter: Limiter,
    query: EventQuery,
    grown: watch::Receiver<()>,
    is_at_end: bool,
}

impl Limiter {
    /// The events in the store's log, oldest first, from every instance.
    ///
    /// An error ends the stream, unless the query [follows](EventQuery::follow) and the store is only away. Following
    /// needs a tokio runtime.
    ///
    /// ```
    /// use futures_util::TryStreamExt;
    /// use sluicegate::{Account, EventQuery, Limiter};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let limiter = Limiter::new("limits.api = { per = 'tenant', rate = '60/min' }".parse()?)?;
    /// limiter.accounts().set("tenant", "acme", Account::new().with("tier", "pro")).await?;
    ///
    /// let mut events = limiter.events(EventQuery::new().client("tenant", "acme"));
    /// while let Some(event) = events.try_next().await? {
    ///     assert_eq!((event.kind(), event.field("action").as_str()), ("admin", Some("account.set")));
    /// }
    /// # Ok(()) }
    /// ```
    pub fn events(&self, query: EventQuery) -> impl Stream<Item = Result<Event, Error>> + Send + Unpin + use<> {
        let reader = Reader { limiter: self.clone(), query, grown: self.0.shared.events.watch(), is_at_end: false };
        let pages = stream::unfold(Some(reader), async |reader| Some(reader?.next_page().await));
        Box::pin(pages.flat_map(stream::iter))
    }

    /// One page of [`events`](Self::events), for the admin API and the npm package.
    #[doc(hidden)]
    pub async fn event_page(&self, query: &EventQuery) -> Result<EventPage, Error> {
        self.0.shared.events.page(query, &self.policy()).await
    }

    #[cfg(all(feature = "metrics", any(feature = "redis", feature = "webhook")))]
    pub(crate) fn event_log(&self) -> &crate::events::Events {
        &self.0.shared.events
    }

    /// Counts a refused request towards its minute, and tells of a ban that it began.
    #[cold]
    pub(super) fn note_refusal(&self, requests: &[Request<'_>], decision: &Decision) {
        let events = &self.0.shared.events;
        decision.block.inspect(|block| self.note_barred(requests, *block, decision.at_ms));
        let is_clients_doing = |limit: &&LimitDecision| limit.verdict.decided_by != DecidedBy::FailingClosed;
        for limit in decision.limits().filter(|limit| !limit.allowed()).filter(is_clients_doing) {
            let (name, subject) = (&limit.charge.terms.limit, || self.subject(self.client_under(limit, requests)));
            let reason = limit.reason().unwrap_or(Reason::OverLimit).name();
            let refusal = Refusal { reason, cost: Some(limit.charge.cost), at: decision.at_ms };
            events.refused(limit.counter_id() as u64, refusal, || (Some(name.clone()), subject()));
            if limit.verdict.is_ban_new {
                // Every request of that millisecond says so, on every instance.
                let id = short(
                    blake3::Hasher::new().update(&limit.charge.key.digest).update(&limit.verdict.at.to_le_bytes()),
                );
                let end = decision.at_ms + limit.charge.terms.ban_ms;
                #[cfg(feature = "metrics")]
                let seen = || serde_json::json!(self.seen(requests, Some(limit)));
                #[cfg(not(feature = "metrics"))]
                let seen = serde_json::Value::default;
                let ban = || Detail::Ban { limit: name.clone(), subject: subject(), until: Time(end), seen: seen() };
                events.once(id, end, ban);
            }
        }
    }

    /// A client, with what its accounts add.
    pub(super) fn subject(&self, client: Labels) -> Subject {
        Subject { account: self.account_of(&client), client }
    }

    /// As much as an event has room for. Names are short, and notes and addresses are long, so the longest are left out.
    pub(super) fn account_of(&self, client: &Labels) -> Labels {
        let (policy, client) = (self.policy(), Vec::from_iter(client.iter()));
        let mut added = self.with_directory(|directory| directory.added_to(&policy, &client));
        added.sort_by_key(|(name, label)| name.len() + label.len());
        let fitting = added.iter().scan(MAX_ACCOUNT_BYTES, |room, (name, label)| {
            *room = room.checked_sub(name.len() + label.len())?;
            Some((name.as_str(), label.clone()))
        });
        fitting.collect()
    }

    /// Whose counter this is, of a decision on these requests. It is slow.
    pub(super) fn client_under(&self, limit: &LimitDecision, requests: &[Request<'_>]) -> Labels {
        let request = requests.iter().enumerate().find(|(index, _)| limit.applies_to(*index));
        let labels = request.and_then(|(_, request)| {
            let labels = self.with_attributes(request, Scope::Needed, |compiled, attributes| {
                // By name, since the policy may have changed while Redis decided.
                let own = compiled.limits.iter().find(|own| own.limit.name == limit.name())?;
                let parts = own.parts(attributes);
                Some(parts.map(|(source, value)| (source, compiled.policy.label(source, value))).collect())
            });
            labels.ok()?
        });
        labels.unwrap_or_default()
    }
}

impl Reader {
    /// The next events or an error, and the reader if it goes on.
    async fn next_page(mut self) -> (Vec<Result<Event, Error>>, Option<Self>) {
        if self.is_at_end {
            self.limiter.0.shared.events.news(&mut self.grown).await;
        }
        let follows = self.query.follows;
        match self.limiter.event_page(&self.query).await {
            Ok(EventPage { events, next, more, poll_ms }) => {
                (self.query.after, self.query.last, self.is_at_end) = (Some(next), None, !more);
                (events.into_iter().map(Ok).collect(), (more || follows && poll_ms.is_some()).then_some(self))
            }
            Err(error) => {
                self.is_at_end = true;
                let goes_on = follows && error.kind() == ErrorKind::Store;
                (vec![Err(error)], goes_on.then_some(self))
            }
        }
    }
}
