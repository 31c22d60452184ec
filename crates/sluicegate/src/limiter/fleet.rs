//! The summaries of all the instances on a store. Only Redis has more than one.

#[cfg(feature = "redis")]
mod board;
mod naming;

use std::sync::Arc;

#[cfg(feature = "redis")]
pub(super) use self::board::Board;
pub(super) use self::naming::Identified;
use super::Limiter;
use super::activity::{Seen, Sighting, Summary};

pub(crate) struct Fleet {
    /// This instance comes first, with all that it knows. The others have published only a part.
    pub(crate) members: Vec<Member>,
    /// How many more are running but have no summary, because they are idle or of the first release.
    pub(crate) silent: usize,
    /// Why the others could not be read.
    pub(crate) failure: Option<String>,
    /// Clients that limits have banned, if they were needed.
    banned: Vec<Seen>,
}

pub(crate) struct Member {
    pub(crate) summary: Arc<Summary>,
    /// Whether its heartbeats still reach Redis.
    pub(crate) is_running: bool,
}

impl Limiter {
    /// This instance, as if it were alone.
    pub(crate) fn alone(&self) -> Fleet {
        let own = Member { summary: self.0.shared.summary(usize::MAX).into(), is_running: true };
        Fleet { members: vec![own], silent: 0, failure: None, banned: Vec::new() }
    }

    /// Tells the others what has happened since the last summary.
    #[cfg(feature = "redis")]
    pub(super) async fn publish(&self) {
        Board::publish(&Arc::downgrade(&self.0.shared)).await;
    }

    pub(crate) async fn fleet(&self) -> Fleet {
        #[cfg(feature = "redis")]
        if let Some(board) = &self.0.shared.board {
            let others = board.read(self.now_ms()).await;
            let mut fleet = self.alone();
            match others {
                Ok((others, silent)) => {
                    fleet.members.extend(others);
                    fleet.silent = silent;
                }
                Err(error) => fleet.failure = Some(error.to_string()),
            }
            return fleet;
        }
        self.alone()
    }
}

impl Fleet {
    /// The time on this instance's clock.
    pub(crate) fn now(&self) -> u64 {
        self.members[0].summary.at
    }

    /// Each with the summary that it is in. What a shadow would have refused is left out.
    pub(super) fn refusals(&self) -> impl Iterator<Item = (&Summary, &Sighting)> + Clone {
        let all = self.summaries().flat_map(|summary| summary.refused.iter().map(move |sighting| (summary, sighting)));
        all.filter(|(_, sighting)| !sighting.is_shadow)
    }

    pub(super) fn sightings(&self) -> impl Iterator<Item = &Sighting> + Clone {
        self.summaries().flat_map(|summary| summary.refused.iter().chain(&summary.active))
    }

    /// The limits whose rate the calling code gives, on some instance. One may come more than once.
    pub(super) fn rates_from_code(&self) -> impl Iterator<Item = &smol_str::SmolStr> {
        self.summaries().flat_map(|summary| &summary.rates_from_code)
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = &Seen> + Clone {
        self.sightings().map(|sighting| &*sighting.client).chain(&self.banned)
    }

    pub(crate) fn summaries(&self) -> impl Iterator<Item = &Summary> + Clone {
        self.members.iter().map(|member| &*member.summary)
    }
}
