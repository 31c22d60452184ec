//! A look-up finds a customer by any name, and says no more than is so.

mod agreement;

use std::time::Duration;

use serde_json::{Value, json};
use sluicegate::{Account, Grant, Limiter, Request};

use crate::{Fixture, START, on_both_stores, user};

const KEY: &str = "sk-live-4f9a1c==";
const BY_KEY: &str = "attributes.api_key = { header = 'x-api-key', trust = 'accounts' }\n\
                      limits.api = { per = 'api_key', rate = { default = '2/hour', pro = '4/hour' } }";

fn named<'a>(pairs: &[(&'a str, &'a str)]) -> Request<'a> {
    pairs.iter().fold(Request::new(), |request, (name, value)| request.with(*name, *value))
}

async fn look_up(limiter: &Limiter, client: &Request<'_>) -> Value {
    json!(limiter.look_up(client).await.unwrap())
}

impl Fixture {
    async fn look_up(&self, pairs: &[(&str, &str)]) -> Value {
        look_up(&self.limiter, &named(pairs)).await
    }

    /// The verdict and the summary.
    async fn said_of(&self, pairs: &[(&str, &str)]) -> String {
        let found = self.limiter.look_up(&named(pairs)).await.unwrap();
        assert_eq!(json!(found)["verdict"], found.verdict());
        format!("{}: {}", found.verdict(), found.summary())
    }

    async fn give(&self, (attribute, value): (&str, &str), attributes: &[(&str, &str)]) {
        let account = attributes.iter().fold(Account::new(), |account, (name, value)| account.with(name, value));
        self.limiter.accounts().set(attribute, value, account).await.unwrap();
    }
}

#[tokio::test]
async fn a_customer_is_found_by_its_name_though_limits_count_by_its_keys() {
    on_both_stores(BY_KEY, async |it| {
        it.limiter.top(1).await;
        it.give(("api_key", KEY), &[("tenant", "t1")]).await;
        it.give(("tenant", "t1"), &[("customer", "Acme")]).await;
        let mask = it.limiter.label("api_key", KEY);
        assert_eq!(it.admitted(&named(&[("api_key", KEY)]), 3).await, 2);

        for name in [("customer", "acme"), ("tenant", "t1")] {
            assert_eq!(it.said_of(&[name]).await, format!("refused: refused by `api` as api_key={mask}"));
        }
        for name in [KEY, &mask] {
            assert_eq!(it.said_of(&[("api_key", name)]).await, "refused: refused by `api`");
        }
        let found = it.look_up(&[("customer", "Acme")]).await;
        assert_eq!(
            [&found["last_refusal"]["at"], &found["frees_at"]],
            ["2027-01-15T08:00:00Z", "2027-01-15T09:00:00Z"]
        );
        assert!(!found.to_string().contains(KEY));

        it.give(("api_key", "sk-unused"), &[("tenant", "t1")]).await;
        let found = it.look_up(&[("customer", "acme")]).await;
        assert_eq!((&found["verdict"], &found["unchecked"][0]["limit"]), (&json!("partly-refused"), &json!("api")));
    })
    .await;
}

#[tokio::test]
async fn a_tenants_keys_are_searched_only_if_it_matters_which_one_a_request_has() {
    on_both_stores("limits.api = { per = 'tenant', rate = '2/hour' }", async |it| {
        it.give(("tenant", "t1"), &[]).await;
        for number in 0..150 {
            it.give(("api_key", &number.to_string()), &[("tenant", "t1")]).await;
        }
        assert_eq!(it.said_of(&[("tenant", "t1")]).await, "has-room: has room");
        let own_rate = Account::new().with("tenant", "t1").rate("api", "0/hour".parse().unwrap());
        it.limiter.accounts().set("api_key", KEY, own_rate).await.unwrap();
        assert_ne!(it.look_up(&[("tenant", "t1")]).await["verdict"], "has-room");
    })
    .await;
}

#[tokio::test]
async fn a_key_in_a_file_is_checked_long_after_it_was_last_seen() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("keys.csv");
    std::fs::write(&file, format!("api_key,customer\n{KEY},acme\n")).unwrap();
    let policy = format!("accounts.files = [{file:?}]\n{}", BY_KEY.replace("hour", "day"));
    on_both_stores(&policy, async |it| {
        it.admitted(&named(&[("api_key", KEY)]), 3).await;
        it.pass(2 * 3_600_000);
        let found = it.look_up(&[("customer", "acme")]).await;
        assert_eq!((&found["verdict"], &found["last_refusal"]), (&json!("refused"), &Value::Null));
        assert!(!found.to_string().contains(KEY));
    })
    .await;
}

