//! Reading the numbers that a request's prices name from its reply, as that passes.

mod events;
mod gzip;
mod json;

use std::sync::Arc;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use smol_str::SmolStr;

use self::events::Events;
use self::gzip::Gzip;
use self::json::{Scanner, Wanted};
use super::body::is_compressed;
use crate::decimal::{Decimal, Total};
use crate::policy::{OpenPrices, Place, Term, UnitPrice};

/// An event may wrap what a whole reply has at its top: OpenAI's responses do so in one, Anthropic's messages in the other.
const WRAPPERS: [&str; 2] = ["response", "message"];
const DAMAGED: Body = Body::Unreadable("is not valid gzip");

pub(super) struct ReplyCosts {
    prices: Vec<Arc<UnitPrice>>,
    /// One for each term of each price, in order.
    values: Vec<Option<Decimal>>,
    body: Body,
    gzip: Option<Box<Gzip>>,
    has_ended: bool,
}

enum Body {
    /// It has not begun, or no price looks in it.
    Unread,
    Json(Scanner),
    Events(Events, Scanner),
    /// With the reason, to follow "the reply".
    Unreadable(&'static str),
}

/// What the reply says under one price.
pub(super) struct Quote<'a> {
    pub(super) price: &'a UnitPrice,
    /// One for each of its terms.
    pub(super) values: &'a [Option<Decimal>],
    /// Whether nothing more of the reply could have changed it.
    pub(super) is_final: bool,
}

impl ReplyCosts {
    pub(super) fn new(OpenPrices(prices): &OpenPrices) -> Self {
        let values = prices.iter().flat_map(|price| &price.actual).map(|_| None).collect();
        Self { prices: prices.clone(), values, body: Body::Unread, gzip: None, has_ended: false }
    }

    /// Goes by the content type, since a plain text that looks like JSON may be the model's own words.
    pub(super) fn begin_body(&mut self, headers: &HeaderMap) {
        if !self.prices.iter().any(|price| price.reads_body()) {
            return;
        }
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        self.gzip = Gzip::of(headers).map(Box::new);
        self.body = match media_type.as_str() {
            _ if is_compressed(headers) && self.gzip.is_none() => {
                Body::Unreadable("is compressed, though the app was asked not to, and not with gzip")
            }
            "text/event-stream" => Body::Events(Events::default(), self.scanner(&WRAPPERS)),
            other if other.contains("json") => Body::Json(self.scanner(&[])),
            _ => Body::Unreadable("has a content type that is neither JSON nor an event stream"),
        };
    }

    pub(super) fn reads_body(&self) -> bool {
        matches!(self.body, Body::Json(_) | Body::Events(..))
    }

    pub(super) fn read_body(&mut self, bytes: &[u8]) {
        if !self.reads_body() {
            return;
        }
        let Some(gzip) = &mut self.gzip else { return self.body.read(bytes, &mut self.values) };
        if gzip.inflate(bytes, |text| self.body.read(text, &mut self.values)).is_err() {
            self.body = DAMAGED;
        }
    }

    pub(super) fn end_body(&mut self) {
        if self.reads_body() && self.gzip.as_mut().is_some_and(|gzip| gzip.end().is_err()) {
            self.body = DAMAGED;
        }
        self.has_ended = true;
    }

    /// Reads headers or trailers, and says whether they had any of the numbers.
    pub(super) fn read_headers(&mut self, headers: &HeaderMap) -> bool {
        let mut found = false;
        for (term, value) in self.prices.iter().flat_map(|price| &price.actual).zip(&mut self.values) {
            let Place::Header(name) = &term.place else { continue };
            let given = headers.get_all(name).iter().filter_map(|line| Decimal::parse(line.to_str().ok()?)).max();
            found |= given.is_some();
            *value = given.or(*value);
        }
        found
    }

    pub(super) fn quotes(&self) -> impl Iterator<Item = Quote<'_>> {
        let (mut values, is_read) = (&self.values[..], self.has_ended && self.fault().is_none());
        self.prices.iter().map(move |price| Quote {
            price,
            values: values.split_off(..price.actual.len()).unwrap_or_default(),
            is_final: is_read || !price.reads_body(),
        })
    }

    /// What kept the body from being read to its end, if anything did.
    pub(super) fn fault(&self) -> Option<&'static str> {
        match self.body {
            Body::Unreadable(reason) => Some(reason),
            Body::Json(_) | Body::Events(..) if !self.has_ended => Some("broke off"),
            _ => None,
        }
    }

    /// Looks for each field at the top, and inside `wrappers` unless its price names that place by itself.
    fn scanner(&self, wrappers: &[&str]) -> Scanner {
        let mut wanted = Vec::new();
        let terms = self.prices.iter().flat_map(|price| price.actual.iter().map(move |term| (price, term)));
        for (slot, (price, term)) in terms.enumerate() {
            let Place::Field(keys) = &term.place else { continue };
            let is_named = |keys: &Vec<SmolStr>| price.actual.iter().any(|own| own.place == Place::Field(keys.clone()));
            let wrapped = wrappers.iter().map(|wrapper| [&[SmolStr::new(wrapper)], &keys[..]].concat());
            let places = wrapped.filter(|keys| !is_named(keys)).chain([keys.clone()]);
            wanted.extend(places.map(|keys| Wanted { keys, slot }));
        }
        Scanner::new(wanted)
    }
}

impl Body {
    fn read(&mut self, text: &[u8], values: &mut [Option<Decimal>]) {
        match self {
            Self::Json(json) => json.read(text, values),
            Self::Events(events, json) => events.read(text, json, values),
            Self::Unread | Self::Unreadable(_) => {}
        }
    }
}

impl Quote<'_> {
    /// The weighted sum, rounded up once. `None` if the reply had none of the numbers; otherwise a missing one is 0.
    pub(super) fn cost(&self) -> Option<u64> {
        let weighted = |(Term { weight, .. }, value): (&Term, &Option<Decimal>)| Some(((*value)?, *weight));
        let mut terms = self.price.actual.iter().zip(self.values).filter_map(weighted).peekable();
        terms.peek()?;
        Some(terms.collect::<Total>().rounded_up())
    }
}
