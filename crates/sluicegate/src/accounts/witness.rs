//! Telling of a write that Redis made, though its caller got an error or had gone.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Identity, Record};

/// Takes the record that was there before the write.
pub(crate) type OnLateWrite = Box<dyn FnOnce(Record) + Send>;

pub(crate) trait Witness: Send + Sync {
    /// Called by the writer's task before each write. `is_update` says that it depends on the record that is there.
    fn prepare(self: Arc<Self>, identity: &Identity, record: &Record, is_update: bool) -> OnLateWrite;
}

/// One for each limiter on the store, since any of them may outlive the others.
#[derive(Default)]
pub(crate) struct Witnesses(Mutex<Vec<Weak<dyn Witness>>>);

impl Witnesses {
    pub(crate) fn add(&self, witness: Weak<dyn Witness>) {
        let mut all = self.0.lock();
        all.retain(|own| own.strong_count() > 0);
        all.push(witness);
    }

    pub(super) fn oldest(&self) -> Option<Arc<dyn Witness>> {
        self.0.lock().iter().find_map(Weak::upgrade)
    }
}
