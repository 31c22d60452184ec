//! A line of requests that wait, as `docs/stored-format.md` gives it.

use sluicegate::Step;

use super::*;

#[tokio::test]
async fn this_version_reads_and_writes_lines_as_documented() {
    let redis = Redis::start();
    let f = Fixture::new("limits.api = { per = 'user', rate = '5/s', max_wait = '9s' }", Some(&redis)).await;
    let request = Request::new().with("user", "u").cost(5);
    assert_eq!(f.admitted(&request, 1).await, 1);
    let line = redis.run::<Vec<String>>(&["KEYS", "*:api:*"]).remove(0) + ":w";
    let (other, order) = (*b"12345678", 1024 * START);
    let place = [&other[..], &(order - 1).to_be_bytes(), &[0, 0, 0, 0, 5]].concat();
    let mut add = redis::cmd("ZADD");
    add.arg(&line)
        .arg(order - 1)
        .arg(place)
        .arg(-(START as i64) - 1)
        .arg(&other)
        .exec(&mut redis.connection())
        .unwrap();

    let mut waiter = f.limiter.waiter();
    let Ok(Step::Waits { turn, .. }) = waiter.ask(&request, Duration::ZERO).await else { panic!("it did not wait") };
    assert_eq!(turn, Duration::from_secs(2));
    let members: Vec<(Vec<u8>, f64)> = redis.run(&["ZRANGE", &line, "0", "-1", "WITHSCORES"]);
    let (instance, lease) = &members[0];
    assert_eq!(*lease, -((START + 3000) as f64));
    assert_eq!(members[3], ([&instance[..], &order.to_be_bytes(), &[0, 0, 0, 0, 5]].concat(), order as f64));
}
