//! Choosing events from the log, a page at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::{Event, Events, POLL, shortened, times};
use crate::accounts::{Identity, parse_time};
use crate::clock::system_time;
use crate::policy::spelling;
use crate::request::Text;
use crate::shown::shown;
use crate::store::{Position, Span};
use crate::{Error, Policy};

/// Entries in one read, which holds Redis, or the lock that a decision may need, for under a millisecond.
const PAGE: usize = 500;
const KINDS: [&str; 4] = ["threshold", "ban", "admin", "refusals"];

/// Which events to read with [`Limiter::events`](crate::Limiter::events). With nothing set, it is all of them.
///
/// It deserializes from the body of `POST /v1/admin/events`.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(
    feature = "control",
    derive(schemars::JsonSchema),
    schemars(description = "Which events to read. With nothing set, it is all of them.")
)]
#[serde(try_from = "Json")]
#[must_use]
pub struct EventQuery {
    pub(crate) attributes: Vec<(String, String)>,
    kind: Option<SmolStr>,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
    pub(crate) after: Option<String>,
    /// Only this many of the newest.
    pub(crate) last: Option<usize>,
    pub(crate) follows: bool,
}

/// The reply of `POST /v1/admin/events`.
#[doc(hidden)]
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub struct EventPage {
    /// Oldest first. There may be none, and yet more.
    pub(crate) events: Vec<Event>,
    /// The `after` of the next page.
    pub(crate) next: String,
    /// Whether the log already has more to look through.
    pub(crate) more: bool,
    /// How long to wait at the log's end before asking again, or null if the query's `until` has passed.
    pub(crate) poll_ms: Option<u64>,
}

impl EventQuery {
    /// Every event in the log.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only those about a client with this value of an attribute, or whose account has it. A credential may be in clear
    /// or masked.
    pub fn client(mut self, attribute: &str, value: &str) -> Self {
        self.attributes.push((attribute.to_ascii_lowercase(), value.into()));
        self
    }

    /// Only those that happened at this time or later.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those that happened before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Only those that come after the event with this [id](Event::id), even if that one has left the log.
    pub fn after(self, id: &str) -> Self {
        Self { after: Some(id.into()), ..self }
    }

    /// Waits for new events at the log's end, until the time given to [`until`](Self::until) or for ever.
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    fn start(&self) -> Result<Position, Error> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::input("`since` is later than `until`, so no event could match"));
        }
        let not_an_id = || Error::input("`after` takes an event's `id`, or the `next` of a page");
        self.after.as_deref().map_or(Ok(Position::default()), |id| Position::parse(id).ok_or_else(not_an_id))
    }

    fn matcher(&self, policy: &Policy) -> impl Fn(&Event) -> bool {
        let labels = |(name, value): &(String, String)| {
            // An event may have the value as it is shown, as it was given, or masked for being too long for a name.
            let shown = Identity::new(policy, name, value).map_or_else(|_| SmolStr::default(), |own| own.label);
            let kept = policy.short_label(name, &policy.normal_value(name, value));
            (shortened(name), [shortened(&shown), shortened(value), kept], policy.only_describes(name))
        };
        let wanted: Vec<_> = self.attributes.iter().map(labels).collect();
        move |event| {
            let is_wanted = |places: &[&Value]| {
                wanted.iter().all(|(name, labels, in_any_case)| {
                    let is_it = |own: &str| {
                        labels.iter().any(|label| label == own || (*in_any_case && label.eq_ignore_ascii_case(own)))
                    };
                    places.iter().filter_map(|place| place[name.as_str()].as_str()).any(is_it)
                })
            };
            let [client, account, former, before] =
                ["client", "account", "former_account", "before"].map(|name| event.field(name));
            let mut listed = event.field("clients").as_array().into_iter().flatten();
            let (first, last) = times_of(event);
            self.kind.as_ref().is_none_or(|kind| kind == event.kind())
                && self.since.is_none_or(|since| last >= since)
                && self.until.is_none_or(|until| first < until)
                && (is_wanted(&[client, account, former, &before["attributes"]])
                    || listed.any(|entry| is_wanted(&[&entry["client"], &entry["account"]])))
        }
    }
}

/// The first and last moment that an event tells of. A minute's refusals are logged when it is over.
fn times_of(event: &Event) -> (SystemTime, SystemTime) {
    let time = |name| parse_time(event.field(name).as_str().filter(|_| event.kind() == "refusals")?).ok();
    let minute = time("period_start").zip(time("period_end"));
    minute.map_or((event.time(), event.time()), |(start, end)| (system_time(start), system_time(end.saturating_sub(1))))
}

