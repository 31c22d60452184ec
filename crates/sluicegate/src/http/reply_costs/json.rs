//! Finding a few numbers in JSON that arrives in pieces, and keeping none of the rest.
//!
//! The streaming parsers that there are hold each string whole, or stop at what model servers really send: `NaN`, or
//! half of a surrogate pair, which a client can have the model print. This one follows only quotes and brackets.

use std::borrow::Cow;

use memchr::memchr2;
use smol_str::SmolStr;

use crate::decimal::Decimal;

/// Longer than any key of a field or any number. A longer token is neither.
const MAX_TOKEN_BYTES: usize = 1024;

/// A field to look for, and which of the values it gives.
pub(super) struct Wanted {
    pub(super) keys: Vec<SmolStr>,
    pub(super) slot: usize,
}

/// Reads any number of objects in a row, or a list of them. The last value of each field counts.
pub(super) struct Scanner {
    wanted: Vec<Wanted>,
    /// Where it is in each open object or list that a wanted field leads into.
    path: Vec<Step>,
    /// How many others are open inside those.
    skipped: u64,
    state: State,
    token: Vec<u8>,
}

enum Step {
    /// `None` until the member's key has been read.
    Key(Option<String>),
    Index(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Structure,
    Text,
    /// After a backslash in a string.
    Escape,
    /// It is not JSON, so an object further on may be anybody's words.
    Lost,
}

impl Scanner {
    pub(super) fn new(wanted: Vec<Wanted>) -> Self {
        Self { wanted, path: Vec::new(), skipped: 0, state: State::Structure, token: Vec::new() }
    }

    /// Forgets whatever is unfinished, as at the end of an event.
    pub(super) fn restart(&mut self) {
        self.path.clear();
        self.token.clear();
        (self.skipped, self.state) = (0, State::Structure);
    }

    pub(super) fn read(&mut self, mut bytes: &[u8], values: &mut [Option<Decimal>]) {
        while let [byte, rest @ ..] = bytes {
            bytes = match self.state {
                State::Lost => return,
                State::Text => self.read_text(bytes, values),
                State::Escape => {
                    self.keep(&[b'\\', *byte]);
                    self.state = State::Text;
                    rest
                }
                State::Structure => {
                    self.read_structure(*byte, values);
                    rest
                }
            };
        }
    }

    /// Reads a string up to its end or its next escape, and returns what follows.
    fn read_text<'a>(&mut self, bytes: &'a [u8], values: &mut [Option<Decimal>]) -> &'a [u8] {
        let Some(end) = memchr2(b'"', b'\\', bytes) else {
            self.keep(bytes);
            return &[];
        };
        self.keep(&bytes[..end]);
        if bytes[end] == b'\\' {
            self.state = State::Escape;
        } else {
            self.state = State::Structure;
            self.end_text(values);
        }
        &bytes[end + 1..]
    }

    fn read_structure(&mut self, byte: u8, values: &mut [Option<Decimal>]) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b':' => {}
            b'{' if self.path.is_empty() => self.path.push(Step::Key(None)),
            // A list around the objects, and a byte order mark.
            b'[' | b',' | b']' | 0xef | 0xbb | 0xbf if self.path.is_empty() => {}
            _ if self.path.is_empty() => self.state = State::Lost,
            b'"' => self.state = State::Text,
            b'{' | b'[' if self.skipped > 0 || !self.leads_further() => self.skipped += 1,
            b'{' => self.path.push(Step::Key(None)),
            b'[' => self.path.push(Step::Index(0)),
            b'}' | b']' if self.skipped > 0 => self.skipped -= 1,
            _ if self.skipped > 0 => {}
            b'}' | b']' => {
                self.end_value(values);
                self.path.pop();
            }
            b',' => {
                self.end_value(values);
                match self.path.last_mut() {
                    Some(Step::Key(key)) => *key = None,
                    Some(Step::Index(index)) => *index = index.saturating_add(1),
                    None => {}
                }
            }
            _ => self.keep(&[byte]),
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.skipped == 0 {
            let room = MAX_TOKEN_BYTES - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    /// A string is a key, or else a value that may hold a number, as Protobuf's JSON writes them.
    fn end_text(&mut self, values: &mut [Option<Decimal>]) {
        match self.path.last_mut() {
            _ if self.skipped > 0 => {}
            Some(Step::Key(key @ None)) => {
                *key = Some(unescaped(&self.token).into_owned());
                self.token.clear();
            }
            _ => self.end_value(values),
        }
    }

    /// What is no amount, such as `null`, leaves the value that came before.
    fn end_value(&mut self, values: &mut [Option<Decimal>]) {
        for wanted in self.wanted.iter().filter(|own| own.keys.len() == self.path.len() && self.is_on_way_to(own)) {
            let text = str::from_utf8(&self.token).ok().filter(|text| text.len() < MAX_TOKEN_BYTES);
            values[wanted.slot] = text.and_then(Decimal::parse).or(values[wanted.slot]);
        }
        self.token.clear();
    }

    fn leads_further(&self) -> bool {
        self.wanted.iter().any(|wanted| wanted.keys.len() > self.path.len() && self.is_on_way_to(wanted))
    }

    fn is_on_way_to(&self, wanted: &Wanted) -> bool {
        self.path.iter().zip(&wanted.keys).all(|(step, key)| match step {
            Step::Key(own) => own.as_deref() == Some(key),
            Step::Index(index) => key.parse() == Ok(*index),
        })
    }
}

fn unescaped(token: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(token);
    if text.contains('\\') { serde_json::from_str(&format!("\"{text}\"")).map_or(text, Cow::Owned) } else { text }
}
