//! The argument and the reply of `lua/general.lua`, which takes any work.

use super::source::number_of;
use super::wire::{Reader, Writer, cost_under};
use super::{Answer, Work};
use crate::algorithm::{Algorithm, Hold, Rule, Usage};
use crate::store::redis::ONCE_FOR;
use crate::store::verdict::Held;
use crate::store::{Amendment, Change, Charge, Key, Mode, Outcome};

pub(super) fn write(work: &Work, writer: &mut Writer<'_>) {
    match work {
        Work::Decide(mode, charges) => {
            writer.numbers([if *mode == Mode::Charge { 1 } else { 2 }, charges.len() as u64]);
            charges.iter().for_each(|charge| write_charge(charge, writer));
        }
        Work::Amend(amendments) => {
            writer.numbers([3, amendments.len() as u64]);
            amendments.iter().for_each(|amendment| write_amendment(amendment, writer));
        }
        Work::AmendOnce(id, amendments) => {
            // A proxy sends a call where its first key belongs, so that must be a counter's and not the mark.
            let Amendment { limit, key, .. } = &amendments[0];
            writer.key(limit, key, false);
            let mark = writer.written_key(key.partition, *id);
            writer.numbers([4, amendments.len() as u64, mark, ONCE_FOR.as_millis() as u64]);
            amendments.iter().for_each(|amendment| write_amendment(amendment, writer));
        }
    }
}

pub(super) fn read(work: &Work, reader: &mut Reader<'_>, now: u64) -> Option<Answer> {
    match work {
        Work::Decide(mode, charges) => {
            let found = charges.iter().map(|charge| {
                let (counter, [used, reset_ms, ban_ms]) = (reader.counter(&charge.rule)?, reader.numbers()?);
                Some((counter, Held { slots: Usage { used, reset_ms, refill_ms: 0 }, ban_ms }))
            });
            let mut found: Vec<_> = found.collect::<Option<_>>()?;
            let found = found.iter_mut().map(|(counter, held)| (counter, *held));
            Some(Answer::Verdicts(super::decide(*mode, charges, found, now)))
        }
        Work::Amend(amendments) | Work::AmendOnce(_, amendments) => {
            let outcome = |done: &u8| if *done == 1 { Outcome::Done } else { Outcome::NotOpen };
            Some(Answer::Outcomes(reader.0.split_off(..amendments.len())?.iter().map(outcome).collect()))
        }
    }
}

fn write_charge(charge: &Charge, writer: &mut Writer<'_>) {
    let Charge { terms, rule, key, cost, hold } = charge;
    write_counter(&terms.limit, key, rule, charge.uses_holds(), writer);
    writer.numbers([cost_under(rule, *cost), terms.shadow.into(), terms.ban_ms, terms.lease_ms, hold.is_some().into()]);
    writer.argument.extend(hold.unwrap_or_default());
}

/// Every change travels as a kind, what was charged, what to charge instead, and a lease.
fn write_amendment(Amendment { limit, key, rule, change, .. }: &Amendment, writer: &mut Writer<'_>) {
    let nothing = Hold { name: [0; 16], until: 0, cost: 0 };
    let (kind, charged, cost, lease_ms) = match *change {
        Change::Settle { hold, cost } => (1, hold, cost, 0),
        Change::Renew { hold, lease_ms } => (2, hold, 0, lease_ms),
        Change::Add { cost, until } => (3, Hold { until: until.unwrap_or(0), ..nothing }, cost, 0),
        Change::Refund { cost, until } => (4, Hold { cost, until, ..nothing }, 0, 0),
        Change::Reset => (5, nothing, 0, 0),
        Change::Unban => (6, nothing, 0, 0),
    };
    write_counter(limit, key, rule, !matches!(change, Change::Add { .. } | Change::Refund { .. }), writer);
    writer.numbers([kind, charged.cost, charged.until, cost, lease_ms]).argument.extend(charged.name);
}

/// Only keys that may be touched are named, since Redis refuses a call with a missing key while their slot is moving.
fn write_counter(limit: &str, key: &Key, rule: &Rule, uses_holds: bool, writer: &mut Writer<'_>) {
    let counter = if rule.algorithm == Algorithm::Concurrency { 0 } else { writer.key(limit, key, false) };
    let holds = if uses_holds || counter == 0 { writer.key(limit, key, true) } else { 0 };
    writer.numbers([number_of(rule.algorithm).into(), counter, holds, rule.amount, rule.window_ms, rule.capacity]);
    writer.calendar(rule);
}
