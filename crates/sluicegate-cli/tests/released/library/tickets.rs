//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! Reserving, renewing and settling.

use serde_json::json;
use sluicegate::{Algorithm, ErrorKind, Limiter, Request, Settlement, Ticket};

use super::{MINUTE, left, limiter, user};

const POLICY: &str = "
    limits.api = { per = 'user', rate = '10/min', refund_on = '5xx', lease = '2min' }
    limits.llm = { per = 'user', rate = '100/min', unit = 'tokens' }
    limits.slots = { per = 'user', concurrency = 1, lease = '1min' }";

async fn reserve(limiter: &Limiter, client: &Request<'_>) -> Ticket {
    let decision = limiter.check(&client.clone().cost_in("tokens", 50).reserve()).await.unwrap();
    decision.ticket().unwrap().clone()
}

#[tokio::test]
async fn a_ticket_travels_as_text_and_settles_once() {
    let (limiter, ann) = (limiter(POLICY), user("ann"));
    let ticket = reserve(&limiter, &ann).await;
    assert_eq!((ticket.lease(), left(&limiter, &ann).await), (MINUTE, vec![9, 50, 0]));
    assert_eq!(ticket.to_string().parse::<Ticket>().unwrap(), ticket);
    assert_eq!(serde_json::from_value::<Ticket>(json!(ticket)).unwrap(), ticket);
    assert_eq!("nonsense".parse::<Ticket>().unwrap_err().kind(), ErrorKind::Input);

    assert!(limiter.renew(&ticket).await.unwrap());
    assert!(limiter.settle(&ticket, &Settlement::new().cost(3).cost_in("tokens", 20)).await.unwrap());
    assert!(!limiter.settle(&ticket, &Settlement::default()).await.unwrap() && !limiter.renew(&ticket).await.unwrap());
    assert_eq!(left(&limiter, &ann).await, [7, 80, 1]);
}

#[tokio::test]
async fn a_status_refunds_whether_it_is_built_or_read() {
    let read = serde_json::from_value(json!({"status": 503, "cost": {"tokens": 5}})).unwrap();
    for settlement in [Settlement::new().status(503).cost_in("tokens", 5), read] {
        let (limiter, ann) = (limiter(POLICY), user("ann"));
        assert!(limiter.settle(&reserve(&limiter, &ann).await, &settlement).await.unwrap());
        assert_eq!(left(&limiter, &ann).await, [10, 95, 1]);
    }
}

#[tokio::test]
async fn a_guard_settles_when_asked_or_dropped() {
    let (limiter, ann) = (limiter(POLICY), user("ann"));
    let mut guard = limiter.guard(reserve(&limiter, &ann).await);
    guard.set_status(500);
    guard.set_cost("tokens", 10);
    assert!(guard.settle().await.unwrap());
    assert_eq!(left(&limiter, &ann).await, [10, 90, 1]);

    drop(limiter.guard(reserve(&limiter, &ann).await));
    assert_eq!(left(&limiter, &ann).await, [9, 40, 1]);
}

#[tokio::test]
async fn a_request_without_a_ticket_takes_no_slot() {
    let (limiter, ann) = (limiter(POLICY), user("ann"));
    assert_eq!(limiter.check(&ann.clone().without_ticket()).await.unwrap().ticket(), None);
    let usage = limiter.usage(&ann).await.unwrap();
    let slots = usage.limits().last().unwrap();
    assert_eq!((slots.algorithm(), slots.window(), slots.used()), (Algorithm::Concurrency, None, 0));
}
