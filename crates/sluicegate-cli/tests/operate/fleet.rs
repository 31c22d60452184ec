//! One view of every instance on a store.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use sluicegate::{Limiter, Policy, Request};
use test_servers::{Cluster, Redis, wait_until};
use tokio::runtime::Runtime;

use crate::support::Sluicegate;
use crate::{KEY, assert_has, launch};

const SUMMARIES: &str = "sg:1:{instances}:summaries";
const PER_USER: &str = "limits.api = { per = 'user', rate = '3/hour' }";

impl Sluicegate {
    fn fleet(&self) -> Value {
        let reply = self.admin("GET", "fleet", None);
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.json()
    }

    /// The fleet, once it has decided this many requests.
    #[track_caller]
    pub(crate) fn fleet_after(&self, requests: u64) -> Value {
        let total = |fleet: &Value| sum(&fleet["traffic"]["admitted"]) + sum(&fleet["traffic"]["refused"]);
        wait_until(&format!("the fleet shows {requests} requests"), || total(&self.fleet()) == requests);
        self.fleet()
    }
}

fn sum(series: &Value) -> u64 {
    series.as_array().unwrap().iter().map(|count| count.as_u64().unwrap()).sum()
}

fn columns(rows: &Value, fields: &[&str]) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>())
        .collect()
}

fn named(name: &str, url: &str, policy: &str) -> Sluicegate {
    let policy = format!("store.timeout = '10s'\n{policy}");
    Sluicegate::with_policy(&policy).args(["--store", url]).env("SLUICEGATE_INSTANCE", name).start()
}

/// A Rust app that uses the library alone.
async fn app(url: &str, policy: &str) -> Limiter {
    let policy = Policy::from_toml(&format!("store.timeout = '30s'\n{policy}")).unwrap();
    let limiter = Limiter::new(policy.with_store(url).unwrap()).unwrap();
    limiter.ready().await;
    limiter
}

#[test]
fn every_instance_shows_the_same_traffic_and_clients_under_the_released_acl() {
    let redis = Redis::start();
    redis.add_documented_user(&[]);
    let url = format!("redis://sluicegate:PASSWORD@{}", redis.address());
    let respelled = "# The same.\n[limits.api]\nrate = '3/hour'\nper = 'user'";
    let servers = [("a", PER_USER), ("b", respelled), ("c", &PER_USER.replace('3', "4")), ("idle", PER_USER)];
    let [a, b, c, idle] = servers.map(|(name, policy)| named(name, &url, policy));
    let ann = json!({"user": "ann"});
    assert_eq!([a.admits(&ann, 5), b.admits(&ann, 4), c.admits(&json!({"user": "bob"}), 1)], [3, 0, 1]);

    for server in [&a, &b, &c, &idle] {
        let top = server.fleet_after(10)["top"].take();
        assert_eq!(columns(&top["refused"], &["client", "count"]), json!([["user=ann", 6]]));
        assert_eq!(columns(&top["active"], &["client", "count"]), json!([["user=ann", 9], ["user=bob", 1]]));
    }
    let (fleet, fields) = (a.fleet(), ["name", "running", "policy_differs", "admitted", "refused"]);
    let expected = json!([["a", true, false, 3, 2], ["b", true, false, 0, 4], ["c", true, true, 1, 0]]);
    assert_eq!((columns(&fleet["instances"], &fields), &fleet["silent"]), (expected, &json!(1)));
    assert_eq!(redis.run::<u64>(&["ZCARD", SUMMARIES]), 3);

    assert_has(&idle.cli("top"), "Nobody was refused on this instance.");
    assert_eq!(idle.cli_json("top --all")["refused"][0]["count"], 6);
    let words = a.cli("top --all");
    assert!(words.starts_with("On 3 instances, since 20"), "{words}");
    assert_has(&words, &format!("\nc         sluicegate {}  differs  1 ", env!("CARGO_PKG_VERSION")));

    std::fs::copy(c.path("policy.toml"), b.path("policy.toml")).unwrap();
    wait_until("a reload shows, with no traffic", || a.fleet()["instances"][1]["policy_differs"] == true);
    c.admits(&json!({"user": "bob"}), 1);
    c.signal("TERM");
    a.fleet_after(11);
    wait_until("it is seen to have stopped", || a.fleet()["instances"][2]["running"] == false);
}

