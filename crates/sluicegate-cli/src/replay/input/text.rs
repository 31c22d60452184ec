//! The common and combined log formats, as nginx, Apache, morgan and Traefik write them.

use std::borrow::Cow;

use super::columns::Fields;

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

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self, &'static str> {
        let (head, tail) = line.split_once('"').ok_or(NOT_A_LOG_LINE)?;
        // Apache writes an empty user name as two quotes.
        let (head, tail) = match tail.strip_prefix('"').and_then(|after| after.split_once('"')) {
            Some((_, tail)) if !head.contains(']') => (&line[..line.len() - tail.len() - 1], tail),
            _ => (head, tail),
        };
        let (who, time) =
            head.trim_end().strip_suffix(']').and_then(|head| head.rsplit_once('[')).ok_or(NOT_A_LOG_LINE)?;
        let (request, rest) = until_quote(tail).ok_or("it is cut off inside its request")?;
        let (host, address, user) = split_client(who.trim_end()).ok_or(NOT_A_LOG_LINE)?;
        Ok(Self { host, address, user: user.trim_matches('"'), time, request, rest })
    }

    /// One of the quoted fields after the status.
    fn quoted(&self, index: usize) -> Option<&'a str> {
        let mut rest = self.rest;
        let mut fields = std::iter::from_fn(|| {
            let (field, after) = until_quote(rest.split_once('"')?.1)?;
            rest = after;
            Some(field)
        });
        fields.nth(index)
    }
}

impl Fields for Line<'_> {
    #[inline]
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        let value = match name {
            "host" => self.host,
            "remote_addr" => Some(self.address),
            "remote_user" => Some(self.user),
            "time_local" => Some(self.time),
            "request" => Some(self.request),
            "status" => self.rest.split_ascii_whitespace().next(),
            "body_bytes_sent" => self.rest.split_ascii_whitespace().nth(1),
            "http_referer" => self.quoted(0),
            "http_user_agent" => self.quoted(1),
            "http_x_forwarded_for" => self.quoted(2),
            _ => None,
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
    let escaped = |before: &str| before.bytes().rev().take_while(|b| *b == b'\\').count() % 2 == 1;
    let (end, _) = text.match_indices('"').find(|(at, _)| !escaped(&text[..*at]))?;
    Some((&text[..end], &text[end + 1..]))
}
