//! The worked cases in `tests/vectors`.

use std::fs;
use std::path::Path;

use serde_json::Value;
use sluicegate::Request;
use test_servers::Redis;

use crate::Fixture;

async fn run_all(redis: Option<&Redis>) {
    let cases: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors")).unwrap().collect();
    assert_eq!(cases.len(), 28);
    for case in cases {
        let case = case.unwrap().path();
        let [policy, trace, decisions] =
            ["policy.toml", "trace.jsonl", "decisions.jsonl"].map(|name| fs::read_to_string(case.join(name)).unwrap());
        redis.inspect(|redis| redis.run::<()>(&["FLUSHALL"]));
        let fixture = Fixture::new(&policy, redis).await;
        assert_eq!(trace.lines().count(), decisions.lines().count());
        for (number, (line, expected)) in trace.lines().zip(decisions.lines()).enumerate() {
            let mut body: Value = serde_json::from_str(line).unwrap();
            fixture.clock.set(body.as_object_mut().unwrap().remove("at_ms").unwrap().as_u64().unwrap());
            let request: Request = serde_json::from_value(body).unwrap();
            let mut decision = serde_json::to_value(fixture.check(&request).await).unwrap();
            decision.as_object_mut().unwrap().retain(|field, _| field != "degraded" && field != "reason");
            assert_eq!(
                decision,
                serde_json::from_str::<Value>(expected).unwrap(),
                "{} line {}",
                case.display(),
                number + 1
            );
        }
    }
}

#[tokio::test]
async fn memory_gives_every_worked_decision() {
    run_all(None).await;
}

#[tokio::test]
async fn redis_gives_every_worked_decision() {
    run_all(Some(&Redis::start())).await;
}
