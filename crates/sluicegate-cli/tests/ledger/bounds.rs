//! What the manual promises of the answers that one client gets.

use std::time::Duration;

use crate::book::{Book, Breach, Finding, overlap};
use crate::fleet::{INSTANCES, TIMEOUT};
use crate::ledger::Entry;
use crate::plans::{Limit, Plan, SLOTS};

/// What a busy machine may add to a wait.
const SLACK: Duration = Duration::from_millis(800);

pub(crate) fn breaches(book: &Book) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for (&client, history) in &book.clients {
        let plan = Plan::of(client);
        let mut found: Vec<_> = history.iter().filter_map(|entry| one_answer(book, history, entry)).collect();
        found.extend(plan.limits.iter().filter_map(|limit| whole_window(history, limit)));
        for instance in 0..INSTANCES {
            found.extend(ban_forgotten(book, history, instance));
            found.extend(plan.rates().filter_map(|limit| share_exceeded(book, history, instance, limit)));
        }
        breaches.extend(found.into_iter().map(|what| (client, what)));
    }
    breaches
}

fn share(amount: u64) -> u64 {
    amount.div_ceil(INSTANCES as u64)
}

fn one_answer(book: &Book, history: &[Entry], entry: &Entry) -> Option<Finding> {
    let was_paused =
        book.events.pauses.iter().any(|(paused, time)| *paused == entry.instance && overlap(time, &entry.time));
    // The ticket of a request in doubt may settle nothing, since Redis may never have had its charge.
    let unsettled = entry.settle.as_ref().filter(|settle| settle.settled != Some(true) && !entry.in_doubt);
    let what = if entry.degraded && !book.is_in_an_outage(&entry.time) {
        "Degraded while Redis was healthy"
    } else if entry.time.end - entry.time.start > TIMEOUT + SLACK && !was_paused {
        "Waited for more than one timeout"
    } else if unsettled.is_some_and(|settle| settle.settled.is_some() || !book.is_in_an_outage(&settle.time)) {
        "An open ticket was not settled"
    } else if !entry.admitted && surely_had_room(history, entry) {
        "Refused though it had room"
    } else {
        return None;
    };
    Some((what, book.line(entry)))
}

/// Without this, refusing everybody would keep every other promise.
fn surely_had_room(history: &[Entry], refused: &Entry) -> bool {
    // A degraded refusal may be charged until its late reply is read.
    let may_be_charged =
        |entry: &&Entry| entry.admitted || entry.in_doubt || entry.time.end - entry.time.start >= TIMEOUT / 2;
    let earlier = || history.iter().filter(|entry| entry.time.start < refused.time.end).filter(may_be_charged);
    let most = |entry: &Entry| entry.cost.max(entry.billed());
    let used: u64 = earlier().map(most).sum();
    let locally: u64 = earlier().filter(|entry| entry.degraded && entry.instance == refused.instance).map(most).sum();
    let fits = |limit: &Limit| match limit.amount.saturating_sub(used) {
        left if refused.degraded => locally + refused.cost <= share(left),
        left => refused.cost <= left,
    };
    let plan = Plan::of(refused.client);
    !refused.banned && !plan.limits.contains(&SLOTS) && plan.rates().all(fits)
}

/// One window admits the limit, and one share more for each instance that admitted the client in an outage, however
/// many outages there were. A larger cost takes the place of the share. For slots, it is the most held at once.
fn whole_window(history: &[Entry], limit: &Limit) -> Option<Finding> {
    let admitted = || history.iter().filter(|entry| entry.admitted);
    let beyond = |instance| {
        let local = admitted().filter(|entry| entry.degraded && entry.instance == instance);
        local.map(|entry| if *limit == SLOTS { 1 } else { entry.cost }.max(share(limit.amount))).max()
    };
    let bound = limit.amount + (0..INSTANCES).filter_map(beyond).sum::<u64>();
    let total = if *limit == SLOTS {
        let held = |entry: &Entry| entry.time.end..entry.settle.as_ref().unwrap().time.start;
        admitted().map(|at| admitted().filter(|entry| held(entry).contains(&at.time.end)).count() as u64).max()?
    } else {
        admitted().map(Entry::kept).sum()
    };
    (total > bound).then(|| ("Admitted beyond the bound", format!("{total} under `{}`, not {bound}", limit.name)))
}

fn ban_forgotten(book: &Book, history: &[Entry], instance: usize) -> Option<Finding> {
    let own = history.iter().filter(|entry| entry.instance == instance);
    let admitted = own.skip_while(|entry| entry.degraded || !entry.banned).find(|entry| entry.admitted)?;
    Some(("Admitted after its ban was heard of", book.line(admitted)))
}

/// In an outage an instance admits its share of what it knows to be left, or else one larger cost that fits in that.
///
/// What it knows is what Redis last told it, less what it has admitted since, and no more than the limit less all that
/// it has ever admitted. A refund may reach it unseen, so the client is allowed each one on top.
fn share_exceeded(book: &Book, history: &[Entry], instance: usize, limit: &Limit) -> Option<Finding> {
    let (mut heard, mut unspent) = (limit.amount, limit.amount);
    let (mut outage, mut left, mut allowance, mut admitted) = (None, 0, 0, 0);
    for entry in history.iter().filter(|entry| entry.instance == instance) {
        let darkness = book.darkness_at(entry.time.end);
        if entry.degraded && entry.admitted {
            let refunds: u64 = history.iter().filter(|e| e.time.start <= entry.time.end).map(Entry::refund).sum();
            // At the edges of an outage it may have heard from Redis between any two requests.
            if darkness.is_none() || darkness != outage {
                (outage, left, admitted) = (darkness, unspent.min(heard + refunds), 0);
                allowance = if entry.cost <= left { share(left).max(entry.cost) } else { share(left) };
            }
            admitted += entry.kept();
            if admitted > allowance + refunds {
                let (name, line) = (limit.name, book.line(entry));
                return Some((
                    "Admitted beyond a share",
                    format!("{admitted} with {left} left of `{name}`, by {line}"),
                ));
            }
        }
        let spent = if entry.in_doubt { 0 } else { entry.kept() };
        (heard, unspent) = (heard.saturating_sub(spent), unspent.saturating_sub(spent));
        // Any other answer that is not degraded is an old one, from the refusal cache.
        if !entry.degraded && book.darkness_at(entry.time.start).is_none() {
            heard = entry.remaining_under(limit);
        }
    }
    None
}
