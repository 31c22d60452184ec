//! Orders of events that a real Redis gives only now and then.

use super::*;
use crate::algorithm::{Rule, Usage};
use crate::store::Terms;

#[test]
fn a_reply_from_before_a_write_back_renews_no_share_whichever_is_read_first() {
    for (reply_is_read_first, left) in [(true, 10), (false, 25)] {
        let local = Local::new(&StoreSettings { instances: Some(2), ..StoreSettings::default() });
        let rule =
            Rule { algorithm: Algorithm::FixedWindow, amount: 100, window_ms: 1000, capacity: 100, calendar: None };
        let (terms, key) = (Terms::default().into(), Key { digest: [1; 16], partition: 0 });
        let charges = [Charge { terms, rule, key, cost: 30, hold: None, meter: None, turn: None }];
        local.decide(Mode::Charge, &charges, false, 0);

        let untold = local.untold(&charges);
        let verdicts = [Verdict { usage: Usage { used: 20, refill_ms: 1000, reset_ms: 1000 }, ..Verdict::PENDING }];
        let payments = local.take_payments(&mut { usize::MAX }, 1, |_| true, 0);
        let hear = || local.hear(&charges, &verdicts, &untold, 0);
        let pay = || local.resolve(&payments, Arrival::Arrived, 0);
        let steps: [&dyn Fn(); 2] = if reply_is_read_first { [&hear, &pay] } else { [&pay, &hear] };
        steps.iter().for_each(|step| step());

        let (verdicts, _) = local.decide(Mode::Peek, &charges, false, 0);
        assert_eq!(
            50 - verdicts[0].usage.used,
            left,
            "Redis now holds 50 of 100, so this instance may have 25 at most"
        );
    }
}