impl Events {
    /// Events are appended a little after they happen, or long after in an outage, so times cannot narrow the search.
    pub(crate) async fn page(&self, query: &EventQuery, policy: &Policy) -> Result<EventPage, Error> {
        let (start, matches) = (query.start()?, query.matcher(policy));
        let now = system_time(self.0.clock.now_ms());
        let poll = POLL.max(policy.store.poll.unwrap_or_default());
        let poll_ms = query.until.is_none_or(|until| now < until).then_some(poll.as_millis() as u64);
        let Some(last) = query.last else {
            let entries = self.read(Span::After(start), PAGE).await?;
            let next = entries.last().map_or(start, |entry| entry.position).to_string();
            let events = entries.iter().filter_map(Event::read).filter(matches).collect();
            return Ok(EventPage { events, next, more: entries.len() == PAGE, poll_ms });
        };
        let (mut events, mut newest, mut end) = (Vec::new(), start, Position::END);
        let is_everything =
            query.attributes.is_empty() && query.kind.is_none() && query.since.or(query.until).is_none();
        while events.len() < last && end > start {
            let entries = self.read(Span::Before(end), if is_everything { last } else { PAGE }).await?;
            newest = entries.first().map_or(newest, |entry| newest.max(entry.position));
            end = entries.last().map_or(start, |entry| entry.position);
            let unseen = entries.iter().filter(|entry| entry.position > start);
            events.extend(unseen.filter_map(Event::read).filter(&matches));
        }
        events.truncate(last);
        events.reverse();
        Ok(EventPage { events, next: newest.to_string(), more: false, poll_ms })
    }

    /// Hands `take` the events of one type back to a time, newest first, while it wants more. Says whether the log reaches
    /// that far.
    #[cfg(feature = "metrics")]
    pub(crate) async fn back_to(
        &self,
        since: u64,
        kind: &str,
        mut take: impl FnMut(Event) -> bool,
    ) -> Result<bool, Error> {
        let (mut end, mark) = (Position::END, format!(r#""type":"{kind}""#));
        loop {
            let entries = self.read(Span::Before(end), PAGE).await?;
            let Some(oldest) = entries.last().map(|entry| entry.position) else {
                return Ok(end == Position::END || end.number == 1);
            };
            // Most entries need not be parsed.
            let likely = entries.iter().filter(|entry| entry.position.ms >= since && entry.text.contains(&mark));
            if !likely.filter_map(Event::read).filter(|event| event.kind() == kind).all(&mut take) || oldest.ms < since
            {
                return Ok(true);
            }
            end = oldest;
        }
    }
}

/// Leaves out the client's values, which may be credentials.
impl fmt::Debug for EventQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventQuery").field("since", &self.since).field("until", &self.until).finish_non_exhaustive()
    }
}

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "an object such as {\"attributes\": {\"tenant\": \"acme\"}}")]
struct Json {
    /// Only events about a client with these attributes, or whose accounts have them.
    attributes: BTreeMap<String, Text>,
    /// Only events of this type: `threshold`, `ban`, `admin` or `refusals`.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// A date, an ISO 8601 time, a time of day, or an age such as `2h`. Events at this time count.
    since: Option<String>,
    /// Written as `since` is. Events at this time do not count.
    until: Option<String>,
    /// An event's `id`, or the `next` of a page.
    after: Option<String>,
    /// Only this many of the newest.
    #[cfg_attr(feature = "control", schemars(range(min = 1, max = PAGE)))]
    last: Option<usize>,
}

impl TryFrom<Json> for EventQuery {
    type Error = String;

    fn try_from(Json { attributes, kind, since, until, after, last }: Json) -> Result<Self, String> {
        if last.is_some_and(|last| !(1..=PAGE).contains(&last)) {
            return Err(format!("`last` is from 1 to {PAGE}"));
        }
        let [since, until] = times::span(since.as_deref(), until.as_deref())?;
        let known = |kind: String| {
            let unknown =
                || format!("there are no events of the type `{}`; {}", shown(&kind), spelling::advice(&kind, &KINDS));
            KINDS.into_iter().find(|own| spelling::same(own, &kind)).map(SmolStr::from).ok_or_else(unknown)
        };
        let query = Self { kind: kind.map(known).transpose()?, since, until, after, last, ..Self::default() };
        let given = attributes.iter().filter_map(|(name, text)| Some((name, text.0.as_ref()?)));
        Ok(given.fold(query, |query, (name, value)| query.client(name, value)))
    }
}
