//! This window's count, plus the share of the previous window's that a sliding window would still cover.

use super::{Count, Rule, Usage, div_up, product};
use crate::bounds::MAX_USED;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SlidingWindow {
    /// The time of the last charge. `current` counts the window that holds it.
    at: u64,
    current: u64,
    previous: u64,
}

impl SlidingWindow {
    /// The same counts as seen from `now`, or from the last charge if the clock has stepped back.
    fn advanced(&self, rule: &Rule, now: u64) -> Self {
        let at = now.max(self.at);
        match at / rule.window_ms - self.at / rule.window_ms {
            0 => Self { at, ..*self },
            1 => Self { at, current: 0, previous: self.current },
            _ => Self { at, current: 0, previous: 0 },
        }
    }

    fn end(&self, rule: &Rule) -> u64 {
        self.at - self.at % rule.window_ms + rule.window_ms
    }
}

impl Count for SlidingWindow {
    fn usage(&self, rule: &Rule, now: u64) -> Usage {
        let state = self.advanced(rule, now);
        let end = state.end(rule);
        let used = state.current + div_up(product(state.previous, end - state.at), rule.window_ms);
        let reset_ms = match (state.current, state.previous) {
            (0, 0) => 0,
            (0, _) => end - now,
            _ => end + rule.window_ms - now,
        };
        Usage { used, reset_ms }
    }

    fn wait(&self, rule: &Rule, room: u64, now: u64) -> u64 {
        let state = self.advanced(rule, now);
        // One count has to fade to `room` before `gone`: the previous window's if that is enough, else this one's.
        let (fading, room, gone) = match room.checked_sub(state.current) {
            Some(room) => (state.previous, room, state.end(rule)),
            None => (state.current, room, state.end(rule) + rule.window_ms),
        };
        let early = product(room, rule.window_ms) / u128::from(fading);
        gone - early as u64 - now
    }

    fn charge(&mut self, rule: &Rule, cost: u64, now: u64) {
        *self = self.advanced(rule, now);
        self.current = MAX_USED.min(self.current + cost);
    }

    fn refund(&mut self, rule: &Rule, amount: u64, until: u64, _: u64) {
        let end = self.end(rule);
        if until == end + rule.window_ms {
            self.current = self.current.saturating_sub(amount);
        } else if until == end {
            self.previous = self.previous.saturating_sub(amount);
        }
    }
}
