//! Overage, grants, thresholds and reports.

mod keeping;

use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use sluicegate::{Account, ErrorKind, EventQuery, Grant, Reason, Settlement, Ticket};

use super::*;

const DAY: u64 = 86_400_000;

fn quota(keys: &str) -> String {
    format!("[limits.quota]\nper = 'user'\nalgorithm = 'fixed-window'\nlease = '30d'\n{keys}")
}

fn date(time: SystemTime) -> String {
    Timestamp::try_from(time).unwrap().strftime("%m-%d %H").to_string()
}

impl Fixture {
    /// Each row as its client, its period, and what the rate, credit and overage paid for.
    async fn rows(&self, period: &str, by_day: bool) -> Vec<String> {
        let (report, mut rows) = (self.limiter.report("quota", period).await.unwrap(), Vec::new());
        let mut report = if by_day { report.by_day() } else { report };
        while let Some(row) = report.next_row().await.unwrap() {
            assert_eq!(row.used(), row.included() + row.credit() + row.overage());
            let (client, span) = (row.values().collect::<Vec<_>>().join(","), row.period());
            let (start, end) = (date(span.start), date(span.end));
            rows.push(format!("{client} {start}..{end} {}+{}+{}", row.included(), row.credit(), row.overage()));
        }
        rows.sort();
        rows
    }

