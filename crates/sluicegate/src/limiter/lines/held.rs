//! The bounds on the requests that a policy's `max_wait` holds, since each keeps a connection open.

use std::collections::HashMap;

/// How many may be held at once, unless the front door says otherwise.
const MOST: usize = 10_000;
/// It takes this many clients to have them all.
const CLIENTS_TO_FILL: usize = 10;

pub(in crate::limiter) struct Held {
    pub(in crate::limiter) most: usize,
    count: usize,
    by_client: HashMap<u128, usize>,
}

/// One held request, and its client if that is known.
pub(super) struct Holder(Option<u128>);

impl Held {
    /// `None` if it would pass a bound.
    pub(super) fn take(&mut self, client: Option<u128>) -> Option<Holder> {
        let of_client = client.and_then(|client| self.by_client.get(&client).copied()).unwrap_or_default();
        (self.count < self.most && of_client < self.most.div_ceil(CLIENTS_TO_FILL)).then(|| {
            self.count += 1;
            self.by_client.extend(client.map(|client| (client, of_client + 1)));
            Holder(client)
        })
    }

    pub(super) fn release(&mut self, Holder(client): Holder) {
        self.count -= 1;
        if let Some((client, count @ 2..)) = client.and_then(|client| self.by_client.remove_entry(&client)) {
            self.by_client.insert(client, count - 1);
        }
    }
}

impl Default for Held {
    fn default() -> Self {
        Self { most: MOST, count: 0, by_client: HashMap::new() }
    }
}
