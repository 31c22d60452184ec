//! Making a limiter, and giving it another policy.

use std::sync::Arc;

use arc_swap::ArcSwap;

#[cfg(feature = "metrics")]
use super::activity::Activity;
use super::compiled::CompiledPolicy;
#[cfg(feature = "redis")]
use super::fleet::Board;
use super::guard::Guards;
use super::lines::Lines;
use super::observer::Observers;
use super::{Inner, Limiter, Shared, thresholds};
use crate::accounts::StoredAccounts;
use crate::events::Events;
use crate::recorder::Recorder;
use crate::store::Store;
use crate::{Clock, Error, Policy};

impl Limiter {
    /// Opens the policy's store and reads its account files.
    ///
    /// It does not wait for Redis, but connects in the background, on the tokio runtime that it is called in.
    pub fn new(policy: Policy) -> Result<Self, Error> {
        Self::with_clock(policy, Clock::system())
    }

    /// The same as [`new`](Self::new), on another clock.
    pub fn with_clock(policy: Policy, clock: Clock) -> Result<Self, Error> {
        let store = Store::open(&policy.store, &clock)?;
        let (secret, accounts) = (store.secret()?, StoredAccounts::open(&store));
        let (events, recorder) = (Events::open(&store, &policy.store, &clock), Recorder::default());
        let log = events.clone();
        store.watch_write_back(move |amendment, outcome| thresholds::after_amendment(&log, None, amendment, outcome));
        let shared = Arc::new(Shared {
            #[cfg(feature = "metrics")]
            activity: Activity::default(),
            #[cfg(feature = "redis")]
            board: Board::on(&store).map(Arc::new),
            store,
            secret,
            accounts,
            events,
            clock,
            recorder,
            lines: Lines::new(u128::from_le_bytes(crate::random::bytes()?) as u64),
        });
        #[cfg(feature = "redis")]
        Board::start(&shared);
        Self::on(policy, shared, false)
    }

    /// A limiter with another policy on this one's store and connection, whatever store that policy names.
    ///
    /// Of that policy's `[store]` table, only `on_failure` counts.
    pub fn sharing_store(&self, mut policy: Policy) -> Result<Self, Error> {
        policy.store = self.policy().store.clone();
        Self::on(policy, self.0.shared.clone(), true)
    }

    /// Waits for the first contact with Redis and for its accounts, or until it is clear that Redis is away.
    ///
    /// Decisions wait for the accounts by themselves. Call this before serving, so that the first requests need not.
    pub async fn ready(&self) {
        self.0.shared.store.ready().await;
        self.0.shared.accounts.ready().await;
    }

    /// Puts another policy in force and reads its account files, keeping usage. On an error, nothing changes.
    pub fn set_policy(&self, mut policy: Policy) -> Result<(), Error> {
        if self.0.is_guest {
            policy.store = self.policy().store.clone();
        }
        let shared = &self.0.shared;
        let compiled = match policy.store == self.policy().store {
            true => CompiledPolicy::new(policy, shared),
            false => Err(Error::policy("a change to the `[store]` table takes a restart; the rest can change live")),
        };
        let compiled = compiled.and_then(|new| {
            shared.events.change_webhook(self.policy().webhook.as_ref(), new.policy.webhook.as_ref()).map(|()| new)
        });
        shared.recorder.reloaded(compiled.is_ok());
        let before = self.0.compiled.swap(Arc::new(compiled?));
        if let Some(note) =
            self.policy().restart_note().filter(|note| Some(note) != before.policy.restart_note().as_ref())
        {
            tracing::warn!("{note}");
        }
        before.warn_of_meters_left_by(&self.0.compiled.load());
        shared.store.forget_refusals();
        shared.lines.wake_all();
        Ok(())
    }

    fn on(policy: Policy, shared: Arc<Shared>, is_guest: bool) -> Result<Self, Error> {
        let compiled = CompiledPolicy::new(policy, &shared)?;
        shared.events.change_webhook(None, compiled.policy.webhook.as_ref())?;
        compiled.policy.restart_note().inspect(|note| tracing::warn!("{note}"));
        let inner = Arc::new(Inner {
            compiled: ArcSwap::from_pointee(compiled),
            observers: Observers::default(),
            shared,
            is_guest,
            guards: Guards::default(),
        });
        #[cfg(feature = "redis")]
        inner.shared.accounts.witnesses.add(Arc::<Inner>::downgrade(&inner));
        Ok(Self(inner))
    }
}

/// It runs before the store is dropped, so a file gets the last event.
impl Drop for Shared {
    fn drop(&mut self) {
        self.events.close();
    }
}