#[test]
fn a_hundred_apps_are_listed_and_added_up() {
    let (redis, runtime) = (Redis::start(), Runtime::new().unwrap());
    let server = named("gate", &redis.url(), PER_USER);
    let serve = async |number: usize| {
        let app = app(&redis.url(), PER_USER).await;
        for user in ["ann".into(), format!("user-{number}")] {
            drop(app.check(&Request::new().with("user", user)).await.unwrap());
        }
        app
    };
    let apps = runtime.block_on(futures_util::future::join_all((0..100).map(serve)));

    let fleet = server.fleet_after(200);
    assert_eq!((fleet["instances"].as_array().unwrap().len(), &fleet["top"]["instances"]), (101, &json!(101)));
    assert_eq!(columns(&fleet["top"]["refused"], &["client", "count"]), json!([["user=ann", 97]]));
    assert_eq!(runtime.block_on(apps[0].top(1)).active[0].count, 100);
}

#[test]
fn a_summary_is_small_whatever_the_traffic_and_holds_no_credential() {
    let (redis, runtime) = (Redis::start(), Runtime::new().unwrap());
    let limit =
        |n| format!("limits.l{n} = {{ per = ['api_key', 'user', 'team'], when.path = '/{n}', rate = '1/hour' }}\n");
    runtime.block_on(async {
        let app = app(&redis.url(), &(0..200).map(limit).collect::<String>()).await;
        for n in (0..600).flat_map(|n| [n; 2]) {
            let request = Request::new().with("api_key", format!("{KEY}{n}")).with("path", format!("/{}", n % 200));
            drop(app.check(&request.with("user", "\u{1}".repeat(250)).with("team", "t".repeat(4000))).await.unwrap());
        }
        app.release_slots(Duration::from_secs(30)).await;
    });
    let [id]: [String; 1] = redis.run(&["ZRANGE", SUMMARIES, "0", "-1"]);
    let key = format!("sg:1:{{instances}}:summary:{id}");
    let text: String = redis.run(&["GET", &key]);
    assert!(text.len() <= 16 << 10 && !text.contains(KEY), "{} bytes: {text}", text.len());
    assert!(serde_json::from_str::<Value>(&text).unwrap()["refused"][0].is_object());
    assert!([&key, SUMMARIES].iter().all(|key| (3000..=3600).contains(&redis.run::<i64>(&["TTL", key]))));
}

/// This is the format in `docs/stored-format.md`, with a field that a later release might add.
#[test]
fn a_summary_is_read_as_it_is_documented_and_one_that_is_not_is_skipped() {
    let redis = Redis::start();
    let server = named("reader", &redis.url(), "limits.api = { per = 'api_key', rate = '3/hour' }");
    assert_eq!(server.admits(&json!({"api_key": "demo"}), 4), 3);
    wait_until("it publishes", || redis.run::<u64>(&["ZCARD", SUMMARIES]) == 1);
    let [id]: [String; 1] = redis.run(&["ZRANGE", SUMMARIES, "0", "-1"]);
    let written: String = redis.run(&["GET", &format!("sg:1:{{instances}}:summary:{id}")]);
    let written: Value = serde_json::from_str(&written).unwrap();
    let documented =
        crate::docs::blocks("docs/stored-format.md", "json").into_iter().find(|own| own.contains("aliases"));
    let mut documented: Value = serde_json::from_str(&documented.unwrap()).unwrap();
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    for place in ["", "/traffic", "/refused/0"] {
        assert_eq!(names(written.pointer(place).unwrap()), names(documented.pointer(place).unwrap()));
    }
    for place in ["/policies", "/refused/0/named", "/refused/0/aliases"] {
        assert_eq!(written.pointer(place), documented.pointer(place));
    }

    drop(server);
    let now = written["at"].to_string();
    (documented["at"], documented["later"]) = (written["at"].clone(), json!([1]));
    redis.run::<()>(&["DEL", SUMMARIES]);
    for (id, text) in [("old", documented.to_string()), ("other", "[1, 2".into())] {
        redis.run::<()>(&["SET", &format!("sg:1:{{instances}}:summary:{id}"), &text]);
        redis.run::<()>(&["ZADD", SUMMARIES, &now, id]);
    }
    let server = named("new", &redis.url(), "limits.api = { per = 'api_key', rate = '3/hour' }");
    let fleet = server.fleet();
    assert_eq!(
        columns(&fleet["instances"], &["name", "policy_differs"]),
        json!([["new", false], ["web-1:4711", false]])
    );
    let client = fleet["top"]["refused"][0]["client"].as_str().unwrap();
    assert_has(&server.cli(&format!("usage {client}")), ": refused by `api`");
}

