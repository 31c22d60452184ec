//! Taking back a decision whose caller has left, as one does when its client hangs up or its process stops.
//!
//! Redis may have made the charges by then. Nobody has their ticket, so a slot would stay taken until its lease ends.
//! Or it may have given the request a place in line, which would hold up those behind it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Stores;
use crate::store::{Charge, Mode, Verdict};

/// Charges on their way through Redis. If it is dropped, it sees them through and then undoes them.
struct Claim<'a> {
    stores: &'a Arc<Stores>,
    charges: &'a Arc<[Charge]>,
    deciding: Option<BoxFuture<'static, Vec<Verdict>>>,
}

pub(super) async fn charge(stores: &Arc<Stores>, charges: &Arc<[Charge]>) -> Vec<Verdict> {
    let owned = (stores.clone(), charges.clone());
    let deciding = async move { owned.0.decide(Mode::Charge, &owned.1).await }.boxed();
    let mut claim = Claim { stores, charges, deciding: None };
    let verdicts = claim.deciding.insert(deciding).await;
    claim.deciding = None;
    verdicts
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Some(deciding) = self.deciding.take() else { return };
        let (stores, charges) = (self.stores.clone(), self.charges.clone());
        self.stores.run_errand(async move {
            let verdicts = deciding.await;
            if Verdict::admit(&verdicts, &charges) {
                stores.give_back(&charges, &verdicts, &mut stores.timeout.clone()).await;
            } else if charges.iter().any(|charge| charge.stance().is_some()) {
                stores.leave_lines(charges.to_vec()).await;
            }
        });
    }
}
