//! What each [`Op`] does to one counter and its holds. `redis/lua/judge.lua` is its twin.

use super::shard::{Id, Shard, State};
use crate::algorithm::{Algorithm, Count, Counter, Holds, Rule, Usage};
use crate::store::{Basis, Charge, Key, Op, Verdict};

/// Nobody knows when a request in flight will end, so a client with no slot is told to try again after this.
const RETRY_SLOT_MS: u64 = 1000;

pub(super) struct Judge {
    pub(super) now: u64,
    /// Whether there is room for more holds and bans.
    pub(super) may_pin: bool,
}

impl Judge {
    /// Applies `op` to a charge that depends on no other.
    #[inline]
    pub(super) fn one(&self, op: Op, shard: &mut Shard, charge: &Charge) -> Verdict {
        let done = match op {
            Op::Charge if !charge.uses_holds() => {
                return count(shard, &charge.key, &charge.rule, charge.cost, self.now);
            }
            Op::Charge | Op::Peek => {
                let position = shard.find(Id::counter(&charge.key));
                let verdict = self.look(shard, position, charge);
                return match op {
                    Op::Peek => verdict,
                    _ if verdict.fits() => self.admit(shard, position, charge, verdict),
                    _ => self.turn_away(shard, position, charge, verdict),
                };
            }
            Op::Settle => self.settle(shard, charge),
            Op::Renew => self.take_hold(shard, charge) && self.put_hold(shard, charge, charge.until),
            Op::Reset => {
                for id in [Id::counter(&charge.key), Id::holds(&charge.key)] {
                    shard.find(id).into_iter().for_each(|position| shard.remove(position));
                }
                true
            }
            Op::Unban => {
                self.change_holds(shard, charge, |holds| holds.banned_until = 0);
                true
            }
        };
        Verdict::plain(charge, done)
    }

    /// The verdict of one charge of a request that some charge has refused.
    pub(super) fn refuse(&self, shard: &mut Shard, charge: &Charge) -> Verdict {
        let position = shard.find(Id::counter(&charge.key));
        let verdict = self.look(shard, position, charge);
        if verdict.fits() { verdict } else { self.turn_away(shard, position, charge, verdict) }
    }

    #[inline]
    fn look(&self, shard: &Shard, position: Option<usize>, charge: &Charge) -> Verdict {
        let (rule, now) = (&charge.rule, self.now);
        let counter = position.and_then(|position| counter_at(shard, position));
        let holds = if charge.uses_holds() { holds_of(shard, charge) } else { None };
        let usage = match (counter, holds) {
            (Some(counter), _) => counter.usage(rule, now),
            (None, Some(holds)) if rule.algorithm == Algorithm::Concurrency => {
                Usage { used: holds.count(now), reset_ms: holds.expires_at().saturating_sub(now) }
            }
            _ => Usage::default(),
        };
        let wait_ms = rule.room_for(charge.cost).map(|room| match counter {
            _ if usage.used <= room => 0,
            Some(counter) => counter.wait(rule, room, now),
            None => RETRY_SLOT_MS.min(usage.reset_ms),
        });
        let ban_left = holds.filter(|_| charge.ban_ms > 0).map_or(0, |holds| holds.banned_until.saturating_sub(now));
        let verdict = Verdict {
            wait_ms: wait_ms.map(|wait_ms| wait_ms.max(ban_left)),
            usage,
            capacity: rule.capacity,
            banned: ban_left > 0,
            until: now + usage.reset_ms,
            basis: Basis::Store,
        };
        let needs_slot = rule.algorithm == Algorithm::Concurrency && charge.hold.is_some();
        if needs_slot && !self.may_pin && verdict.fits() { Verdict::uncounted(charge) } else { verdict }
    }

    #[inline]
    fn admit(&self, shard: &mut Shard, position: Option<usize>, charge: &Charge, mut verdict: Verdict) -> Verdict {
        if charge.rule.algorithm == Algorithm::Concurrency {
            if charge.hold.is_some() && verdict.basis == Basis::Store {
                verdict.usage =
                    Usage { used: verdict.usage.used + 1, reset_ms: verdict.usage.reset_ms.max(charge.lease_ms) };
            }
        } else if charge.cost > 0 {
            verdict.usage = self.add(shard, position, charge, charge.cost);
        }
        verdict.until = self.now + verdict.usage.reset_ms;
        // With no room for its record, a ticket is as one that has expired: the estimate stands.
        if charge.hold.is_some() && self.has_room(shard) {
            self.put_hold(shard, charge, verdict.until);
        }
        verdict
    }

    fn turn_away(&self, shard: &mut Shard, position: Option<usize>, charge: &Charge, verdict: Verdict) -> Verdict {
        let (Some(position), Some(room)) = (position, charge.rule.room_for(charge.cost)) else { return verdict };
        shard[position].fullness = u16::MAX;
        if charge.ban_ms == 0 || verdict.banned {
            return verdict;
        }
        let reserved = holds_of(shard, charge).map_or(0, |holds| holds.reserved(self.now));
        if verdict.usage.used <= room + reserved || !self.has_room(shard) {
            return verdict;
        }
        self.make_holds(shard, charge);
        self.change_holds(shard, charge, |holds| holds.banned_until = self.now + charge.ban_ms);
        Verdict { wait_ms: verdict.wait_ms.max(Some(charge.ban_ms)), banned: true, ..verdict }
    }