#[test]
fn a_key_that_only_another_instance_has_seen_is_looked_up_and_reset_as_it_is_shown() {
    let redis = Redis::start();
    let [here, there] = [(); 2].map(|()| launch(&redis.url()).start());
    let key = json!({"api_key": "sk-set-by-billing"});
    there.cli("account set api_key=sk-set-by-billing customer=globex");
    assert_eq!(there.admits(&key, 4), 3);

    let shown = here.fleet_after(4)["top"]["refused"][0].take();
    assert_eq!(shown["account"], json!({"customer": "globex"}));
    let client = shown["client"].as_str().unwrap();
    wait_until("it has the account", || here.cli("usage globex").contains(&format!("refused by `api` as {client}")));
    assert_has(&here.cli(&format!("reset {client} --limit api")), "api: 3 requests");
    wait_until("it is free", || there.admits(&key, 1) == 1);
}

#[test]
fn with_a_shard_lost_a_look_up_and_the_fleet_say_what_they_could_not_read() {
    let mut cluster = Cluster::start();
    let [here, there] = ["here", "there"].map(|name| named(name, &cluster.url(), PER_USER));
    let users: Vec<_> = (0..12).map(|n| json!({"user": format!("u{n}")})).collect();
    users.iter().for_each(|user| assert_eq!(there.admits(user, 1), 1));
    here.fleet_after(12);
    let holder = cluster.nodes.iter().position(|node| node.try_run::<u64>(&["ZCARD", SUMMARIES]).is_ok()).unwrap();
    cluster.nodes[holder].kill();

    wait_until("the loss is seen", || here.fleet()["failure"].is_string());
    assert_has(&here.cli("top --all"), "The others could not be read");
    let look_up = |user: &Value| here.admin("POST", "usage", Some(json!({"attributes": user}))).json();
    let verdicts: Vec<_> =
        users.iter().map(look_up).map(|own| json!([own["verdict"], own["unchecked"][0]["limit"]])).collect();
    let [known, lost] = [json!(["has-room", null]), json!(["unknown", "api"])];
    assert!(verdicts.iter().all(|own| [&known, &lost].contains(&own)), "{verdicts:?}");
    assert!(verdicts.contains(&known) && verdicts.contains(&lost), "{verdicts:?}");
}

#[test]
fn the_status_says_what_each_limit_does_in_an_outage() {
    let redis = Redis::start();
    let policy = "store.instances = 2\nlimits.api = { per = 'user', rate = { default = '20/min', pro = '75/min' } }\n\
                  limits.login = { rate = '5/min', on_failure = 'deny' }";
    let status = named("a", &redis.url(), policy).admin("GET", "status", None).json();
    let share = "each of 2 instances admits its share of what was left: at most 10 requests a minute; pro: 38 a minute";
    assert_eq!(columns(&status["policy"]["limits"], &["in_outage"]), json!([[share], ["refuses every request"]]));
}