#[tokio::test]
async fn a_name_that_nobody_has_is_no_client_and_says_why() {
    let policy = format!("{BY_KEY}\nlimits.address = {{ per = 'ip', rate = '9/hour' }}");
    on_both_stores(&policy, async |it| {
        it.give(("api_key", KEY), &[("customer", "acme")]).await;
        for (name, why) in [
            (("api_key", "acme"), "no account has that `api_key`"),
            (("ip", "banana"), "is not an IP address"),
            (("ip", "192.0.2.0/24"), "is a range"),
            (("custmer", "acme"), "did you mean `customer`?"),
            (("customer", "globex"), "it has no account"),
            (("ip", "192.0.2.1"), "it has no account"),
        ] {
            let said = it.said_of(&[name]).await;
            assert!(said.starts_with("no-such-client: no such client: ") && said.contains(why), "{said}");
        }
        it.admitted(&named(&[("ip", "a socket")]), 1).await;
        assert_eq!(it.look_up(&[("ip", "a socket")]).await["limits"][0]["used"], 1);
        assert!(!it.look_up(&[("ip", KEY)]).await.to_string().contains(KEY));
        for attribute in ["api_key", "custmer"] {
            assert_eq!(it.look_up(&[(attribute, "acme")]).await["others"], json!([{"customer": "acme"}]));
        }
    })
    .await;
}

#[tokio::test]
async fn room_for_a_cheap_request_is_not_room_for_the_real_one() {
    let priced =
        "prices = [{ when.path = '/reports', cost = 100 }]\nlimits.quota = { per = 'user', rate = '150/hour' }";
    on_both_stores(priced, async |it| {
        it.admitted(&user("ann").with("path", "/reports"), 1).await;
        let said = it.said_of(&[("user", "ann")]).await;
        assert_eq!(said, "partly-refused: refused by `quota`, at a cost of 100 requests");
        assert_eq!(it.said_of(&[("user", "ann"), ("path", "/items")]).await, "has-room: has room");
    })
    .await;
    on_both_stores("limits.llm = { per = 'user', unit = 'tokens', rate = '5000/hour' }", async |it| {
        it.limiter.top(1).await;
        it.admitted(&user("ann").cost_in("tokens", 2000), 1).await;
        assert_eq!(it.said_of(&[("user", "ann")]).await, "has-room: has room for a cost of up to 3,000 tokens");
        assert_eq!(it.admitted(&user("ann").cost_in("tokens", 2000), 2).await, 1);
        assert_eq!(it.said_of(&[("user", "ann")]).await, "partly-refused: refused by `llm`, at a cost of 2,000 tokens");
        assert_eq!(it.look_up(&[("user", "ann")]).await["last_refusal"]["cost"], 2000);
    })
    .await;
}

#[tokio::test]
async fn a_limit_that_needs_another_attribute_is_named_and_its_refusal_is_followed() {
    let policy =
        "limits.address = { per = 'ip', rate = '9/hour' }\nlimits.pair = { per = ['ip', 'login'], rate = '1/hour' }";
    on_both_stores(policy, async |it| {
        it.limiter.top(1).await;
        let (address, login) = (("ip", "192.0.2.1"), ("login", "ann"));
        it.admitted(&named(&[address, login]), 1).await;
        let found = it.look_up(&[address]).await;
        assert_eq!(json!([found["verdict"], found["unchecked"][0]["needs"]]), json!(["unknown", ["login"]]));

        it.admitted(&named(&[address, login]), 1).await;
        for name in [address, login] {
            assert_eq!(it.said_of(&[name]).await, "partly-refused: refused by `pair` as ip=192.0.2.1 login=ann");
        }
    })
    .await;
}

#[tokio::test]
async fn an_address_has_no_room_if_its_requests_are_counted_by_a_key_that_has_none() {
    let policy = "attributes.client.first_of = ['user', 'ip']\nlimits.api = { per = 'client', rate = '1/hour' }";
    on_both_stores(policy, async |it| {
        it.limiter.top(1).await;
        it.admitted(&user("ann").with("ip", "192.0.2.1"), 1).await;
        assert_eq!(it.said_of(&[("ip", "192.0.2.1")]).await, "partly-refused: refused by `api` as user=ann");
    })
    .await;
}

