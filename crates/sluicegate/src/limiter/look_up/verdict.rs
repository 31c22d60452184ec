//! From the store's answers to a verdict that claims no more than they show.

use std::collections::BTreeMap;

use super::HowOften;
use super::examine::{Examined, Probe};
use super::reply::{LookUp, Row, Unchecked, Verdict};
use crate::algorithm::Fit;
use crate::cost::Cost;
use crate::events::{Labels, Time};
use crate::policy::info::grouped;
use crate::store::DecidedBy;
use crate::{LimitDecision, Reason};

/// Something that refuses some or all of one subject's requests.
struct Obstacle {
    /// Whether it refuses them all.
    is_sure: bool,
    /// Whether it is the client's own doing, and not a limit that everyone shares.
    is_own: bool,
    /// Whether it is what refused the client last.
    was_met: bool,
    /// Whether it only makes them wait for their turn.
    delays: bool,
    fit: Fit,
    frees_at: Option<Time>,
    reason: Reason,
    words: String,
}

impl Obstacle {
    /// The one to tell of is the greatest by this. A delay comes last. Of those that refuse every request, that is the one that lasts longest.
    /// Of the rest it is the client's own before a shared one, and the one that it met last before another.
    fn rank(&self) -> impl Ord + use<> {
        let nearness = if self.is_sure { (true, true) } else { (self.is_own, self.was_met) };
        (!self.delays, self.is_sure, nearness, self.fit, self.reason as u8)
    }
}

impl LookUp {
    /// `is_anyone` says that no client was named, so that there is none to be missing.
    pub(super) fn concluded(mut self, examined: Vec<Examined>, is_anyone: bool) -> Self {
        let obstacles: Vec<Vec<_>> = examined.iter().map(|own| self.obstacles(own)).collect();
        let mut of_clients = examined.iter().zip(&obstacles).filter(|(own, _)| !own.is_lead);
        let is_each_refused = of_clients.all(|(_, own)| own.iter().any(|obstacle| obstacle.is_sure));
        let worst = self.take_worst(obstacles.into_iter().flatten().collect());
        let room = match examined.iter().all(|own| own.is_exempt) {
            true => ", since it is exempt from every limit".into(),
            false => room_for_open_costs(&examined),
        };
        let untrusted = examined.iter().find_map(|own| own.untrusted.clone());
        self.is_on_record |= examined.iter().any(Examined::has_history);
        self.take_details(examined);

        let is_known = self.is_on_record || is_anyone;
        // It may have usage in a counter of its own that could not be looked at.
        let is_out_of_sight = self.degraded || self.unchecked.iter().any(|own| !own.client.is_empty());
        // An unchecked entry with no limit and no missing attribute means that some accounts were not examined.
        let has_more_accounts = self.unchecked.iter().any(|own| own.limit.is_none() && own.needs.is_empty());
        (self.verdict, self.summary) = match (worst, untrusted) {
            (_, Some(name)) if !is_known && !self.degraded => {
                return self
                    .because(format!("no account has that `{name}`, so requests are counted as if they had none"));
            }
            _ if !is_known && !is_out_of_sight => return self,
            (Some(worst), _) if worst.delays => {
                self.frees_at = worst.frees_at;
                (Verdict::Delayed, worst.words)
            }
            (Some(worst), _) => {
                self.frees_at = worst.frees_at;
                (
                    if is_each_refused && !has_more_accounts { Verdict::Refused } else { Verdict::PartlyRefused },
                    worst.words,
                )
            }
            _ if !is_known => {
                (Verdict::Unknown, "no such client is on record, but not everything could be checked".into())
            }
            _ if !self.unchecked.is_empty() => (Verdict::Unknown, "nothing that could be checked stops it".into()),
            _ => (Verdict::HasRoom, format!("has room{room}")),
        };
        self
    }

    /// Picks the obstacle to tell of, and sets `reason` and the wait as a decision would.
    fn take_worst(&mut self, obstacles: Vec<Obstacle>) -> Option<Obstacle> {
        let surest = obstacles.iter().filter(|own| own.is_sure).map(|own| own.reason).max_by_key(|own| *own as u8);
        let worst = obstacles.into_iter().max_by_key(Obstacle::rank)?;
        if !worst.delays && (worst.is_sure || worst.is_own) {
            (self.reason, self.retry_after_ms) = (surest.or(Some(worst.reason)), worst.fit.wait_ms());
        }
        Some(worst)
    }

