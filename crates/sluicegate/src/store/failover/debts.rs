//! What this instance has admitted that Redis does not hold yet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use smol_str::SmolStr;

use super::table::{Table, Worth};
use crate::algorithm::{HoldName, Rule};
use crate::policy::OnFailure;
use crate::store::{Amendment, Change, Key};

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

    pub(super) fn untold(&self, key: &Key) -> Untold {
        self.table.entries.get(key).map(|debt| Untold { cost: debt.total(), until: debt.until }).unwrap_or_default()
    }

    /// Changes the debt of an amendment's counter, by something that counts until `until`.
    pub(super) fn change(&mut self, of: &Amendment, until: u64, now: u64, change: impl FnOnce(&mut Debt)) {
        if until <= now {
            return;
        }
        if let Some(debt) = self.table.entries.get_mut(&of.key).filter(|debt| debt.until > now) {
            debt.until = debt.until.max(until);
            return change(debt);
        }
        let kind = Kind { limit: of.limit.clone(), rule: of.rule, fails_open: of.on_failure != OnFailure::Local };
        let kind = self.kinds.get(&kind).cloned().unwrap_or_else(|| Arc::new(kind));
        self.kinds.insert(kind.clone());
        let mut debt = Debt { kind, owed: 0, pending: 0, in_doubt: 0, until };
        change(&mut debt);
        let dropped = self.table.insert(of.key, debt, now).filter(|dropped| dropped.worth(now).is_some());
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

impl Debt {
    /// All that Redis may lack.
    pub(super) fn total(&self) -> u64 {
        (self.pending + self.in_doubt).saturating_add_signed(self.owed)
    }

    /// What is owed, as an amendment. A refund waits until the charge that it reduces has arrived.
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
        Amendment { limit: self.kind.limit.clone(), key, rule, on_failure, change }
    }
}

impl Worth for Debt {
    fn worth(&self, now: u64) -> Option<(u64, u64)> {
        let is_open = self.until > now && (self.owed != 0 || self.total() > 0);
        is_open.then(|| (self.kind.rule.window_ms, self.total()))
    }
}
