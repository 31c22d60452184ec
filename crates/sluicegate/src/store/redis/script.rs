//! One call of the Lua script: a batch of jobs written as its arguments, and its reply read as verdicts.
//!
//! The lists here are read in `lua/start.lua`, `counters.lua`, `judge.lua` and `run.lua`. They pass between this build
//! and its own script, so they are no part of the stored format.

use std::ops::Range;
use std::sync::LazyLock;

use hashbrown::HashTable;
use rmp::encode::{ByteBuf, write_array_len, write_bool, write_sint, write_str_len, write_uint};

use super::layout::{HOLDS_SUFFIX, Layout};
use crate::Error;
use crate::algorithm::{Algorithm, Usage};
use crate::store::{Basis, Charge, Op, Verdict, Verdicts};

const SOURCE: &str = concat!(
    include_str!("lua/start.lua"),
    include_str!("lua/sliding_log.lua"),
    include_str!("lua/sliding_window.lua"),
    include_str!("lua/token_bucket.lua"),
    include_str!("lua/fixed_window.lua"),
    include_str!("lua/holds.lua"),
    include_str!("lua/counters.lua"),
    include_str!("lua/judge.lua"),
    include_str!("lua/run.lua"),
);

static SHA: LazyLock<String> = LazyLock::new(|| sha1_smol::Sha1::from(SOURCE).digest().to_string());

/// The most charges in one call. Lua cannot pass 8,000 keys to `MGET`.
pub(crate) const MAX_CALL_CHARGES: usize = 4096;
/// How many of the latest terms a charge is compared with before it gets its own.
const RECENT_TERMS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// Past this time on the script's clock, it writes nothing.
    pub(crate) deadline_ms: Option<u64>,
    /// The time, in place of Redis's own.
    pub(crate) now_ms: Option<u64>,
}

pub(crate) struct Call {
    keys: Keys,
    argument: Vec<u8>,
    /// Each job's op, and its charges' capacities.
    jobs: Vec<(Op, smallvec::SmallVec<[u64; 2]>)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) now_ms: u64,
    /// One list for each job, or `None` if the call ran past its deadline.
    pub(crate) verdicts: Option<Vec<Verdicts>>,
}

