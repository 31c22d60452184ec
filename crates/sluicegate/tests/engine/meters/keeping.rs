//! How long meters are kept, and what a report says when some were not.

use super::*;

impl Fixture {
    /// How many rows come before the error that ends a report, and that error.
    async fn short_report(&self, period: &str) -> (usize, String) {
        let (mut report, mut rows) = (self.limiter.report("quota", period).await.unwrap(), 0);
        loop {
            match report.next_row().await {
                Ok(row) => rows += usize::from(row.expect("the report must not seem whole").used() > 0),
                Err(error) => return (rows, error.to_string()),
            }
        }
    }

    /// Sends one request for each of more clients than there is room for, and says how many were metered.
    async fn fill_meters(&self) -> usize {
        let mut metered = 0;
        while !self.limiter.check(&user(&metered.to_string())).await.unwrap().degraded() {
            metered += 1;
        }
        metered
    }
}

#[tokio::test]
async fn a_report_has_every_one_of_many_pages_of_clients_and_old_periods_are_dropped() {
    let (redis, policy) = (Redis::start(), quota("rate = '5/month'\nmetered = true"));
    for store in ["[store]\nmax_memory = '2MiB'".into(), with_store("", Some(&redis)) + "\npartitions = 2"] {
        let f = Fixture::new(&format!("{policy}\n{store}"), None).await;
        for _ in 0..4 {
            let names: Vec<_> = (0..1100).map(|number| format!("{}-{number}", f.clock.now_ms())).collect();
            futures_util::future::join_all(names.iter().map(async |name| f.admitted(&user(name), 1).await)).await;
            assert_eq!(f.rows("current", false).await.len(), 1100, "so the earlier ones made room");
            f.pass(440 * DAY);
        }
    }
    let books: Vec<String> = redis.run(&["KEYS", "*:b"]);
    assert_eq!(books.iter().map(|book| redis.run::<u64>(&["ZCARD", book])).sum::<u64>(), 1100);
}

#[tokio::test]
async fn with_no_memory_left_new_clients_are_still_limited_and_the_report_says_that_it_is_short() {
    let f = Fixture::new(&quota("rate = '2/month'\nmetered = true\n[store]\nmax_memory = '64KiB'"), None).await;
    let (metered, mut late) = (f.fill_meters().await, Vec::new());
    for _ in 0..3 {
        late.push(f.limiter.check(&user("late")).await.unwrap().allowed());
    }
    let (rows, error) = f.short_report("current").await;
    assert_eq!((late, rows), (vec![true, true, false], metered));
    assert!((30..200).contains(&metered) && error.contains("`store.max_memory`"), "{metered}: {error}");
    f.pass(20 * DAY);
    assert_eq!((f.rows("current", false).await.len(), f.short_report("last").await.0), (0, metered));
}

#[tokio::test]
async fn full_meters_drop_their_oldest_periods_and_crowd_out_no_other_limit() {
    let login = "[limits.login]\nper = 'name'\nrate = '1/min'\n[store]\nmax_memory = '64KiB'";
    let f = Fixture::new(&quota(&format!("rate = '2/day'\nmetered = true\n{login}")), None).await;
    let metered = f.fill_meters().await;
    for _ in 0..40 {
        f.pass(DAY);
        for number in 0..metered {
            assert!(f.check(&user(&number.to_string())).await.allowed());
        }
    }
    assert_eq!(f.admitted(&Request::new().with("name", "eve"), 5).await, 1);
    assert_eq!((f.rows("current", false).await.len(), f.rows("last", false).await.len()), (metered, metered));
    assert_eq!(f.short_report("2027-02-10").await.0, 0);
}

#[tokio::test]
async fn a_report_ends_in_an_error_if_redis_has_evicted_a_meter() {
    let redis = Redis::start();
    let f = Fixture::new(&quota("rate = '5/month'\nmetered = true"), Some(&redis)).await;
    f.admitted(&user("a"), 3).await;
    f.admitted(&user("b"), 1).await;
    f.grant("b", Grant::new("id", 5)).await;
    // The `volatile` policies take any key that has an expiry.
    for key in redis.run::<Vec<String>>(&["KEYS", "*:quota:*"]).iter().filter(|key| redis.run::<i64>(&["TTL", key]) > 0)
    {
        redis.run::<()>(&["DEL", key]);
    }
    assert_eq!(f.standing("b").await, (1, 9, 5));
    for rows in [1, 2] {
        let (read, error) = f.short_report("current").await;
        assert!(read == rows && error.contains("lacks usage of 1 of its clients, such as [\"a\"]"), "{read}: {error}");
        f.admitted(&user("a"), 1).await;
    }
}