    fn obstacles(&self, examined: &Examined) -> Vec<Obstacle> {
        let whose = |client: &Labels| match client.iter().all(|own| self.client.iter().any(|given| given == own)) {
            true => String::new(),
            false => format!(" as {client}"),
        };
        let before_limits = |frees_at: Option<Time>, reason, words| {
            let fit = frees_at.map_or(Fit::Never, |end| Fit::After(end.0.saturating_sub(self.at.0)));
            Obstacle { is_sure: true, is_own: true, was_met: false, delays: false, fit, frees_at, reason, words }
        };
        let blocked = examined.is_blocked.then(|| before_limits(None, Reason::Blocked, "on the block list".into()));
        let banned = examined.bans.iter().map(|ban| {
            before_limits(Some(ban.until), Reason::Banned, format!("banned by an operator{}", whose(&ban.client)))
        });
        let by_limits = examined.probes.iter().filter(|probe| probe.matters()).filter_map(|probe| {
            let (case, is_sure) = (probe.telling(), probe.applies == HowOften::Always && probe.refuses_every_case());
            let (reason, name, whose) = (case.reason()?, case.name(), whose(&probe.client));
            let when = probe.when.as_ref().map_or(String::new(), |when| format!(", {when}"));
            let cost = match probe.cases[..probe.costs].iter().any(LimitDecision::allowed) {
                true => format!(", at a cost of {}", amount(case.cost(), case.unit())),
                false => String::new(),
            };
            let words = match reason {
                _ if delays(case) => format!("made to wait for its turn by `{name}`{whose}{when}{cost}"),
                Reason::Unavailable => format!("refused by `{name}` while the store is away{when}"),
                _ if probe.is_shared && is_sure => format!("refused by `{name}`, which everyone shares"),
                _ if probe.is_shared => {
                    format!("within its own limits, but `{name}`, which everyone shares, is full{when}{cost}")
                }
                Reason::Banned => format!("banned by `{name}`{whose}{when}"),
                Reason::NeverFits if case.credit().is_some() => {
                    format!("refused by `{name}`{whose} until it has credit{when}{cost}")
                }
                Reason::NeverFits => format!("always refused by `{name}`{whose}{when}{cost}"),
                _ if probe.is_degraded() => format!("refused by this instance's share of `{name}`{whose}{when}{cost}"),
                _ => format!("refused by `{name}`{whose}{when}{cost}"),
            };
            // While the store is away, each instance has a share of its own.
            let is_sure = is_sure && case.verdict.decided_by != DecidedBy::LocalShare && !delays(case);
            let was_met = self.last_refusal.as_ref().is_some_and(|last| last.limit.as_deref() == Some(name));
            Some(Obstacle {
                is_sure,
                is_own: !probe.is_shared,
                was_met,
                delays: delays(case),
                fit: case.verdict.fit,
                frees_at: frees_at(case, self.at),
                reason,
                words,
            })
        });
        blocked.into_iter().chain(banned).chain(by_limits).collect()
    }

    /// Lists once what several of a customer's keys have in common.
    fn take_details(&mut self, examined: Vec<Examined>) {
        let mut notes: Vec<_> = self.note.take().into_iter().collect();
        let mut listed = Vec::new();
        for Examined { bans, accounts, probes, mut unchecked, assumed_tier, .. } in examined {
            for probe in probes {
                self.degraded |= probe.is_degraded() && !probe.cases[0].charge.terms.shadow;
                unchecked.extend(probe.doubt());
                let charge = &probe.cases[0].charge;
                if !listed.contains(&(charge.key, charge.rule)) {
                    listed.push((charge.key, charge.rule));
                    match charge.terms.is_unlimited {
                        true => self.unlimited.push(probe.into_row(self.at, LimitDecision::counted)),
                        false => self.limits.push(probe.into_row(self.at, LimitDecision::standing)),
                    }
                }
            }
            let assumed =
                assumed_tier.map(|tier| format!("This is for the tier `{tier}`, which its last request had."));
            add_new(&mut notes, assumed);
            add_new(&mut self.unchecked, unchecked);
            add_new(&mut self.bans, bans);
            add_new(&mut self.accounts, accounts);
        }
        self.limits.sort_by_key(|row| row.figures.shadow);
        notes.extend(self.unread.take().map(|why| format!("What other instances refused is not known: {why}.")));
        self.note = (!notes.is_empty()).then(|| notes.join(" "));
    }
}

