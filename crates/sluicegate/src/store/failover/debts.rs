//! What this instance has admitted that Redis does not hold yet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use smol_str::SmolStr;

use super::table::{Table, Worth};
use crate::algorithm::{HoldName, Rule};
use crate::policy::OnFailure;
use crate::store::{Amendment, Change, Charge, Key, Meter};

pub(super) struct Debts {
    pub(super) table: Table<Debt>,
    /// The tickets whose charges are pending in a late call, each with its settlement if that has come.
    pub(super) tickets_in_doubt: HashMap<HoldName, Option<Change>>,
    /// A million debts have only a few of these between them.
    kinds: HashSet<Arc<Kind>>,
    has_dropped: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Kind {
    limit: SmolStr,
    rule: Rule,
    fails_open: bool,
}

/// One counter's.
pub(super) struct Debt {
    kind: Arc<Kind>,
    /// What is to be added to Redis. It is below zero after a refund of something that has been added already.
    pub(super) owed: i64,
    /// In calls whose replies may still come.
    pub(super) pending: u64,
    /// In calls whose replies never came. It is not sent again, but it goes on counting against this instance's share.
    pub(super) in_doubt: u64,
    /// When the last of it stops counting.
    pub(super) until: u64,
    /// What was used stays counted in a meter, so such a debt is still paid after that.
    meter: Option<Arc<Meter>>,
}

/// All that Redis may lack of one counter, and when that stops counting.
#[derive(Clone, Copy, Default)]
pub(super) struct Untold {
    pub(super) cost: u64,
    pub(super) until: u64,
}

impl Debts {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            table: Table::new(max_bytes),
            tickets_in_doubt: HashMap::new(),
            kinds: HashSet::new(),
            has_dropped: false,
        }
    }

    pub(super) fn untold(&self, Charge { key, meter, .. }: &Charge) -> Untold {
        let debt = self.table.entries.get(&in_period(*key, meter.as_deref()));
        debt.map(|debt| Untold { cost: debt.total(), until: debt.until }).unwrap_or_default()
    }

    /// The debt of an amendment's counter.
    pub(super) fn of(&mut self, amendment: &Amendment) -> Option<&mut Debt> {
        self.table.entries.get_mut(&key_of(amendment))
    }

    pub(super) fn forget(&mut self, of: &Amendment) {
        self.table.entries.swap_remove(&key_of(of));
    }

    /// Changes the debt of an amendment's counter, by something that counts until `until`.
    pub(super) fn change(&mut self, of: &Amendment, until: u64, now: u64, change: impl FnOnce(&mut Debt)) {
        if until <= now && of.meter.is_none() {
            return;
        }
        let until = of.meter.as_ref().map_or(until, |meter| meter.end);
        if let Some(debt) = self.of(of).filter(|debt| debt.is_payable(now)) {
            debt.until = debt.until.max(until);
            if of.meter.is_some() && of.rule.capacity > debt.kind.rule.capacity {
                // After an upgrade, the old rate would bill as overage what the new one includes.
                debt.kind = Arc::new(Kind::of(of));
            }
            return change(debt);
        }
        let kind = Kind::of(of);
        let kind = self.kinds.get(&kind).cloned().unwrap_or_else(|| Arc::new(kind));
        self.kinds.insert(kind.clone());
        let mut debt = Debt { kind, owed: 0, pending: 0, in_doubt: 0, until, meter: of.meter.clone() };
        change(&mut debt);
        let dropped = self.table.insert(key_of(of), debt, now).filter(|dropped| dropped.worth(now).is_some());
        if dropped.is_some() && !std::mem::replace(&mut self.has_dropped, true) {
            tracing::warn!(
                "too many clients were admitted without Redis to remember them all, so those with the shortest windows \
                 will not be added to it; raise `store.max_memory`"
            );
        }
    }

    /// Gives back the memory of debts that are paid.
    pub(super) fn tidy(&mut self) {
        self.kinds.retain(|kind| Arc::strong_count(kind) > 1);
        if self.table.entries.len() < self.table.entries.capacity() / 4 {
            self.table.entries.shrink_to_fit();
            self.has_dropped = false;
        }
    }
}

impl Kind {
    fn of(Amendment { limit, rule, on_failure, .. }: &Amendment) -> Self {
        Self { limit: limit.clone(), rule: *rule, fails_open: *on_failure != OnFailure::Local }
    }
}

impl Debt {
    /// All that Redis may lack.
    pub(super) fn total(&self) -> u64 {
        (self.pending + self.in_doubt).saturating_add_signed(self.owed)
    }

    pub(super) fn is_payable(&self, now: u64) -> bool {
        self.until > now || self.meter.is_some()
    }

    /// Whether it is still to be sent, or waits for a reply.
    pub(super) fn is_unpaid(&self, now: u64) -> bool {
        self.is_payable(now) && (self.owed != 0 || self.pending > 0)
    }

    /// What is owed, as an amendment, given its key in the table. A refund waits for the charge that it reduces.
    pub(super) fn payment(&self, key: Key) -> Option<Amendment> {
        let (cost, until) = (self.owed.unsigned_abs(), self.until);
        match self.owed {
            0 => None,
            1.. => Some(self.amendment(key, Change::Add { cost, until: Some(until) })),
            _ => (self.pending == 0).then(|| self.amendment(key, Change::Refund { cost, until })),
        }
    }

    pub(super) fn rule(&self) -> (Rule, OnFailure) {
        (self.kind.rule, if self.kind.fails_open { OnFailure::Allow } else { OnFailure::Local })
    }

    fn amendment(&self, key: Key, change: Change) -> Amendment {
        let (rule, on_failure) = self.rule();
        let (key, meter) = (in_period(key, self.meter.as_deref()), self.meter.clone());
        Amendment { limit: self.kind.limit.clone(), key, rule, on_failure, change, meter }
    }
}

fn key_of(amendment: &Amendment) -> Key {
    in_period(amendment.key, amendment.meter.as_deref())
}

/// A meter has a debt for each period. This turns a counter's key into that debt's, and back again.
fn in_period(key: Key, meter: Option<&Meter>) -> Key {
    let end = meter.map_or(0, |meter| meter.end);
    Key { digest: (u128::from_le_bytes(key.digest) ^ u128::from(end)).to_le_bytes(), ..key }
}

impl Worth for Debt {
    fn worth(&self, now: u64) -> Option<(u64, u64)> {
        let is_open = self.is_unpaid(now) || (self.until > now && self.total() > 0);
        // What will be billed is kept before all else.
        is_open.then(|| (if self.meter.is_some() { u64::MAX } else { self.kind.rule.window_ms }, self.total()))
    }
}
