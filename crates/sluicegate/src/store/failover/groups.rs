//! All or nothing, for charges that no one call can hold: charge group by group, and give back on a refusal.
//!
//! A limit is never exceeded. At worst it is briefly short of a charge that is about to be given back.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::time::Instant;

use super::{Span, Stores};
use crate::store::{Basis, Charge, Charges, Op, Verdict, Verdicts};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Split {
    BySlot,
    ByKey,
}

/// Charges that go in one call, and their places in the whole.
struct Group {
    places: Vec<usize>,
    charges: Charges,
    verdicts: Verdicts,
}

/// Boxed, because a group whose slot is moving is split again.
pub(super) fn apply<'a>(
    stores: &'a Stores,
    op: Op,
    charges: &'a [Charge],
    split: Split,
    span: Span,
) -> BoxFuture<'a, Verdicts> {
    async move {
        let mut groups = divide(charges, split);
        match op {
            Op::Charge => charge_in_turn(stores, &mut groups, span).await,
            _ => apply_to_each(stores, op, &mut groups, span).await,
        }
        let mut verdicts: Verdicts = charges.iter().map(Verdict::uncounted).collect();
        for group in groups {
            group.places.into_iter().zip(group.verdicts).for_each(|(place, verdict)| verdicts[place] = verdict);
        }
        verdicts
    }
    .boxed()
}

/// The narrowest limit goes first, so that a client who is over its own limit never touches one that others share.
/// One that bans goes late, since a charge that is given back must not get another request banned. Shadows go last.
fn divide(charges: &[Charge], split: Split) -> Vec<Group> {
    let mut groups = Vec::<Group>::new();
    for (place, charge) in charges.iter().enumerate() {
        let kind = |charge: &Charge| (charge.key.partition, charge.shadow);
        match groups.iter_mut().find(|group| split == Split::BySlot && kind(&group.charges[0]) == kind(charge)) {
            Some(group) => {
                group.places.push(place);
                group.charges.push(charge.clone());
            }
            None => {
                let charges = std::slice::from_ref(charge).into();
                groups.push(Group { places: vec![place], charges, verdicts: Verdicts::new() });
            }
        }
    }
    groups.sort_by_key(|Group { charges, .. }| {
        let room = charges.iter().map(|charge| charge.rule.capacity / charge.cost.max(1)).min();
        (charges[0].shadow, charges.iter().any(|charge| charge.ban_ms > 0), room)
    });
    groups
}

async fn charge_in_turn(stores: &Stores, groups: &mut [Group], span: Span) {
    let enforced = groups.partition_point(|group| !group.charges[0].shadow);
    for turn in 0..enforced {
        groups[turn].apply(stores, Op::Charge, span).await;
        if !groups[turn].fits() {
            // Undoing gets a little time of its own: a refusal must cost nothing even when it comes late.
            let span = Span { deadline: span.deadline.max(Instant::now() + stores.timeout / 2), ..span };
            let (charged, rest) = groups.split_at_mut(turn);
            let undone = join_all(charged.iter_mut().map(|group| group.give_back(stores, span)));
            let refused = join_all(rest[1..].iter_mut().map(|group| group.refuse(stores, span)));
            tokio::join!(undone, refused);
            return;
        }
    }
    apply_to_each(stores, Op::Charge, &mut groups[enforced..], span).await;
}

async fn apply_to_each(stores: &Stores, op: Op, groups: &mut [Group], span: Span) {
    join_all(groups.iter_mut().map(|group| group.apply(stores, op, span))).await;
}

async fn apply_to(stores: &Stores, op: Op, charges: &[Charge], span: Span) -> Verdicts {
    match stores.apply_whole(op, charges, span).await {
        Ok(verdicts) => verdicts,
        Err(split) => apply(stores, op, charges, split, span).await,
    }
}

impl Group {
    async fn apply(&mut self, stores: &Stores, op: Op, span: Span) {
        self.verdicts = apply_to(stores, op, &self.charges, span).await;
    }

    fn fits(&self) -> bool {
        self.verdicts.iter().all(Verdict::fits)
    }

    /// Reports on a group that another's refusal has spared, and starts any ban that one call would have started.
    async fn refuse(&mut self, stores: &Stores, span: Span) {
        self.apply(stores, Op::Peek, span).await;
        let earns_ban =
            |(charge, verdict): (&Charge, &Verdict)| charge.ban_ms > 0 && !verdict.fits() && !verdict.banned;
        if !self.charges[0].shadow && self.charges.iter().zip(&self.verdicts).any(earns_ban) {
            self.apply(stores, Op::Charge, span).await;
            if self.fits() {
                self.give_back(stores, span).await;
            }
        }
    }

    async fn give_back(&mut self, stores: &Stores, span: Span) {
        let mut refunds = Charges::new();
        for (charge, verdict) in self.charges.iter().zip(&self.verdicts) {
            let refund = Charge { settled_cost: 0, until: verdict.until, ..charge.clone() };
            match verdict.basis {
                Basis::Store => refunds.push(refund),
                Basis::Local => stores.local.give_back(&refund, span.now),
                Basis::Uncounted | Basis::FailedClosed => {}
            }
        }
        apply_to(stores, Op::Settle, &refunds, span).await;
        self.apply(stores, Op::Peek, span).await;
    }
}