impl Call {
    /// With no jobs, it only asks the time.
    pub(crate) fn new<'a>(layout: &Layout, jobs: impl IntoIterator<Item = (Op, &'a [Charge])>, timing: Timing) -> Self {
        let jobs: Vec<_> = jobs.into_iter().collect();
        let mut keys = Keys::with_capacity(jobs.len());
        for charge in jobs.iter().flat_map(|(_, charges)| *charges).filter(|charge| is_string(charge)) {
            keys.place(layout, charge, false);
        }
        let string_count = keys.names.len();

        let (mut terms, mut list) = (Terms::default(), Writer::with_capacity(8 * jobs.len()));
        list.array(2 * jobs.len());
        for &(op, charges) in &jobs {
            match charges {
                [charge] if op == Op::Charge && is_plain(charge) => {
                    list.numbers([keys.place(layout, charge, false), terms.number(charge)]);
                }
                _ if op == Op::Charge && charges.iter().all(|charge| is_plain(charge) && !charge.shadow) => {
                    list.numbers([0]).array(2 * charges.len());
                    for charge in charges {
                        list.numbers([keys.place(layout, charge, false), terms.number(charge)]);
                    }
                }
                _ => {
                    list.signed(-op_number(op)).array(charges.len());
                    charges
                        .iter()
                        .for_each(|charge| write_charge(&mut list, &mut keys, &mut terms, layout, op, charge));
                }
            }
        }
        debug_assert!(string_count <= MAX_CALL_CHARGES);
        if keys.names.is_empty() {
            // Some managed services refuse a script that has no key.
            keys.bytes.extend(layout.shared_key(layout.tag(0), "probe").bytes());
            keys.names.push(0..keys.bytes.len());
        }

        let mut argument = Writer::with_capacity(64 + terms.list.bytes().len() + list.bytes().len());
        argument.numbers([timing.deadline_ms.unwrap_or(0)]).signed(timing.now_ms.map_or(-1, |now| now as i64));
        argument.numbers([string_count as u64]).array(terms.charges.len()).raw(terms.list.bytes()).raw(list.bytes());
        let jobs = jobs.iter().map(|(op, charges)| (*op, charges.iter().map(|charge| charge.rule.capacity).collect()));
        Self { keys, argument: argument.0.into_vec(), jobs: jobs.collect() }
    }

    /// `EVALSHA`, or `EVAL` for a Redis that does not have the script.
    pub(crate) fn command(&self, by_sha: bool) -> redis::Cmd {
        let (name, script) = if by_sha { ("EVALSHA", SHA.as_str()) } else { ("EVAL", SOURCE) };
        let size = script.len() + self.keys.bytes.len() + self.argument.len() + 16;
        let mut command = redis::Cmd::with_capacity(self.keys.names.len() + 4, size);
        command.arg(name).arg(script).arg(self.keys.names.len());
        for name in &self.keys.names {
            command.arg(&self.keys.bytes[name.clone()]);
        }
        command.arg(self.argument.as_slice());
        command
    }

    pub(crate) fn read(&self, mut reply: &[u8]) -> Result<Reply, Error> {
        self.try_read(&mut reply).ok_or_else(|| Error::store("the script's reply cannot be read"))
    }

    fn try_read(&self, reply: &mut &[u8]) -> Option<Reply> {
        let now_ms = rmp::decode::read_int(reply).ok()?;
        if reply.is_empty() {
            return Some(Reply { now_ms, verdicts: None });
        }
        rmp::decode::read_array_len(reply).ok()?;
        let mut number = || read_number(reply);
        let mut verdict = |op: Op, capacity: u64| {
            let (wait, used, reset) = match op {
                Op::Charge | Op::Peek => (number()?, number()?, number()?),
                _ => (number()? - 1, 0, 0),
            };
            let usage = Usage { used: used.max(!used) as u64, reset_ms: reset.max(0) as u64 };
            let until = if matches!(op, Op::Charge | Op::Peek) { now_ms + usage.reset_ms } else { 0 };
            Some(Verdict {
                wait_ms: wait.try_into().ok(),
                usage,
                capacity,
                banned: used < 0,
                until,
                basis: Basis::Store,
            })
        };
        let jobs = self
            .jobs
            .iter()
            .map(|(op, capacities)| capacities.iter().map(|&capacity| verdict(*op, capacity)).collect());
        Some(Reply { now_ms, verdicts: Some(jobs.collect::<Option<_>>()?) })
    }
}

/// A damaged counter can give a number past 64 bits, which comes as a float. It must not spoil the batch's reply.
fn read_number(reply: &mut &[u8]) -> Option<i64> {
    const MOST: i64 = 1 << 53;
    let number = match rmp::Marker::from_u8(*reply.first()?) {
        rmp::Marker::F32 => rmp::decode::read_f32(reply).ok()? as i64,
        rmp::Marker::F64 => rmp::decode::read_f64(reply).ok()? as i64,
        _ => rmp::decode::read_int(reply).ok()?,
    };
    Some(number.clamp(-MOST, MOST))
}

fn is_string(charge: &Charge) -> bool {
    !matches!(charge.rule.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency)
}

fn is_plain(charge: &Charge) -> bool {
    !charge.uses_holds() && (1..=charge.rule.capacity).contains(&charge.cost)
}

fn op_number(op: Op) -> i64 {
    match op {
        Op::Charge => 1,
        Op::Peek => 2,
        Op::Settle => 3,
        Op::Renew => 4,
        Op::Reset => 5,
        Op::Unban => 6,
    }
}

fn write_charge<'a>(
    list: &mut Writer,
    keys: &mut Keys,
    terms: &mut Terms<'a>,
    layout: &Layout,
    op: Op,
    charge: &'a Charge,
) {
    let head = [keys.place(layout, charge, charge.rule.algorithm == Algorithm::Concurrency), terms.number(charge)];
    if matches!(op, Op::Charge | Op::Peek) && !charge.uses_holds() {
        list.array(2).numbers(head);
        return;
    }
    list.array(6).numbers(head).numbers([keys.place(layout, charge, true)]);
    match &charge.hold {
        Some(name) => list.string(name),
        None => list.flag(false),
    };
    list.numbers([charge.until, charge.settled_cost]);
}

