//! Reading the replies that were still to come when a session failed.
//!
//! Their callers have gone on, by `on_failure`. But only the reply can say whether Redis made a charge, and so whether
//! that charge may be added later. After a freeze it always comes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;

use super::Flight;
use crate::store::redis::connection::Connection;
use crate::store::redis::job::Setback;
use crate::store::redis::node::Server;

/// Replies are given up for lost once the server has been back for this many seconds.
const SECONDS_AFTER_RECOVERY: u32 = 2;

/// A failed session's connection, with its unanswered calls.
pub(in crate::store::redis) struct LateReplies {
    pub(super) connection: Connection,
    pub(super) flights: VecDeque<Flight>,
}

impl LateReplies {
    pub(in crate::store::redis) async fn read(self, server: Arc<Server>) {
        let recovered = async {
            let mut well = 0;
            while well <= SECONDS_AFTER_RECOVERY {
                tokio::time::sleep(Duration::from_secs(1)).await;
                well = if server.breaker.is_open() { 0 } else { well + 1 };
            }
        };
        tokio::select! {
            _ = self.read_each(&server) => {}
            () = recovered => {}
        }
    }

    async fn read_each(mut self, server: &Server) -> Option<()> {
        while self.flights.iter().any(|flight| !flight.jobs.is_empty()) {
            let Flight { call, jobs, asking, sent, .. } = self.flights.pop_front()?;
            if asking {
                self.connection.reply().await.ok()?;
            }
            let answers = match self.connection.reply().await.ok()? {
                Value::BulkString(bytes) => call.read(&bytes).ok()?.answers,
                Value::ServerError(error) if super::ran_nothing(&error, server) => None,
                _ => continue,
            };
            let mut answers = answers.into_iter().flatten();
            jobs.into_iter().for_each(|job| job.answer(answers.next().ok_or(Setback::NotRun(None)), sent));
        }
        Some(())
    }
}