impl Examined {
    /// Whether anything here says that there is such a client.
    fn has_history(&self) -> bool {
        let mut own = self.probes.iter().filter(|probe| !probe.is_shared);
        self.is_exempt || self.is_blocked || !self.bans.is_empty() || own.any(Probe::has_history)
    }
}

impl Probe {
    fn matters(&self) -> bool {
        self.applies > HowOften::Never && !self.cases[0].charge.terms.shadow
    }

    /// The first cost that does not fit, or else the first.
    fn telling(&self) -> &LimitDecision {
        self.cases[..self.costs].iter().find(|case| !case.allowed()).unwrap_or(&self.cases[0])
    }

    fn refuses_every_case(&self) -> bool {
        !self.cases.iter().any(LimitDecision::allowed) && !self.has_unlimited_tier && !self.is_rate_open
    }

    fn is_degraded(&self) -> bool {
        self.cases.iter().any(|case| case.verdict.decided_by != DecidedBy::Store)
    }

    fn has_history(&self) -> bool {
        self.cases
            .iter()
            .any(|case| case.used() > 0 || case.verdict.banned || case.verdict.is_behind || case.credit() > Some(0))
    }

    /// Why its figures may not be those that the next request meets.
    fn doubt(&self) -> Option<Unchecked> {
        let (own, other_tiers) = self.cases.split_at(self.costs);
        let differs = other_tiers.iter().zip(own.iter().cycle()).any(|(other, own)| other.allowed() != own.allowed());
        let doubt = match self.is_degraded() {
            true => Unchecked::other(
                "the store did not answer, or is full, so its figures are this instance's alone".into(),
            ),
            false if differs || (self.has_unlimited_tier && !self.telling().allowed()) => Unchecked::tier(),
            false => return None,
        };
        self.matters().then(|| Unchecked { limit: Some(own[0].name().into()), client: self.client.clone(), ..doubt })
    }

    fn into_row<T>(self, now: Time, figures: fn(&LimitDecision) -> T) -> Row<T> {
        let case = self.telling();
        Row {
            figures: figures(case),
            cost: case.cost(),
            frees_at: frees_at(case, now),
            delays: delays(case),
            degraded: self.is_degraded(),
            client: self.client,
            applies: self.applies,
            when: self.when,
            is_quota: self.is_quota,
            days: self.days,
        }
    }
}

/// Whether the limit's `max_wait` would hold the request. It always holds one that lacks a slot.
fn delays(case: &LimitDecision) -> bool {
    let is_in_time = |max_wait| case.charge.counts_slots() || case.retry_after() <= Some(max_wait);
    case.reason() == Some(Reason::OverLimit) && case.charge.terms.max_wait.is_some_and(is_in_time)
}

/// By the store's clock if it answered, so that a quota frees exactly when its period ends.
fn frees_at(case: &LimitDecision, now: Time) -> Option<Time> {
    let from = if case.verdict.decided_by == DecidedBy::Store { case.verdict.at } else { now.0 };
    case.verdict.fit.wait_ms().filter(|_| !case.allowed()).map(|wait| Time(from + wait))
}

/// As in " for a cost of up to 1,500 tokens", where no price says the most that one costs.
fn room_for_open_costs(examined: &[Examined]) -> String {
    let mut least = BTreeMap::new();
    for probe in examined.iter().flat_map(|own| &own.probes).filter(|probe| probe.matters() && probe.has_open_cost) {
        for case in probe.cases.iter().filter(|case| !case.charge.terms.is_unlimited) {
            let room = least.entry(case.unit()).or_insert(u64::MAX);
            *room = case.largest_fit().min(*room);
        }
    }
    least.retain(|_, room| *room <= crate::bounds::MAX_AMOUNT);
    let amounts = least.iter().map(|(unit, room)| amount(*room, unit));
    amounts
        .reduce(|all, amount| format!("{all} and {amount}"))
        .map_or(String::new(), |all| format!(" for a cost of up to {all}"))
}

fn amount(count: u64, unit: &str) -> String {
    format!("{} {}", grouped(count), if count == 1 && unit == Cost::REQUESTS { "request" } else { unit })
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
