//! One call of a Lua script: a batch of jobs written as its arguments, and its reply read as their answers.
//!
//! A script decides what to write, and replies with each counter as it found it. The verdicts and all their figures are
//! worked out here from that, by the code that the memory store uses, which spares Redis's one thread.

mod batch;
mod general;
mod source;
mod wire;

use std::sync::Arc;

use self::batch::Batch;
use self::source::Script;
pub(super) use self::source::Shape;
pub(super) use self::wire::Reader;
use self::wire::{Found, Writer};
use super::layout::Layout;
use crate::Error;
use crate::algorithm::{Ahead, Count, Fit};
use crate::store::verdict::Held;
use crate::store::{Amendment, Charge, Key, Mode, Outcome, Stance, Verdict};

/// One atomic operation.
#[derive(Clone, Debug)]
pub(super) enum Work {
    Decide(Mode, Arc<[Charge]>),
    Amend(Arc<[Amendment]>),
    /// Amendments that are skipped if a call with this id has made them, so that it is safe to send them again.
    AmendOnce(u128, Arc<[Amendment]>),
}

#[derive(Debug, PartialEq)]
pub(in crate::store) enum Answer {
    Verdicts(Vec<Verdict>),
    Outcomes(Vec<Outcome>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timing {
    /// Past this time on the script's clock, it writes nothing.
    pub(super) deadline_ms: Option<u64>,
    /// The time, in place of Redis's own.
    pub(super) now_ms: Option<u64>,
}

pub(super) struct Call {
    jobs: Vec<Work>,
    pub(super) shape: Shape,
    batch: Option<Batch>,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) now_ms: u64,
    /// One for each job, or `None` if the call ran past its deadline.
    pub(super) answers: Option<Vec<Answer>>,
}

impl Work {
    pub(super) fn shape(&self) -> Shape {
        self.to_charge().and_then(batch::shape_of).unwrap_or_else(|| self.general_shape())
    }

    fn general_shape(&self) -> Shape {
        let (charges, amendments) = self.items();
        let mut meters = charges.iter().map(|charge| &charge.meter).chain(amendments.iter().map(|one| &one.meter));
        if meters.any(Option::is_some) { Shape::Metered } else { Shape::General }
    }

    /// The counters that it touches.
    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        let (charges, amendments) = self.items();
        charges.iter().map(|charge| &charge.key).chain(amendments.iter().map(|amendment| &amendment.key))
    }

    /// How many there are.
    pub(super) fn len(&self) -> usize {
        let (charges, amendments) = self.items();
        charges.len() + amendments.len()
    }

    fn items(&self) -> (&[Charge], &[Amendment]) {
        match self {
            Self::Decide(_, charges) => (charges, &[]),
            Self::Amend(amendments) | Self::AmendOnce(_, amendments) => (&[], amendments),
        }
    }

    fn to_charge(&self) -> Option<&[Charge]> {
        if let Self::Decide(Mode::Charge, charges) = self { Some(charges) } else { None }
    }
}

impl Call {
    /// Every job must have this shape, unless it is a general one that can take them.
    pub(super) fn new(shape: Shape, jobs: Vec<Work>) -> Self {
        let batch = matches!(shape, Shape::Batch(_)).then(|| Batch::new(&requests(&jobs)));
        Self { jobs, shape, batch }
    }

    /// `EVALSHA`, or `EVAL` for a Redis that may not have the script.
    pub(super) fn command(&self, layout: &Layout, timing: Timing, by_sha: bool) -> redis::Cmd {
        let mut writer = Writer::new(layout, self.jobs.len());
        writer.numbers([timing.deadline_ms.unwrap_or(0)]);
        writer.argument.extend(timing.now_ms.map_or(-1.0, |now| now as f64).to_le_bytes());
        match &self.batch {
            Some(batch) => batch.write(&requests(&self.jobs), &mut writer),
            None => self.jobs.iter().for_each(|work| general::write(work, &mut writer)),
        }

        let Writer { key_bytes, key_ends, argument, .. } = writer;
        let Script { text, sha } = &*self.shape.script();
        let (name, script) = if by_sha { ("EVALSHA", sha) } else { ("EVAL", text) };
        let size = script.len() + key_bytes.len() + argument.len() + 16;
        let mut command = redis::Cmd::with_capacity(key_ends.len() + 4, size);
        command.arg(name).arg(script).arg(key_ends.len());
        for (start, end) in [0].iter().chain(&key_ends).zip(&key_ends) {
            command.arg(&key_bytes[*start..*end]);
        }
        command.arg(argument.as_slice());
        command
    }

    pub(super) fn read(&self, reply: &[u8]) -> Result<Reply, Error> {
        self.try_read(&mut Reader(reply)).ok_or_else(|| Error::store("the script's reply cannot be read"))
    }

    fn try_read(&self, reader: &mut Reader<'_>) -> Option<Reply> {
        let [now_ms] = reader.numbers()?;
        let answers = match &self.batch {
            _ if reader.0.is_empty() => None,
            Some(batch) => {
                Some(batch.read(&requests(&self.jobs), reader, now_ms)?.into_iter().map(Answer::Verdicts).collect())
            }
            None => Some(self.jobs.iter().map(|work| general::read(work, reader, now_ms)).collect::<Option<_>>()?),
        };
        reader.0.is_empty().then_some(Reply { now_ms, answers })
    }
}

fn requests(jobs: &[Work]) -> Vec<&[Charge]> {
    jobs.iter().filter_map(Work::to_charge).collect()
}

/// Repeats a script's decision on copies of the counters that it `found`, and leaves them as it left the real ones.
fn decide<'a>(
    mode: Mode,
    charges: &[Charge],
    found: impl Iterator<Item = (&'a mut Found, Held, Option<&'a Ahead>)>,
    now: u64,
) -> Vec<Verdict> {
    let (mut verdicts, mut counters) = (Vec::with_capacity(charges.len()), smallvec::SmallVec::<[_; 4]>::new());
    for (charge, (counter, held, ahead)) in charges.iter().zip(found) {
        let plain = if let Found::Counter(plain) = &*counter { Some(plain) } else { None };
        let mut verdict = match &*counter {
            Found::Meter(balance) => Verdict::judge_meter(charge, *balance, held, now),
            _ => Verdict::judge(charge, plain, held, now),
        };
        if let Some(ahead) = ahead {
            verdict.wait_behind(ahead, charge, plain);
            verdict.has_joined = matches!((verdict.fit, charge.stance()), (Fit::After(_), Some(Stance::Join { .. })));
        }
        verdicts.push(verdict);
        counters.push(counter);
    }
    let is_admitted = mode == Mode::Charge && Verdict::admit(&verdicts, charges);
    for ((charge, verdict), counter) in charges.iter().zip(&mut verdicts).zip(counters) {
        let is_made = is_admitted && verdict.is_counted();
        match (counter, if is_made { charge.cost } else { 0 }) {
            (Found::Nothing, _) if is_made => verdict.take_slot(charge),
            (Found::Nothing, _) => {}
            (Found::Counter(counter), cost) => {
                if cost > 0 {
                    counter.charge(&charge.rule, cost, now);
                }
                verdict.usage = counter.usage(&charge.rule, now);
            }
            (Found::Meter(balance), cost) => {
                balance.spend(cost);
                verdict.show(*balance);
            }
        }
    }
    verdicts
}

#[cfg(test)]
mod tests;
