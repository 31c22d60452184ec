//! The hook through which a user's code hears of decisions.

use std::sync::OnceLock;

use super::Limiter;
use crate::{Decision, Request};

/// Hears of what a limiter does. See [`Limiter::observe`].
pub trait Observer: Send + Sync + 'static {
    /// Called after each [`check`](Limiter::check) and [`check_all`](Limiter::check_all), before the caller gets the
    /// decision, so it should be quick. [`Limiter::clients`] says whose counters the requests reached.
    fn decided(&self, limiter: &Limiter, requests: &[Request<'_>], decision: &Decision);
}

/// A list that only grows, so that a decision reads it without a lock.
#[derive(Default)]
pub(super) struct Observers(OnceLock<Box<(Box<dyn Observer>, Observers)>>);

impl Observers {
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &dyn Observer> {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| &*link.0)
    }
}

impl Limiter {
    /// Tells `observer` of every decision from now on, by this limiter or any of its clones.
    ///
    /// An observer is handed the limiter, and must not keep a clone of it, or neither would ever be dropped.
    pub fn observe(&self, observer: impl Observer) {
        let (mut list, mut last) = (&self.0.observers, Box::new((Box::new(observer) as _, Observers::default())));
        while let Err(unplaced) = list.0.set(last) {
            (list, last) = (&list.0.wait().1, unplaced);
        }
    }
}
