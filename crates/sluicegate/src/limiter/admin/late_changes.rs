//! The event of a change that Redis made, though its caller got an error or had gone.

use std::sync::Arc;

use crate::accounts::{Identity, OnLateWrite, Record, Witness};
use crate::events::{Subject, actor};
use crate::limiter::{Inner, Limiter};

impl Witness for Inner {
    fn prepare(self: Arc<Self>, identity: &Identity, record: &Record, is_update: bool) -> OnLateWrite {
        // The wait for Redis must not keep the limiter alive.
        let (inner, who) = (Arc::downgrade(&self), actor::current());
        let (former, identity, new) = (Limiter(self).subject_of(identity), identity.clone(), record.clone());
        Box::new(move |old| {
            if let Some(limiter) = inner.upgrade().map(Limiter) {
                actor::resume(who, || limiter.append_late(&identity, former, &old, &new, is_update));
            }
        })
    }
}

impl Limiter {
    fn append_late(&self, identity: &Identity, former: Subject, old: &Record, new: &Record, is_update: bool) {
        let action = match (old, new) {
            (Record::Pause(before), Record::Pause(end)) => {
                let policy = self.policy();
                let limit = policy.limit_named(&identity.attribute).map(|own| &own.name);
                self.append_pause(limit.unwrap_or(&identity.attribute), *before, *end);
                return;
            }
            (_, Record::Account(Some(_))) if is_update => "account.update",
            (_, Record::Account(Some(_))) => "account.set",
            (_, Record::Account(None)) => "account.delete",
            (_, Record::Ban(Some(_))) => "ban",
            (Record::Ban(Some(end)), Record::Ban(None)) if *end > self.now_ms() => "unban",
            _ => return,
        };
        self.append_record(action, identity, former, old, new);
    }
}