#[tokio::test]
async fn a_client_under_several_limits_is_ranked_once_with_all_its_requests() {
    let policy = "limits.login = { per = 'user', when.path = '/login', rate = '9/hour' }\n\
                  limits.burst = { per = 'user', rate = '9/min' }\nlimits.api = { per = 'user', rate = '99/hour' }";
    on_both_stores(policy, async |it| {
        it.limiter.top(1).await;
        it.admitted(&user("ann").with("path", "/login"), 2).await;
        it.admitted(&user("ann").cost(4), 1).await;
        let active = it.limiter.top(9).await.active;
        assert_eq!(Vec::from_iter(active.iter().map(|own| (own.client.as_str(), own.count))), [("user=ann", 3)]);
        let found = it.look_up(&[("user", "ann")]).await;
        assert!(found["limits"].as_array().unwrap().iter().all(|row| row["cost"] == 4), "{found}");
    })
    .await;
}

#[tokio::test]
async fn a_full_shared_limit_on_one_path_is_not_the_clients_refusal() {
    let policy = "limits.api = { per = 'user', rate = '9/hour' }\n\
                  limits.export = { per = [], when.path = '/export', rate = '1/hour' }";
    on_both_stores(policy, async |it| {
        it.admitted(&user("bob").with("path", "/export"), 1).await;
        it.admitted(&user("ann"), 1).await;
        let found = it.look_up(&[("user", "ann")]).await;
        assert_eq!(
            found["summary"],
            "within its own limits, but `export`, which everyone shares, is full, when path is /export"
        );
        assert_eq!(found["reason"], Value::Null);
    })
    .await;
}

#[tokio::test]
async fn the_tier_is_the_accounts_of_today_or_else_what_the_last_request_gave() {
    on_both_stores(BY_KEY, async |it| {
        it.limiter.top(1).await;
        it.give(("api_key", KEY), &[("tier", "free")]).await;
        it.admitted(&named(&[("api_key", KEY)]), 3).await;
        it.give(("api_key", KEY), &[("tier", "pro")]).await;
        let row = json!(it.limiter.top(1).await)["refused"][0].take();
        assert_eq!(row["account"], json!({"tier": "pro"}));
        assert_eq!(
            it.said_of(&[("api_key", row["attributes"]["api_key"].as_str().unwrap())]).await,
            "has-room: has room"
        );
    })
    .await;
    on_both_stores("limits.api = { per = 'user', rate = { default = '2/hour', pro = '4/hour' } }", async |it| {
        it.limiter.top(1).await;
        it.admitted(&user("ann").with("tier", "pro"), 3).await;
        assert_eq!(it.said_of(&[("user", "ann")]).await, "has-room: has room");
        it.pass(600_000);
        let found = it.look_up(&[("user", "ann")]).await;
        assert_eq!(json!([found["verdict"], found["unchecked"][0]["needs"]]), json!(["partly-refused", ["tier"]]));
    })
    .await;
}

#[tokio::test]
async fn a_tier_goes_with_the_account_that_gave_it() {
    on_both_stores("limits.api = { per = 'user', rate = { default = '2/hour', pro = '9/hour' } }", async |it| {
        it.limiter.top(1).await;
        it.give(("user", "ann"), &[("tier", "pro")]).await;
        it.admitted(&user("ann"), 3).await;
        it.limiter.accounts().delete("user", "ann").await.unwrap();
        assert_eq!(it.said_of(&[("user", "ann")]).await, "refused: refused by `api`");
    })
    .await;
}

#[tokio::test]
async fn a_client_that_may_have_usage_out_of_sight_is_neither_free_nor_missing() {
    let policy =
        "limits.api = { per = 'user', rate = '100/s' }\nlimits.report = { per = ['user', 'report'], rate = '1/day' }";
    on_both_stores(policy, async |it| {
        it.admitted(&user("ann").with("report", "r1"), 1).await;
        it.pass(600_000);
        assert_eq!(it.look_up(&[("user", "ann")]).await["verdict"], "unknown");
    })
    .await;
    on_both_stores("limits.api = { per = 'user', rate = '100/min' }", async |it| {
        it.limiter.top(1).await;
        it.admitted(&user("ann").rate("api", "2/day".parse().unwrap()), 2).await;
        assert_eq!(it.said_of(&[("user", "ann")]).await, "refused: refused by `api`");
        it.pass(600_000);
        let found = it.look_up(&[("user", "ann")]).await;
        assert_eq!(json!([found["verdict"], found["unchecked"][0]["limit"]]), json!(["unknown", "api"]));
    })
    .await;
}