/// The distinct keys of a call.
struct Keys {
    bytes: Vec<u8>,
    names: Vec<Range<usize>>,
    /// A digest, whether its holds are meant, and the place in `KEYS`.
    places: HashTable<([u8; 16], bool, u64)>,
}

impl Keys {
    fn with_capacity(count: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(48 * count),
            names: Vec::with_capacity(count),
            places: HashTable::with_capacity(count),
        }
    }

    /// Lua counts from 1.
    fn place(&mut self, layout: &Layout, charge: &Charge, holds: bool) -> u64 {
        let hash = |digest: &[u8; 16]| u128::from_le_bytes(*digest) as u64;
        let digest = charge.key.digest;
        let entry = self.places.entry(hash(&digest), |own| (own.0, own.1) == (digest, holds), |own| hash(&own.0));
        let entry = entry.or_insert_with(|| {
            let start = self.bytes.len();
            layout.write_counter(&mut self.bytes, &charge.limit, &charge.key);
            self.bytes.extend_from_slice(if holds { HOLDS_SUFFIX } else { b"" });
            self.names.push(start..self.bytes.len());
            (digest, holds, self.names.len() as u64)
        });
        entry.get().2
    }
}

/// All of a charge but whose it is. Most charges of a batch share theirs.
#[derive(Default)]
struct Terms<'a> {
    charges: Vec<&'a Charge>,
    list: Writer,
}

impl<'a> Terms<'a> {
    fn number(&mut self, charge: &'a Charge) -> u64 {
        let terms = |charge: &Charge| (charge.cost, charge.rule, charge.shadow, charge.ban_ms, charge.lease_ms);
        if let Some(back) = self.charges.iter().rev().take(RECENT_TERMS).position(|own| terms(own) == terms(charge)) {
            return (self.charges.len() - back) as u64;
        }
        let rule = &charge.rule;
        let algorithm = match rule.algorithm {
            Algorithm::SlidingLog => 1,
            Algorithm::SlidingWindow => 2,
            Algorithm::TokenBucket => 3,
            Algorithm::FixedWindow => 4,
            Algorithm::Concurrency => 5,
        };
        self.list.array(9 + usize::from(rule.calendar.is_some()));
        self.list.numbers([algorithm, rule.amount, rule.window_ms, rule.capacity, charge.cost]);
        self.list.signed(rule.room_for(charge.cost).map_or(-1, |room| room as i64));
        self.list.flag(charge.shadow).numbers([charge.ban_ms, charge.lease_ms]);
        if let Some(boundaries) = rule.calendar {
            self.list.array(3).numbers(boundaries);
        }
        self.charges.push(charge);
        self.charges.len() as u64
    }
}

/// MessagePack into memory, which cannot fail.
#[derive(Default)]
struct Writer(ByteBuf);

impl Writer {
    fn with_capacity(bytes: usize) -> Self {
        Self(ByteBuf::with_capacity(bytes))
    }

    fn bytes(&self) -> &[u8] {
        self.0.as_slice()
    }

    fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        for number in numbers {
            let _ = write_uint(&mut self.0, number);
        }
        self
    }

    fn signed(&mut self, number: i64) -> &mut Self {
        let _ = write_sint(&mut self.0, number);
        self
    }

    fn flag(&mut self, flag: bool) -> &mut Self {
        let _ = write_bool(&mut self.0, flag);
        self
    }

    fn array(&mut self, length: usize) -> &mut Self {
        let _ = write_array_len(&mut self.0, length as u32);
        self
    }

    /// Redis's MessagePack has no binary type.
    fn string(&mut self, bytes: &[u8]) -> &mut Self {
        let _ = write_str_len(&mut self.0, bytes.len() as u32);
        self.raw(bytes)
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.as_mut_vec().extend_from_slice(bytes);
        self
    }
}

#[cfg(test)]
mod tests;