    async fn paid(&self) -> String {
        let rows = self.rows("current", false).await;
        rows.iter().map(|row| row.rsplit(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    }

    async fn grant(&self, name: &str, grant: Grant) -> (bool, u64) {
        let granted = self.limiter.grant(&user(name), "quota", &grant).await.unwrap();
        (granted.made, granted.credit)
    }

    /// What is used, what remains, and the credit.
    async fn standing(&self, name: &str) -> (u64, u64, u64) {
        let usage = self.limiter.usage(&user(name)).await.unwrap();
        let limit = usage.limits().next().unwrap();
        (limit.used(), limit.remaining(), limit.credit().unwrap())
    }

    /// A ticket as another instance would get it.
    async fn reserve(&self, name: &str, cost: u64) -> Ticket {
        self.check(&user(name).cost(cost).reserve()).await.ticket().unwrap().to_string().parse().unwrap()
    }

    async fn settle_at(&self, ticket: &Ticket, cost: u64) {
        assert!(self.limiter.settle(ticket, &Settlement::new().cost(cost)).await.unwrap());
    }

    async fn thresholds(&self) -> Vec<String> {
        let events: Vec<_> = self.limiter.events(EventQuery::new()).try_collect().await.unwrap();
        let crossed = events.iter().filter(|event| event.kind() == "threshold");
        crossed
            .map(|own| format!("{} {}% at {}", own.client("user").unwrap(), own.field("percent"), own.field("used")))
            .collect()
    }

    fn in_days(&self, days: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.clock.now_ms() + days * DAY)
    }
}

#[tokio::test]
async fn the_rate_is_spent_first_then_the_soonest_grant_then_overage() {
    on_both_stores(&quota("rate = '10/month'\noverage = 4"), async |f| {
        assert_eq!(f.grant("a", Grant::new("lasting", 5)).await, (true, 5));
        assert_eq!(f.grant("a", Grant::new("brief", 3).expires(f.in_days(2))).await, (true, 8));
        assert_eq!(f.standing("a").await, (0, 18, 8));
        assert_eq!(f.admitted(&user("a"), 12).await, 12);
        assert_eq!((f.standing("a").await, f.paid().await), ((12, 6, 6), "10+2+0".into()));

        f.pass(2 * DAY);
        assert_eq!(f.standing("a").await, (12, 5, 5), "only the last of the brief grant is lost");
        assert_eq!(f.admitted(&user("a"), 20).await, 9);
        assert_eq!(f.paid().await, "10+7+4");
        let refused = f.check(&user("a")).await;
        assert_eq!((refused.reason(), wait_ms(&refused)), (Some(Reason::OverLimit), Some(15 * DAY - 8 * 3_600_000)));
    })
    .await;
}

#[tokio::test]
async fn a_grant_is_made_once_and_carries_over_periods_and_plans() {
    on_both_stores(&quota("rate = { default = '0/month', daily = '1/day' }\nmetered = true"), async |f| {
        assert_eq!(f.check(&user("a").cost(0)).await.reason(), Some(Reason::NeverFits));
        assert_eq!(f.grant("a", Grant::new("inv_1", 5)).await, (true, 5));
        assert_eq!(f.admitted(&user("a"), 2).await, 2);
        f.pass(500 * DAY);
        assert_eq!(f.grant("a", Grant::new("inv_1", 5)).await, (false, 3));
        assert_eq!(f.grant("b", Grant::new("inv_1", 5)).await, (true, 5), "another client may have the same id");
        assert_eq!(f.admitted(&user("a").with("tier", "daily"), 3).await, 3);
        assert_eq!(f.admitted(&user("a"), 3).await, 1);

        let events: Vec<_> = f.limiter.events(EventQuery::new().client("user", "b")).try_collect().await.unwrap();
        assert_eq!(
            (events[0].field("action").as_str(), &events[0].field("after")["id"]),
            (Some("grant"), &"inv_1".into())
        );
    })
    .await;
}

#[tokio::test]
async fn a_wrong_grant_or_report_says_why_and_changes_nothing() {
    let policy = quota("rate = '10/month'\nmetered = true\n[limits.plain]\nper = 'user'\nrate = '5/s'");
    on_both_stores(&policy, async |f| {
        f.grant("a", Grant::new("first", 5)).await;
        let good = || Grant::new("id", 5);
        for (client, limit, grant, cause) in [
            (user("a"), "quota", Grant::new("first", 6), "of another amount"),
            (user("a"), "quota", Grant::new(" ", 5), "an id of 1 to 256 bytes"),
            (user("a"), "quota", Grant::new("id", 0), "from 1 to 10^12"),
            (user("a"), "quota", Grant::new("id", u64::MAX), "from 1 to 10^12"),
            (user("a"), "quota", good().expires_on("2027-01-15"), "expired already, at 2027-01-15T00:00:00Z"),
            (user("a"), "quota", good().expires_on("2027-02-30"), "no such day"),
            (user("a"), "quota", good().expires_on("03/04/2027"), "either way round"),
            (user("a"), "quota", good().expires_on("9999-01-01"), "past the year 9000"),
            (user("a"), "plain", good(), "is not metered"),
            (user("a"), "quotas", good(), "did you mean `quota`"),
            (Request::new().with("tenant", "a"), "quota", good(), "counts by user"),
        ] {
            let error = f.limiter.grant(&client, limit, &grant).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error}");
        }
        assert_eq!(f.standing("a").await.2, 5);

        for days in 1..64 {
            f.grant("a", Grant::new(&days.to_string(), 1).expires(f.in_days(days))).await;
        }
        let error = f.limiter.grant(&user("a"), "quota", &good().expires(f.in_days(64))).await.unwrap_err();
        assert!(error.to_string().contains("64 different expiries"), "{error}");
        assert_eq!(f.grant("a", good()).await, (true, 73));

        for (period, cause) in [("lats", "`current`, `last`"), ("2027-13", "not a date"), ("2025-06-01", "400 days")] {
            let error = f.limiter.report("quota", period).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_refund_goes_back_where_it_came_from() {
    on_both_stores(&quota("rate = '10/month'\noverage = 'unlimited'"), async |f| {
        f.grant("a", Grant::new("brief", 4).expires(f.in_days(1))).await;
        let across = f.reserve("a", 20).await;
        assert_eq!(f.paid().await, "10+4+6");
        f.settle_at(&across, 12).await;
        assert_eq!((f.paid().await, f.standing("a").await.2), ("10+2+0".into(), 2));

        f.settle_at(&f.reserve("a", 1).await, 5).await;
        f.grant("a", Grant::new("later", 3)).await;
        f.settle_at(&f.reserve("a", 3).await, 0).await;
        assert_eq!((f.paid().await, f.standing("a").await.2), ("10+4+3".into(), 3));
    })
    .await;
}

#[tokio::test]
async fn an_estimate_that_was_too_high_leaves_no_overage_behind() {
    on_both_stores(&quota("rate = '10/month'\noverage = 100"), async |f| {
        let tickets = [f.reserve("a", 10).await, f.reserve("a", 10).await];
        f.settle_at(&tickets[0], 2).await;
        f.settle_at(&tickets[1], 3).await;
        assert_eq!(f.paid().await, "5+0+0");
    })
    .await;
}

#[tokio::test]
async fn a_settlement_counts_in_the_period_and_day_of_its_request() {
    on_both_stores(&quota("rate = '10/month'\noverage = 100"), async |f| {
        let tickets = [f.reserve("a", 5).await, f.reserve("a", 0).await, f.reserve("a", 4).await];
        f.pass(20 * DAY);
        assert_eq!(f.admitted(&user("a"), 1).await, 1);
        for (ticket, cost) in tickets.iter().zip([1, 7, 6]) {
            f.settle_at(ticket, cost).await;
        }
        assert_eq!(f.rows("last", true).await, ["a 01-15 00..01-16 00 10+0+4"]);
        assert_eq!(f.rows("current", false).await, ["a 02-01 00..03-01 00 1+0+0"]);
        assert_eq!(f.standing("a").await, (1, 9, 0));
    })
    .await;
}

#[tokio::test]
async fn a_report_follows_each_clients_billing_day_and_the_limits_time_zone() {
    on_both_stores(&quota("rate = '100/month'\nmetered = true\ntime_zone = 'America/New_York'"), async |f| {
        let billed_on =
            async |day| f.limiter.accounts().set("user", "b", Account::new().billing_day(day).unwrap()).await.unwrap();
        billed_on("20").await;
        for (days, names) in [(0, "aab"), (1, "ac"), (10, "abb"), (10, "a")] {
            f.pass(days * DAY);
            for name in names.chars() {
                assert!(f.check(&user(&name.to_string())).await.allowed());
            }
        }
        let january = ["a 01-01 05..02-01 05 4+0+0", "b 12-20 05..01-20 05 1+0+0", "c 01-01 05..02-01 05 1+0+0"];
        for period in ["last", " LAST ", "2027-01", "2027-01-15", "15 Jan 2027", "2027-01-19T23:00"] {
            assert_eq!(f.rows(period, false).await, january, "{period}");
        }
        assert_eq!(f.rows("current", false).await, ["a 02-01 05..03-01 05 1+0+0", "b 01-20 05..02-20 05 2+0+0"]);
        let days = ["a 01-15 05..01-16 05 2+0+0", "a 01-16 05..01-17 05 1+0+0", "a 01-26 05..01-27 05 1+0+0"];
        assert_eq!(f.rows("last", true).await[..3], days);

        billed_on("25").await;
        f.pass(16 * DAY);
        assert!(f.check(&user("b")).await.allowed());
        f.pass(5 * DAY);
        let last = [january[0], "b 02-20 05..02-25 05 1+0+0", january[2]];
        assert_eq!(f.rows("last", false).await, last, "a new billing day makes one short period, and no overlap");
        f.pass(70 * DAY);
        assert_eq!(f.rows("last", false).await, [""; 0], "an idle client's old period is not its last");
    })
    .await;
}

#[tokio::test]
async fn an_unlimited_tier_and_a_shadow_past_its_cap_are_counted() {
    on_both_stores(
        &quota("rate = { default = '2/day', top = 'unlimited' }\nmetered = true\nshadow = true"),
        async |f| {
            let top = user("b").with("tier", "top");
            assert_eq!((f.admitted(&user("a"), 4).await, f.admitted(&top, 6).await), (4, 6));
            f.settle_at(&f.reserve("a", 9).await, 2).await;
            assert!(!f.check(&user("a")).await.shadows().next().unwrap().allowed());
            let decision = f.check(&top).await;
            assert_eq!(decision.limits().chain(decision.shadows()).count(), 0);
            assert_eq!(decision.unlimited().map(|limit| limit.used()).collect::<Vec<_>>(), [7]);
            assert_eq!(f.rows("current", false).await, ["a 01-15 00..01-16 00 2+0+5", "b 01-15 00..01-16 00 7+0+0"]);
        },
    )
    .await;
}

#[tokio::test]
async fn a_reset_frees_the_client_and_keeps_the_record() {
    on_both_stores(&quota("rate = '3/month'\noverage = 2\nban = '1h'"), async |f| {
        f.limiter.record(&[user("a").cost(4)]).await.unwrap();
        assert_eq!(f.admitted(&user("a"), 3).await, 1);
        assert_eq!(f.check(&user("a")).await.reason(), Some(Reason::Banned));
        f.limiter.reset(&user("a")).await.unwrap();
        assert_eq!(f.admitted(&user("a"), 9).await, 5);
        assert_eq!(f.paid().await, "6+0+4");
    })
    .await;
}

#[tokio::test]
async fn a_refusal_by_another_limit_is_not_metered() {
    on_both_stores(&quota("rate = '9/month'\nmetered = true\n[limits.burst]\nper = []\nrate = '2/s'"), async |f| {
        assert_eq!((f.admitted(&user("a"), 5).await, f.admitted(&user("b"), 5).await), (2, 0));
        assert_eq!(f.paid().await, "2+0+0");
    })
    .await;
}

#[tokio::test]
async fn metering_can_be_turned_on_and_off_without_losing_count() {
    let (plain, metered) = (quota("rate = '10/month'"), quota("rate = '10/month'\nmetered = true"));
    on_both_stores(&metered, async |f| {
        let old = f.limiter.sharing_store(plain.parse().unwrap()).unwrap();
        let mut admitted = 0;
        for limiter in [&old, &old, &f.limiter].into_iter().cycle().take(20) {
            admitted += u64::from(limiter.check(&user("a")).await.unwrap().allowed());
        }
        assert_eq!((admitted, f.standing("a").await.0), (10, 10));
        assert_eq!(f.paid().await, "9+0+0", "the last is entered when the meter is next changed");
    })
    .await;
}

#[tokio::test]
async fn a_report_masks_credentials_and_tells_the_parts_of_a_first_of_apart() {
    let attributes = "[attributes]\nwho = { first_of = ['api_key', 'user'] }";
    let policy = format!("{attributes}\n{}", quota("rate = '9/day'\nmetered = true").replace("'user'", "'who'"));
    on_both_stores(&policy, async |f| {
        for request in [Request::new().with("api_key", "abc"), user("abc"), user(&"x".repeat(257))] {
            assert!(f.check(&request).await.allowed());
        }
        let rows = f.rows("current", false).await;
        let clients: Vec<_> = rows.iter().map(|row| row.split(' ').next().unwrap()).collect();
        assert_eq!(clients[..2], ["api_key=sha256:ba7816bf8f01", "user=abc"]);
        assert!(clients[2].starts_with("user=sha256:"));
    })
    .await;
}

#[tokio::test]
async fn each_threshold_is_told_once_a_period_and_never_for_an_estimate() {
    on_both_stores(&quota("rate = '10/month'\noverage = 20\nnotify_at = ['150%', '80%', '100%']"), async |f| {
        f.settle_at(&f.reserve("a", 10).await, 7).await;
        assert_eq!(f.thresholds().await, [""; 0]);
        f.admitted(&user("a"), 2).await;
        f.settle_at(&f.reserve("a", 1).await, 8).await;
        f.limiter.reset(&user("a")).await.unwrap();
        f.admitted(&user("a"), 20).await;
        f.pass(20 * DAY);
        f.admitted(&user("a"), 9).await;
        assert_eq!(f.thresholds().await, ["a 80% at 8", "a 100% at 17", "a 150% at 17", "a 80% at 8"]);
    })
    .await;
}

#[tokio::test]
async fn instances_that_share_redis_tell_a_threshold_once_and_make_a_grant_once() {
    let (redis, policy) = (Redis::start(), quota("rate = '100/month'\nnotify_at = '50%'"));
    let fleet = futures_util::future::join_all([(); 3].map(|()| Fixture::new(&policy, Some(&redis)))).await;
    let work = async |f: &Fixture| (f.grant("a", Grant::new("inv", 20)).await.0, f.admitted(&user("a"), 60).await);
    let done = futures_util::future::join_all(fleet.iter().map(work)).await;
    assert_eq!((done.iter().filter(|own| own.0).count(), done.iter().map(|own| own.1).sum()), (1, 120));
    for f in &fleet {
        assert_eq!((f.thresholds().await.len(), f.paid().await), (1, "100+20+0".into()));
    }
}

#[tokio::test]
async fn usage_gives_the_period_of_every_fixed_window() {
    let others = "[limits.hourly]\nper = 'user'\nalgorithm = 'fixed-window'\nrate = '5/hour'\n[limits.log]\nper = 'user'\nrate = '5/s'";
    on_both_stores(&quota(&format!("rate = '10/month'\nmetered = true\n{others}")), async |f| {
        let usage = f.limiter.usage(&user("a")).await.unwrap();
        let periods =
            usage.limits().map(|limit| Some([date(limit.period()?.start), date(limit.period()?.end)].join("..")));
        assert_eq!(
            periods.collect::<Vec<_>>(),
            [Some("01-01 00..02-01 00".into()), Some("01-15 08..01-15 09".into()), None]
        );
        assert_eq!(usage.limits().map(|limit| limit.credit()).collect::<Vec<_>>(), [Some(0), None, None]);
    })
    .await;
}

#[tokio::test]
async fn a_refund_for_yesterday_frees_the_rate_for_today() {
    on_both_stores(&quota("rate = '100/month'\noverage = 100"), async |f| {
        f.grant("a", Grant::new("id", 20)).await;
        let ticket = f.reserve("a", 100).await;
        f.pass(DAY);
        assert!(f.check(&user("a").cost(50)).await.allowed());
        f.settle_at(&ticket, 10).await;
        assert_eq!(f.rows("current", true).await, ["a 01-15 00..01-16 00 10+0+0", "a 01-16 00..01-17 00 50+0+0"]);
        assert_eq!(f.standing("a").await, (60, 60, 20));
    })
    .await;
}

#[tokio::test]
async fn an_upgrade_covers_open_tickets_and_has_thresholds_of_its_own() {
    let keys = "rate = { default = '100/month', pro = '1000/month' }\noverage = 100\nnotify_at = '80%'";
    on_both_stores(&quota(keys), async |f| {
        let (ticket, pro) = (f.reserve("a", 50).await, |name, cost| user(name).with("tier", "pro").cost(cost));
        f.admitted(&pro("a", 500), 1).await;
        f.settle_at(&ticket, 90).await;
        assert_eq!(f.paid().await, "590+0+0");
        for request in [user("b").cost(80), pro("b", 700), pro("b", 20)] {
            f.admitted(&request, 1).await;
        }
        assert_eq!(f.thresholds().await, ["b 80% at 80", "b 80% at 800"]);
    })
    .await;
}

#[tokio::test]
async fn a_grant_that_is_sent_again_after_it_has_expired_is_a_repeat() {
    on_both_stores(&quota("rate = '1/month'\nmetered = true"), async |f| {
        let grant = Grant::new("id", 5).expires(f.in_days(1));
        assert_eq!(f.grant("a", grant.clone()).await, (true, 5));
        f.pass(2 * DAY);
        assert_eq!(f.grant("a", grant).await, (false, 0));
    })
    .await;
}