    fn settle(&self, shard: &mut Shard, charge: &Charge) -> bool {
        if charge.hold.is_some() && !self.take_hold(shard, charge) {
            return false;
        }
        let position = shard.find(Id::counter(&charge.key));
        if charge.settled_cost > charge.cost {
            self.add(shard, position, charge, charge.settled_cost - charge.cost);
        } else if let Some(position) = position.filter(|_| charge.settled_cost < charge.cost && charge.until > self.now)
        {
            shard.update(position, |entry| {
                let State::Counter(counter) = &mut entry.state else { return };
                counter.refund(&charge.rule, charge.cost - charge.settled_cost, charge.until, self.now);
                entry.fullness = fullness(counter.usage(&charge.rule, self.now), &charge.rule);
            });
        }
        true
    }

    #[inline]
    fn add(&self, shard: &mut Shard, position: Option<usize>, charge: &Charge, cost: u64) -> Usage {
        let new = || create(shard, Id::counter(&charge.key), &charge.rule, true);
        let Some(position) = position.or_else(new) else { return Usage::default() };
        shard.update(position, |entry| {
            let State::Counter(counter) = &mut entry.state else { return Usage::default() };
            counter.charge(&charge.rule, cost, self.now);
            let usage = counter.usage(&charge.rule, self.now);
            entry.keep_until(self.now + usage.reset_ms);
            entry.fullness = fullness(usage, &charge.rule);
            usage
        })
    }

    fn take_hold(&self, shard: &mut Shard, charge: &Charge) -> bool {
        let Some(hold) = charge.hold_until(charge.until) else { return false };
        self.change_holds(shard, charge, |holds| holds.take(&hold, self.now)) == Some(true)
    }

    fn put_hold(&self, shard: &mut Shard, charge: &Charge, until: u64) -> bool {
        let Some(hold) = charge.hold_until(until) else { return false };
        self.make_holds(shard, charge);
        self.change_holds(shard, charge, |holds| holds.insert(hold, self.now + charge.lease_ms, self.now)).is_some()
    }

    fn has_room(&self, shard: &mut Shard) -> bool {
        // Expired holds make room only when they are swept.
        shard.ask_for_tidying();
        self.may_pin
    }

    fn make_holds(&self, shard: &mut Shard, charge: &Charge) {
        let id = Id::holds(&charge.key);
        shard.find(id).unwrap_or_else(|| shard.insert(id, State::Holds(Box::default())));
    }

    fn change_holds<T>(&self, shard: &mut Shard, charge: &Charge, change: impl FnOnce(&mut Holds) -> T) -> Option<T> {
        let position = shard.find(Id::holds(&charge.key))?;
        let (result, expires_at) = shard.update(position, |entry| {
            let State::Holds(holds) = &mut entry.state else { return None };
            let changed = (change(holds), holds.expires_at());
            entry.keep_until(changed.1);
            Some(changed)
        })?;
        if expires_at == 0 {
            shard.remove(position);
        }
        Some(result)
    }
}

/// Charges a counter whose holds do not matter, as most requests do.
#[inline]
pub(super) fn count(shard: &mut Shard, key: &Key, rule: &Rule, cost: u64, now: u64) -> Verdict {
    let (id, room) = (Id::counter(key), rule.room_for(cost));
    let position = shard.find(id).or_else(|| create(shard, id, rule, room.is_some() && cost > 0));
    let judged = position.and_then(|position| {
        shard.update(position, |entry| {
            let State::Counter(counter) = &mut entry.state else { return None };
            let Some(usage) = room.filter(|_| cost > 0).and_then(|room| counter.charge_if_fits(rule, room, cost, now))
            else {
                let usage = counter.usage(rule, now);
                let wait_ms = room.map(|room| if usage.used <= room { 0 } else { counter.wait(rule, room, now) });
                entry.fullness = if wait_ms > Some(0) { u16::MAX } else { entry.fullness };
                return Some((wait_ms, usage));
            };
            entry.keep_until(now + usage.reset_ms);
            entry.fullness = fullness(usage, rule);
            Some((Some(0), usage))
        })
    });
    let (wait_ms, usage) = judged.unwrap_or((room.map(|_| 0), Usage::default()));
    Verdict { wait_ms, usage, capacity: rule.capacity, banned: false, until: now + usage.reset_ms, basis: Basis::Store }
}

#[cold]
fn create(shard: &mut Shard, id: Id, rule: &Rule, wanted: bool) -> Option<usize> {
    wanted.then(|| Counter::new(rule.algorithm)).flatten().map(|counter| shard.insert(id, State::Counter(counter)))
}

fn counter_at(shard: &Shard, position: usize) -> Option<&Counter> {
    match &shard[position].state {
        State::Counter(counter) => Some(counter),
        State::Holds(_) => None,
    }
}

fn holds_of<'s>(shard: &'s Shard, charge: &Charge) -> Option<&'s Holds> {
    match &shard[shard.find(Id::holds(&charge.key))?].state {
        State::Holds(holds) => Some(holds),
        State::Counter(_) => None,
    }
}

/// The top value is kept for clients that have been refused.
#[inline]
fn fullness(usage: Usage, rule: &Rule) -> u16 {
    ((usage.used as i64 as f32 / rule.capacity as i64 as f32 * 65534.0) as u16).min(u16::MAX - 1)
}
