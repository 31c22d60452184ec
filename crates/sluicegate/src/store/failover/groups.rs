//! All or nothing, for charges that no one call can hold: charge group by group, and give back on a refusal.
//!
//! A limit is never exceeded. At worst it is briefly short of a charge that is about to be given back.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::Stores;
use crate::store::redis::Split;
use crate::store::{Amendment, Charge, Mode, Outcome, Verdict};

/// Charges that go in one call, and their places in the whole.
struct Group {
    places: Vec<usize>,
    charges: Arc<[Charge]>,
    verdicts: Vec<Verdict>,
}

/// Boxed, because a group whose slot is moving is split again.
pub(super) fn decide<'a>(
    stores: &'a Arc<Stores>,
    mode: Mode,
    charges: &'a [Charge],
    split: Split,
    allowance: &'a mut Duration,
) -> BoxFuture<'a, Vec<Verdict>> {
    async move {
        let mut groups = in_order(charges, split);
        match mode {
            Mode::Charge => charge_in_turn(stores, &mut groups, allowance).await,
            Mode::Peek => decide_each(stores, mode, &mut groups, allowance).await,
        }
        reunite(groups.into_iter().map(|group| (group.places, group.verdicts)))
    }
    .boxed()
}

/// Amendments do not depend on each other, so their groups all go at once.
pub(super) fn amend<'a>(
    stores: &'a Arc<Stores>,
    amendments: &'a [Amendment],
    split: Split,
    allowance: Duration,
) -> BoxFuture<'a, Vec<Outcome>> {
    let groups = divide(amendments, split, |amendment| amendment.key.partition).into_iter();
    let amended =
        groups.map(move |(places, group)| async move { (places, amend_any(stores, &group, &mut { allowance }).await) });
    join_all(amended).map(reunite).boxed()
}

/// Groups of items, each with its items' places. By slot, those of one `kind` go together; by key, each goes alone.
fn divide<T: Clone, K: PartialEq>(items: &[T], split: Split, kind: impl Fn(&T) -> K) -> Vec<(Vec<usize>, Vec<T>)> {
    let mut groups = Vec::<(Vec<usize>, Vec<T>)>::new();
    for (place, item) in items.iter().enumerate() {
        match groups.iter_mut().find(|(_, group)| split == Split::BySlot && kind(&group[0]) == kind(item)) {
            Some((places, group)) => {
                places.push(place);
                group.push(item.clone());
            }
            None => groups.push((vec![place], vec![item.clone()])),
        }
    }
    groups
}

/// The groups' answers, in the order of the items that were divided.
fn reunite<A>(groups: impl IntoIterator<Item = (Vec<usize>, Vec<A>)>) -> Vec<A> {
    let mut answers: Vec<_> = groups.into_iter().flat_map(|(places, group)| places.into_iter().zip(group)).collect();
    answers.sort_unstable_by_key(|(place, _)| *place);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

/// The narrowest limit goes first, so that a client who is over its own limit never touches one that others share.
/// One that bans goes late, since a charge that is given back must not get another request banned. Shadows go last.
fn in_order(charges: &[Charge], split: Split) -> Vec<Group> {
    let groups = divide(charges, split, |charge| (charge.key.partition, charge.terms.shadow)).into_iter();
    let mut groups: Vec<_> =
        groups.map(|(places, charges)| Group { places, charges: charges.into(), verdicts: Vec::new() }).collect();
    groups.sort_by_key(|group| {
        let room = group.charges.iter().map(|charge| charge.rule.capacity / charge.cost.max(1)).min();
        (group.is_shadow(), group.charges.iter().any(|charge| charge.terms.ban_ms > 0), room)
    });
    groups
}

async fn charge_in_turn(stores: &Arc<Stores>, groups: &mut [Group], allowance: &mut Duration) {
    let enforced = groups.partition_point(|group| !group.is_shadow());
    for turn in 0..enforced {
        groups[turn].decide(stores, Mode::Charge, allowance).await;
        if !groups[turn].fits() {
            // Undoing gets a little time of its own: a refusal must cost nothing even when it comes late.
            let allowance = (*allowance).max(stores.timeout / 2);
            let (charged, rest) = groups.split_at_mut(turn);
            let undone = join_all(charged.iter_mut().map(|group| group.give_back(stores, allowance)));
            let refused = join_all(rest[1..].iter_mut().map(|group| group.refuse(stores, allowance)));
            tokio::join!(undone, refused);
            return;
        }
    }
    decide_each(stores, Mode::Charge, &mut groups[enforced..], allowance).await;
}

/// They go at once, so the slowest says how much of the allowance is left.
async fn decide_each(stores: &Arc<Stores>, mode: Mode, groups: &mut [Group], allowance: &mut Duration) {
    let mut allowances = vec![*allowance; groups.len()];
    join_all(groups.iter_mut().zip(&mut allowances).map(|(group, own)| group.decide(stores, mode, own))).await;
    *allowance = allowances.into_iter().fold(*allowance, Duration::min);
}

pub(super) async fn amend_any(
    stores: &Arc<Stores>,
    amendments: &[Amendment],
    allowance: &mut Duration,
) -> Vec<Outcome> {
    match stores.amend_whole(amendments, allowance).await {
        Ok(outcomes) => outcomes,
        Err(split) => amend(stores, amendments, split, *allowance).await,
    }
}

impl Group {
    async fn decide(&mut self, stores: &Arc<Stores>, mode: Mode, allowance: &mut Duration) {
        self.verdicts = match stores.decide_whole(mode, &self.charges, allowance).await {
            Ok(verdicts) => verdicts,
            Err(split) => decide(stores, mode, &self.charges, split, allowance).await,
        };
    }

    fn fits(&self) -> bool {
        self.verdicts.iter().all(Verdict::fits)
    }

    fn is_shadow(&self) -> bool {
        self.charges[0].terms.shadow
    }

    /// Reports on a group that another's refusal has spared, and starts any ban that one call would have started.
    async fn refuse(&mut self, stores: &Arc<Stores>, mut allowance: Duration) {
        self.decide(stores, Mode::Peek, &mut allowance).await;
        let earns_ban = |(charge, verdict): (&Charge, &Verdict)| charge.may_ban() && !verdict.fits() && !verdict.banned;
        if self.charges.iter().zip(&self.verdicts).any(earns_ban) {
            self.decide(stores, Mode::Charge, &mut allowance).await;
            if self.fits() {
                self.give_back(stores, allowance).await;
            }
        }
    }

    async fn give_back(&mut self, stores: &Arc<Stores>, mut allowance: Duration) {
        stores.give_back(&self.charges, &self.verdicts, &mut allowance).await;
        self.decide(stores, Mode::Peek, &mut allowance).await;
    }
}
