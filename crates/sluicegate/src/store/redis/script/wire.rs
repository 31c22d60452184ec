//! The bytes of a call's argument and of its reply. They pass between this build and its own scripts, so they are no
//! part of the stored format, but for the counters' values.

use smallvec::SmallVec;

use crate::algorithm::{
    Ahead, Algorithm, Balance, Counter, FixedWindow, Rule, SlidingLog, SlidingWindow, TokenBucket, Used,
};
use crate::store::redis::book;
use crate::store::redis::layout::{Layout, Part};
use crate::store::{Charge, Key, Meter, Turn};

/// A counter or a meter as a script found it. Concurrency has neither.
pub(super) enum Found {
    Nothing,
    Counter(Counter),
    Meter(Balance),
}

/// The keys and the one argument of a call, as they are written.
pub(super) struct Writer<'a> {
    layout: &'a Layout,
    pub(super) key_bytes: Vec<u8>,
    /// Where each key ends in `key_bytes`.
    pub(super) key_ends: Vec<usize>,
    pub(super) argument: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(layout: &'a Layout, jobs: usize) -> Self {
        let (key_bytes, argument) = (Vec::with_capacity(192 * jobs), Vec::with_capacity(32 + 256 * jobs));
        Self { layout, key_bytes, key_ends: Vec::with_capacity(4 * jobs), argument }
    }

    /// Adds one of a limit's keys, and gives its place in `KEYS`.
    pub(super) fn key(&mut self, limit: &str, key: &Key, part: Part<'_>) -> u64 {
        self.layout.write_key(&mut self.key_bytes, limit, key, part);
        self.end_key()
    }

    /// Adds a counter's key and those of any meter, and gives the place of the first.
    pub(super) fn counter_keys(&mut self, limit: &str, key: &Key, meter: Option<&Meter>) -> u64 {
        let place = self.key(limit, key, Part::Counter);
        if let Some(meter) = meter {
            self.key(limit, key, Part::Meter(&meter.digest));
            self.key(limit, key, Part::Book(&meter.book));
        }
        place
    }

    /// What `lua/meter.lua` reads after the calendar.
    pub(super) fn meter(&mut self, meter: &Meter, overage: u64, period_end: Option<u64>) {
        let client = book::client_entry(meter);
        self.numbers([40 + client.len() as u64, overage, meter.day.into(), meter.window_ms, period_end.unwrap_or(0)]);
        self.argument.extend(client);
    }

    /// The same for the key that marks amendments as made.
    pub(super) fn written_key(&mut self, partition: u16, id: u128) -> u64 {
        self.key_bytes.extend_from_slice(self.layout.written_key(partition, id).as_bytes());
        self.end_key()
    }

    fn end_key(&mut self) -> u64 {
        self.key_ends.push(self.key_bytes.len());
        self.key_ends.len() as u64
    }

    /// As doubles, which are Lua's only numbers and the quickest for it to read. Ours are all small enough to be exact.
    pub(super) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        self.argument.extend_from_slice(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
        self
    }

    pub(super) fn calendar(&mut self, rule: &Rule) -> &mut Self {
        self.numbers(rule.calendar.unwrap_or_default())
    }
}

/// What a script is told that a charge costs. A capacity of 0 refuses even a cost of 0, unless credit adds to it.
pub(super) fn cost_of(Charge { rule, cost, meter, .. }: &Charge) -> u64 {
    if rule.capacity == 0 && meter.is_none() { 1.max(*cost) } else { *cost }
}

/// Its turn, if a script is to read its line. A cost of nothing takes nobody's room.
pub(super) fn line_of(charge: &Charge) -> Option<&Turn> {
    charge.turn.as_deref().filter(|_| charge.cost > 0)
}

/// What is left of a reply. Each method gives `None` if that is too little.
pub(in crate::store::redis) struct Reader<'a>(pub(in crate::store::redis) &'a [u8]);

impl Reader<'_> {
    pub(super) fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let (doubles, _) = self.0.split_off(..8 * N)?.as_chunks();
        // A damaged counter can give any number. It must not spoil the rest of the reply.
        Some(std::array::from_fn(|n| (f64::from_le_bytes(doubles[n]) as u64).min(1 << 56)))
    }

    /// What a script's `state` stands for.
    pub(super) fn state(&mut self, charge @ Charge { rule, meter, .. }: &Charge) -> Option<Found> {
        Some(Found::Counter(match rule.algorithm {
            _ if meter.is_some() => return self.balance().map(Found::Meter),
            Algorithm::SlidingLog => Counter::Log(Box::new(self.log(line_of(charge).is_some())?)),
            Algorithm::SlidingWindow => {
                let [at, current, previous] = self.fields([6, 7, 7])?;
                Counter::Window(SlidingWindow { at, current, previous })
            }
            Algorithm::TokenBucket => {
                let [at, amount, tokens, parts] = self.fields([6, 5, 7, 5])?;
                let missing = u128::from(tokens) * u128::from(rule.window_ms) + u128::from(parts);
                Counter::Bucket(TokenBucket::new(at, amount, missing))
            }
            Algorithm::FixedWindow => {
                let [end, count] = self.fields([6, 7])?;
                Counter::Fixed(FixedWindow { end, count })
            }
            Algorithm::Concurrency => return Some(Found::Nothing),
        }))
    }

    pub(super) fn balance(&mut self) -> Option<Balance> {
        let [start, end, rate, included, spent, overage, credit, credit_until] = self.numbers()?;
        Some(Balance { start, end, rate, used: Used { included, credit: spent, overage }, credit, credit_until })
    }

    /// The requests that stand in a line ahead of a charge.
    pub(super) fn ahead(&mut self) -> Option<Ahead> {
        let [count, listed] = self.numbers()?;
        let costs = (0..listed).map(|_| self.numbers().map(|[cost]| cost));
        Some(Ahead::new(count, costs.collect::<Option<Vec<_>>>()?))
    }

    /// A log of three entries, which gives the same figures as the whole one does for this call's requests. With a line
    /// it also has each entry that must leave for those in it.
    fn log(&mut self, has_line: bool) -> Option<SlidingLog> {
        let [mut left, newest_at, first_at, after_first, fit_at, after_fit] = self.numbers()?;
        let mut outline = SmallVec::from([(first_at, after_first), (fit_at, after_fit), (newest_at, 0)]);
        for _ in 0..if has_line { self.numbers::<1>()?[0] } else { 0 } {
            outline.push(self.numbers()?.into());
        }
        outline.sort_unstable();
        Some(SlidingLog::of(outline.into_iter().map(|(at, after)| {
            let cost = left.saturating_sub(after);
            left -= cost;
            (at, cost)
        })))
    }

    /// Big-endian numbers of these sizes in bytes.
    pub(in crate::store::redis) fn fields<const N: usize>(&mut self, sizes: [usize; N]) -> Option<[u64; N]> {
        let mut bytes = self.0.split_off(..sizes.iter().sum())?.iter();
        Some(sizes.map(|size| bytes.by_ref().take(size).fold(0, |number, byte| number << 8 | u64::from(*byte))))
    }
}
