//! Reserving and settling, concurrency, and bans.

use sluicegate::{Reason, Request, Settlement, Ticket};
use test_servers::Redis;

use crate::{ALGORITHMS, Fixture, on_both_stores, one_limit, user, wait_ms};

const LOGIN: &str = "limits.login = { per = 'user', rate = '5/15min', refund_on = ['2xx'], ban = '1h' }";
const SLOTS: &str = "limits.exports = { per = 'user', concurrency = 2, lease = '30s' }";

impl Fixture {
    async fn ticket(&self, request: Request<'_>) -> Ticket {
        self.check(&request).await.ticket().unwrap().clone()
    }

    async fn settle(&self, ticket: &Ticket, settlement: Settlement) -> bool {
        self.limiter.settle(ticket, &settlement).await.unwrap()
    }
}

#[tokio::test]
async fn an_estimate_settles_down_or_up_into_debt_and_only_once() {
    for algorithm in ALGORITHMS {
        on_both_stores(&one_limit(algorithm, "100/min"), async |f| {
            let (low, high) =
                (f.ticket(user("u").cost(40).reserve()).await, f.ticket(user("u").cost(40).reserve()).await);
            assert!(f.settle(&low, Settlement::new().cost(10)).await);
            assert!(!f.settle(&low, Settlement::new().cost(0)).await);
            assert_eq!(f.used(&user("u")).await, [50]);
            assert!(f.settle(&high, Settlement::new().cost(140)).await);
            assert_eq!(f.used(&user("u")).await, [150]);
            assert!(!f.check(&user("u")).await.allowed());
        })
        .await;
    }
}

#[tokio::test]
async fn a_late_refund_frees_nothing_in_a_new_window() {
    for algorithm in ALGORITHMS {
        on_both_stores(&format!("{}\nlease = '1h'", one_limit(algorithm, "10/s")), async |f| {
            let ticket = f.ticket(user("u").cost(10).reserve()).await;
            f.pass(2000);
            assert_eq!(f.admitted(&user("u"), 11).await, 10);
            assert!(f.settle(&ticket, Settlement::new().cost(0)).await);
            assert_eq!(f.used(&user("u")).await, [10], "{algorithm}");
        })
        .await;
    }
}

#[tokio::test]
async fn the_estimate_stands_when_a_ticket_expires() {
    on_both_stores(&format!("{}\nlease = '5s'", one_limit("sliding-log", "100/min")), async |f| {
        let ticket = f.ticket(user("u").cost(40).reserve()).await;
        f.pass(5000);
        assert!(!f.settle(&ticket, Settlement::new().cost(0)).await);
        assert_eq!(f.used(&user("u")).await, [40]);
    })
    .await;
}

#[tokio::test]
async fn a_ticket_settles_on_another_instance() {
    let redis = Redis::start();
    let (one, other) = (Fixture::new(LOGIN, Some(&redis)).await, Fixture::new(LOGIN, Some(&redis)).await);
    let text = one.ticket(user("u")).await.to_string();
    assert!(other.settle(&text.parse().unwrap(), Settlement::new().status(200)).await);
    assert!(!one.settle(&text.parse().unwrap(), Settlement::new().status(200)).await);
    assert_eq!(one.used(&user("u")).await, [0]);
}

#[tokio::test]
async fn an_altered_ticket_settles_nothing() {
    on_both_stores(LOGIN, async |f| {
        let text = f.ticket(user("u")).await.to_string();
        let (rng, mut parsed) = (&mut test_servers::seeded(1), 0);
        for _ in 0..2000 {
            let mut altered = text.clone().into_bytes();
            (0..rng.u8(1..4)).for_each(|_| altered[rng.usize(..text.len())] = rng.alphanumeric() as u8);
            let Ok(ticket) = String::from_utf8(altered).unwrap().parse::<Ticket>() else { continue };
            parsed += 1;
            assert!(ticket.to_string() == text || !f.settle(&ticket, Settlement::new().status(200).cost(9)).await);
            if ticket.to_string() == text {
                continue;
            }
            assert!(!f.limiter.renew(&ticket).await.unwrap());
        }
        assert!(parsed > 500);
        assert_eq!(f.used(&user("u")).await, [1]);
    })
    .await;
}

#[tokio::test]
async fn successful_logins_are_free_and_failed_ones_earn_a_ban() {
    on_both_stores(LOGIN, async |f| {
        for status in [200; 9].into_iter().chain([401; 5]) {
            assert!(f.settle(&f.ticket(user("u")).await, Settlement::new().status(status)).await);
        }
        let refusal = f.check(&user("u")).await;
        assert_eq!((refusal.reason(), wait_ms(&refusal)), (Some(Reason::Banned), Some(3_600_000)));
        f.pass(3_599_999);
        assert_eq!(wait_ms(&f.check(&user("u")).await), Some(1));
        f.pass(1);
        assert!(f.check(&user("u")).await.allowed());
    })
    .await;
}

#[tokio::test]
async fn parallel_guesses_get_five_tries_and_open_tickets_start_no_ban() {
    on_both_stores(LOGIN, async |f| {
        let guess = user("u");
        let decisions = futures_util::future::join_all((0..100).map(|_| f.check(&guess))).await;
        let tickets: Vec<_> = decisions.iter().filter_map(|decision| decision.ticket()).collect();
        assert_eq!(tickets.len(), 5);
        assert!(decisions.iter().all(|decision| decision.reason() != Some(Reason::Banned)));
        f.settle(tickets[0], Settlement::new().status(204)).await;
        assert!(f.check(&guess).await.allowed());
    })
    .await;
}

#[tokio::test]
async fn a_slot_is_freed_by_settling_or_by_its_lease_and_kept_by_renewing() {
    on_both_stores(SLOTS, async |f| {
        let (kept, ended) = (f.ticket(user("u")).await, f.ticket(user("u")).await);
        assert!(!f.check(&user("u")).await.allowed());
        assert!(f.settle(&ended, Settlement::new()).await);
        let abandoned = f.ticket(user("u")).await;
        f.pass(20_000);
        assert!(f.limiter.renew(&kept).await.unwrap());
        f.pass(10_000);
        assert!(!f.limiter.renew(&abandoned).await.unwrap());
        assert_eq!(f.admitted(&user("u"), 3).await, 1);
    })
    .await;
}

#[tokio::test]
async fn a_request_without_a_ticket_holds_nothing() {
    on_both_stores(&format!("{SLOTS}\n{LOGIN}"), async |f| {
        let request = user("u").without_ticket();
        assert!(f.check(&request).await.ticket().is_none());
        assert_eq!(f.admitted(&request, 9).await, 4);
        assert_eq!(f.used(&user("u")).await, [0, 5]);
        assert_eq!(f.check(&request).await.reason(), Some(Reason::Banned));
    })
    .await;
}

#[tokio::test]
async fn work_already_done_is_recorded_past_the_capacity() {
    on_both_stores(&one_limit("token-bucket", "100/min"), async |f| {
        for _ in 0..2 {
            f.limiter.record(&[user("u").cost(150)]).await.unwrap();
        }
        assert_eq!(f.used(&user("u")).await, [300]);
    })
    .await;
}
