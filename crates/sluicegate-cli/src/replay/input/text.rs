//! The common and combined log formats, as nginx, Apache, morgan and Traefik write them.

use std::borrow::Cow;

use super::cut::Cut;
use super::field::{Field, Fields};

const NOT_A_LOG_LINE: &str = "it is neither JSON nor in the common or combined format";

/// `address - user [time] "request" status bytes "referer" "user agent" "forwarded for"`, which may end after the request.
pub(super) struct Line<'a> {
    host: Option<&'a str>,
    address: &'a str,
    user: &'a str,
    time: &'a str,
    request: &'a str,
    /// From the status on. Most replays need little of it, so it is split on demand.
    rest: &'a str,
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Host,
    Address,
    User,
    Time,
    Request,
    /// By its place after the request.
    Bare(usize),
    /// By its place among those in quotes after the request.
    Quoted(usize),
}

impl Part {
    /// The names are nginx's.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "host" => Self::Host,
            "remote_addr" => Self::Address,
            "remote_user" => Self::User,
            "time_local" => Self::Time,
            "request" => Self::Request,
            "status" => Self::Bare(0),
            "body_bytes_sent" => Self::Bare(1),
            "http_referer" => Self::Quoted(0),
            "http_user_agent" => Self::Quoted(1),
            "http_x_forwarded_for" => Self::Quoted(2),
            _ => return None,
        })
    }
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self, &'static str> {
        let (head, tail) = line.cut(b'"').ok_or(NOT_A_LOG_LINE)?;
        // Apache writes an empty user name as two quotes.
        let (head, tail) = match tail.strip_prefix('"').and_then(|after| after.cut(b'"')) {
            Some((_, tail)) if !head.contains(']') => (&line[..line.len() - tail.len() - 1], tail),
            _ => (head, tail),
        };
        let (who, time) =
            head.trim_end().strip_suffix(']').and_then(|head| head.cut_last(b'[')).ok_or(NOT_A_LOG_LINE)?;
        let (request, rest) = until_quote(tail).ok_or("it is cut off inside its request")?;
        let (host, address, user) = split_client(who.trim_end()).ok_or(NOT_A_LOG_LINE)?;
        Ok(Self { host, address, user: user.trim_matches('"'), time, request, rest })
    }

    fn quoted(&self, index: usize) -> Option<&'a str> {
        let mut rest = self.rest;
        let mut fields = std::iter::from_fn(|| {
            let (field, after) = until_quote(rest.cut(b'"')?.1)?;
            rest = after;
            Some(field)
        });
        fields.nth(index)
    }
}

impl Fields for Line<'_> {
    #[inline]
    fn get(&self, field: &Field) -> Option<Cow<'_, str>> {
        let value = match field.in_text? {
            Part::Host => self.host,
            Part::Address => Some(self.address),
            Part::User => Some(self.user),
            Part::Time => Some(self.time),
            Part::Request => Some(self.request),
            Part::Bare(index) => self.rest.split_ascii_whitespace().nth(index),
            Part::Quoted(index) => self.quoted(index),
        };
        value.map(Cow::Borrowed)
    }
}

/// The virtual host, the address and the user.
///
/// Words before the address are Apache's virtual host, the start of a forwarded list, or a prefix from syslog or Docker.
fn split_client(who: &str) -> Option<(Option<&str>, &str, &str)> {
    // Most lines have no user, and this spares them the search.
    let anonymous = who.strip_suffix(" - -").map(|before| (before, "-"));
    let (before, user) = match anonymous.or_else(|| who.split_once(" - ")) {
        Some(parts) => parts,
        // The second word is seldom anything but a dash.
        None => {
            let (before, user) = who.rsplit_once(char::is_whitespace)?;
            (before.trim_end().rsplit_once(char::is_whitespace)?.0, user)
        }
    };
    let mut words = before.split_ascii_whitespace().rev();
    let address = words.next()?;
    let host = words.next().filter(|word| !word.ends_with([',', '|', ':']) && words.next().is_none());
    Some((host, address, user.trim()))
}

/// What comes before and after the first quote that is not escaped.
fn until_quote(text: &str) -> Option<(&str, &str)> {
    let is_escaped = |before: &str| before.bytes().rev().take_while(|b| *b == b'\\').count() % 2 == 1;
    let (mut before, mut after) = text.cut(b'"')?;
    while is_escaped(before) {
        (before, after) = after.cut(b'"')?;
    }
    Some((&text[..text.len() - after.len() - 1], after))
}