#[tokio::test]
async fn a_ban_is_listed_whatever_its_counter_and_after_a_reload_shortens_the_limits_ban() {
    let policy = "limits.all = { per = [], when.path = '/a', rate = '1/hour', ban = '1h' }\n\
                  limits.team = { per = 'team', when.path = '/b', on_missing = 'shared', rate = '1/hour', ban = '1h' }";
    on_both_stores(policy, async |it| {
        for path in ["/a", "/b"] {
            it.admitted(&user("ann").with("path", path), 2).await;
        }
        it.pass(60_000);
        let listed = async || json!(it.limiter.bans().await.unwrap())["bans"].take();
        let bans = listed().await;
        assert_eq!(
            json!([bans[0]["limit"], bans[0]["client"], bans[1]["limit"], bans[1]["client"]]),
            json!(["team", {}, "all", {}])
        );
        if it.limiter.policy().describe_store() == "memory" {
            it.limiter.set_policy(policy.replace("'1h'", "'1s'").parse().unwrap()).unwrap();
        }
        assert!(it.limiter.reset_limit(&user("ann"), "team").await.is_err());
        it.limiter.reset_limit(&Request::new(), "team").await.unwrap();
        assert_eq!(listed().await, json!([bans[1]]));
    })
    .await;
}

#[tokio::test]
async fn bans_are_listed_while_they_are_in_force_whoever_made_them() {
    let policy = "limits.login = { per = 'api_key', rate = '1/min', ban = '149min' }";
    on_both_stores(policy, async |it| {
        let listed = async || {
            let bans = it.limiter.bans().await.unwrap().bans;
            let minutes = |ban: &sluicegate::Ban| {
                (ban.until() - Duration::from_millis(START)).duration_since(std::time::UNIX_EPOCH)
            };
            let words = |ban: &sluicegate::Ban| {
                format!("{:?} {:?} {}", Vec::from_iter(ban.client()), ban.limit(), minutes(ban).unwrap().as_secs() / 60)
            };
            bans.iter().map(words).collect::<Vec<_>>()
        };
        let by_limit = |key| format!(r#"[("api_key", "{}")] Some("login") 149"#, it.limiter.label("api_key", key));
        for key in ["k1", "k2", "k3"] {
            it.admitted(&named(&[("api_key", key)]), 2).await;
        }
        it.limiter.ban("ip", "192.0.2.1", Duration::from_secs(7200)).await.unwrap();
        it.limiter.unban(&named(&[("api_key", "k2")])).await.unwrap();
        it.pass(90 * 60_000);
        assert_eq!(listed().await, [r#"[("ip", "192.0.2.1")] None 120"#.into(), by_limit("k3"), by_limit("k1")]);

        // Nothing has seen the key for longer than a refusal is remembered.
        let mask = it.limiter.label("api_key", "k1");
        assert_eq!(it.said_of(&[("api_key", &mask)]).await, "refused: banned by `login`");
        it.pass(58 * 60_000);
        assert_eq!(listed().await.len(), 2);
        it.pass(60_000);
        assert_eq!(listed().await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_customers_own_usage_takes_no_mask_for_a_credential() {
    on_both_stores(
        "limits.api = { per = 'api_key', algorithm = 'fixed-window', rate = '2/day', metered = true }",
        async |it| {
            it.limiter.top(1).await;
            it.give(("api_key", KEY), &[]).await;
            let key = named(&[("api_key", KEY)]);
            it.admitted(&key, 2).await;
            let listed = it.limiter.accounts().find("api_key", KEY).unwrap();
            for name in [&listed.label, &listed.id] {
                let other = named(&[("api_key", name)]);
                assert_eq!(it.used(&other).await, [0]);
                it.limiter.reset(&other).await.unwrap();
                it.limiter.grant(&other, "api", &Grant::new("g", 5)).await.unwrap();
                assert_eq!(it.admitted(&other, 1).await, 1);
            }
            assert_eq!(it.admitted(&key, 1).await, 0);
            assert_eq!(it.said_of(&[("api_key", &listed.label)]).await, "refused: refused by `api`");
        },
    )
    .await;
}
