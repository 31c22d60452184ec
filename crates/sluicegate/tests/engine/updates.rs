//! Changing some of an account's fields.

use serde_json::{Value, json};
use sluicegate::{Account, AccountUpdate, ErrorKind};
use test_servers::Redis;

use crate::{Fixture, on_both_stores};

const POLICY: &str = "
    limits.api = { per = 'tenant', rate = { default = '2/min', pro = '9/min' } }
    limits.quota = { per = 'tenant', rate = '5/month', algorithm = 'fixed-window' }
";

fn patch(json: Value) -> AccountUpdate {
    serde_json::from_value(json).unwrap()
}

#[tokio::test]
async fn an_update_sets_and_removes_only_what_it_names() {
    on_both_stores(POLICY, async |f| {
        let accounts = f.limiter.accounts();
        let mut expected = json!({
            "attributes": {"tier": "pro", "region": "eu"},
            "rates": {"api": "7/min"},
            "rates_expire": "2030-01-01T00:00:00Z",
            "billing_day": 15,
        });
        let whole: Account = serde_json::from_value(expected.clone()).unwrap();
        accounts.set("tenant", "acme", whole.clone()).await.unwrap();
        let update = async |update: AccountUpdate| json!(accounts.update("tenant", "acme", &update).await.unwrap());

        expected["rates"]["quota"] = "70/month".into();
        assert_eq!(update(patch(json!({"rates": {"quota": "70/month"}}))).await, expected);
        assert_eq!(update(patch(json!({"attributes": {"tier": "pro", "absent": null}}))).await, expected);
        let rest = json!({"attributes": {"tier": "pro"}, "rates": {"quota": "70/month"}});
        let nulls =
            json!({"attributes": {"Region": null}, "rates": {"API": null}, "rates_expire": null, "billing_day": null});
        assert_eq!(update(patch(nulls)).await, rest);
        assert_eq!(update(AccountUpdate::new(whole)).await, expected);
        let without = AccountUpdate::default().without("region").without_rate("api");
        assert_eq!(update(without.without_rates_expire().without_billing_day()).await, rest);
        assert_eq!(update(patch(json!({"attributes": null, "rates": null}))).await, json!({"attributes": {}}));
        assert_eq!(accounts.get("tenant", "acme"), Some(Account::new()));

        let events = f.fields("admin", &["action", "before", "after"]).await;
        assert_eq!((events.as_array().unwrap().len(), &events[2]), (6, &json!(["account.update", expected, rest])));
    })
    .await;
}

#[tokio::test]
async fn an_update_that_cannot_work_changes_nothing_and_creates_no_account() {
    on_both_stores(POLICY, async |f| {
        let accounts = f.limiter.accounts();
        let full = (0..64).fold(Account::new(), |account, number| account.with(&format!("a{number}"), "1"));
        accounts.set("tenant", "acme", full.clone()).await.unwrap();
        for (tenant, update, cause) in [
            ("acne", json!({"attributes": {"tier": "pro"}}), "create it with `set`"),
            ("acme", json!({"attributes": {"tier": "pro"}}), "64 attributes"),
            ("acme", json!({"billing_day": 3, "rates": {"apl": "1/s"}}), "no limit `apl`"),
        ] {
            let error = accounts.update("tenant", tenant, &patch(update)).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error}");
        }
        assert_eq!([accounts.get("tenant", "acme"), accounts.get("tenant", "acne")], [Some(full), None]);
    })
    .await;
}

#[tokio::test]
async fn a_rate_of_a_limit_that_has_left_the_policy_stops_no_update() {
    let f = Fixture::new(POLICY, None).await;
    let account = Account::new().rate("quota", "9/month".parse().unwrap());
    f.limiter.accounts().set("tenant", "acme", account.clone()).await.unwrap();
    f.limiter.set_policy(POLICY.replace("quota", "monthly").parse().unwrap()).unwrap();
    let updated = f.limiter.accounts().update("tenant", "acme", &patch(json!({"attributes": {"tier": "pro"}}))).await;
    assert_eq!(updated.unwrap(), account.with("tier", "pro"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn updates_at_the_same_moment_all_take_effect() {
    let (redis, folder) = (Redis::start(), tempfile::tempdir().unwrap());
    // These never poll, so each knows only what its own calls tell it.
    let on_redis = format!("store = {{ url = '{}', timeout = '30s', poll = '1h' }}", redis.url());
    let in_file = format!("store.url = 'file:{}/db'", folder.path().display());
    for (store, count) in [(String::new(), 1), (in_file, usize::from(cfg!(feature = "file"))), (on_redis, 3)] {
        let mut instances = Vec::new();
        for _ in 0..count {
            instances.push(Fixture::new(&format!("{store}\n{POLICY}"), None).await.limiter);
        }
        let Some(first) = instances.first() else { continue };
        first.accounts().set("tenant", "acme", Account::new()).await.unwrap();
        let tasks = instances.iter().cycle().take(48).cloned().enumerate().map(|(number, limiter)| {
            let update = AccountUpdate::new(Account::new().with(&format!("a{number}"), "1"));
            tokio::spawn(async move { limiter.accounts().update("tenant", "acme", &update).await.unwrap() })
        });
        futures_util::future::try_join_all(tasks).await.unwrap();
        let account = first.accounts().update("tenant", "acme", &AccountUpdate::default()).await.unwrap();
        assert_eq!(account.attributes().count(), 48, "{store}");
    }
}
