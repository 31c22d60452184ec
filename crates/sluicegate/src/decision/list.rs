//! The list of a decision's limits, in a buffer that is used again and again.
//!
//! Held inline, four limits make a decision 800 bytes, and moving that out through a future and a `Result` costs a
//! quarter of the whole check. A fresh allocation costs as much. So each thread keeps the buffer of its last decision.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use super::LimitDecision;
use crate::bounds::MAX_CHARGES;

thread_local! {
    static SPARE: Cell<Vec<LimitDecision>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LimitList(Vec<LimitDecision>);

impl Default for LimitList {
    #[inline]
    fn default() -> Self {
        // A thread that is ending has no spare.
        Self(SPARE.try_with(Cell::take).unwrap_or_default())
    }
}

impl Drop for LimitList {
    #[inline]
    fn drop(&mut self) {
        self.0.clear();
        if (1..=MAX_CHARGES).contains(&self.0.capacity()) {
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

impl Deref for LimitList {
    type Target = Vec<LimitDecision>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for LimitList {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
