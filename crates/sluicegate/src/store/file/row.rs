//! The bytes of a row of the log: a run of items in postcard's encoding. `docs/file-store.md` describes them.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::algorithm::{Counter, FixedWindow, SlidingLog, SlidingWindow, TokenBucket};
use crate::bounds::{LAST_STORED_MS, MAX_AMOUNT, MAX_USED};
use crate::store::memory::{Saved, Value};

/// redb gives a row a power of two of bytes, so this is just under one.
const ROW_BYTES: usize = 65_000;

type Key = (u8, [u8; 10]);

/// A variant's position is stored, so new ones go last.
#[derive(Serialize, Deserialize)]
enum Item {
    /// Gives the row's next limit its number, from 0 up.
    Limit(SmolStr),
    Removed(Key),
    Ban(Key, u64),
    Counter {
        key: Key,
        limit: u32,
        expires: u32,
        fullness: u8,
        state: State,
    },
}

#[derive(Serialize, Deserialize)]
enum State {
    /// Times and costs. Each time is counted from the one before.
    SlidingLog(Vec<(u64, u64)>),
    SlidingWindow {
        at: u64,
        current: u64,
        previous: u64,
    },
    TokenBucket {
        at: u64,
        amount: u64,
        missing: u128,
    },
    FixedWindow {
        end: u64,
        count: u64,
    },
}

/// Packs copies into rows, each of which can be read alone.
#[derive(Default)]
pub(super) struct Rows {
    full: Vec<Vec<u8>>,
    row: Vec<u8>,
    limits: Vec<SmolStr>,
}

impl Rows {
    pub(super) fn push(&mut self, limit: &SmolStr, Saved { key, value }: Saved) {
        let start = self.row.len();
        let item = match &value {
            Value::Nothing => Item::Removed(key),
            Value::Ban(until) => Item::Ban(key, *until),
            &Value::Counter { ref counter, expires, fullness } => {
                Item::Counter { key, limit: self.number_of(limit), expires, fullness, state: State::of(counter) }
            }
        };
        self.append(&item);
        if self.row.len() > ROW_BYTES && start > 0 {
            self.full.push(self.row[..start].into());
            self.row.clear();
            self.limits.clear();
            self.push(limit, Saved { key, value });
        }
    }

    pub(super) fn finish(mut self) -> Vec<Vec<u8>> {
        self.full.extend(Some(self.row).filter(|row| !row.is_empty()));
        self.full
    }

    fn number_of(&mut self, limit: &SmolStr) -> u32 {
        let number = self.limits.iter().position(|own| own == limit).unwrap_or_else(|| {
            self.append(&Item::Limit(limit.clone()));
            self.limits.push(limit.clone());
            self.limits.len() - 1
        });
        number as u32
    }

    fn append(&mut self, item: &Item) {
        let row = postcard::to_extend(item, std::mem::take(&mut self.row));
        self.row = row.expect("plain data with known lengths always encodes");
    }
}

/// Hands over each copy with its limit's name. Returns how many there were, or `None` if the row makes no sense.
pub(super) fn decode(mut row: &[u8], mut restore: impl FnMut(&SmolStr, Saved)) -> Option<usize> {
    let (mut limits, mut count, no_limit) = (Vec::new(), 0, SmolStr::default());
    while !row.is_empty() {
        let item;
        (item, row) = postcard::take_from_bytes(row).ok()?;
        let (limit, key, value) = match item {
            Item::Limit(name) => {
                limits.push(name);
                continue;
            }
            Item::Removed(key) => (&no_limit, key, Value::Nothing),
            Item::Ban(key, until) => (&no_limit, key, (until <= LAST_STORED_MS).then_some(Value::Ban(until))?),
            Item::Counter { key, limit, expires, fullness, state } => {
                (limits.get(limit as usize)?, key, Value::Counter { counter: state.checked()?, expires, fullness })
            }
        };
        restore(limit, Saved { key, value });
        count += 1;
    }
    Some(count)
}

impl State {
    fn of(counter: &Counter) -> Self {
        match *counter {
            Counter::Log(ref log) => {
                let mut last = 0;
                Self::SlidingLog(
                    log.entries().map(|(at, cost)| (at - std::mem::replace(&mut last, at), cost)).collect(),
                )
            }
            Counter::Window(SlidingWindow { at, current, previous }) => Self::SlidingWindow { at, current, previous },
            Counter::Bucket(bucket) => {
                let (at, amount, missing) = bucket.parts();
                Self::TokenBucket { at, amount, missing }
            }
            Counter::Fixed(FixedWindow { end, count }) => Self::FixedWindow { end, count },
        }
    }

    /// `None` if a number is past what the algorithms' arithmetic allows for.
    fn checked(self) -> Option<Counter> {
        let (time, used, counter) = match self {
            Self::SlidingLog(mut entries) => {
                let (mut last, mut total) = (0_u64, 0_u64);
                for (at, cost) in &mut entries {
                    (last, total) = (last.checked_add(*at)?, total.checked_add(*cost)?);
                    *at = last;
                }
                (last, total, Counter::Log(SlidingLog::of(entries).into()))
            }
            Self::SlidingWindow { at, current, previous } => {
                (at, current.max(previous), Counter::Window(SlidingWindow { at, current, previous }))
            }
            Self::TokenBucket { amount, missing, .. } if amount > MAX_AMOUNT || missing >> 95 != 0 => return None,
            Self::TokenBucket { at, amount, missing } => {
                (at, 0, Counter::Bucket(TokenBucket::new(at, amount, missing)))
            }
            Self::FixedWindow { end, count } => (end, count, Counter::Fixed(FixedWindow { end, count })),
        };
        (time <= LAST_STORED_MS && used <= MAX_USED).then_some(counter)
    }
}
