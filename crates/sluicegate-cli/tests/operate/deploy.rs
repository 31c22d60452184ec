//! The files in `deploy/`, held to the server and to Prometheus.

use std::fs;
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use test_servers::{Process, Redis, free_port, wait_until};

use crate::support::{self, Call, Sluicegate};
use crate::{KEY, assert_has, launch, read, succeeds};

/// The words of a text that start with `prefix`.
pub(crate) fn words<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(move |word| word.len() > prefix.len() && word.starts_with(prefix))
}

/// A server on Redis that has every metric to show, but the file store's.
pub(crate) fn with_every_metric() -> (Redis, Sluicegate) {
    let redis = Redis::start_with(&["--maxmemory", "64mb"]);
    let server = launch(&redis.url()).start();
    wait_until("INFO is polled", || server.metrics().contains("sluicegate_redis_memory_used_bytes{"));
    (redis, server)
}

#[test]
fn every_alert_fires_when_it_should_and_names_real_metrics() {
    succeeds(Command::new("promtool").args(["test", "rules"]).arg(support::repository("deploy/alerts.test.yml")));
    let (rules, cases) = (read("deploy/alerts.yml"), read("deploy/alerts.test.yml"));
    words(&rules, "Sluicegate").for_each(|alert| assert_has(&cases, &format!("- alertname: {alert}\n")));

    let metrics = with_every_metric().1.metrics() + &launch("file:store.db").start().metrics();
    let sampled = |name: &str| metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name));
    words(&rules, "sluicegate_").for_each(|name| assert!(sampled(name), "no metric is named {name}"));
    for selector in rules.split('{').filter_map(|rest| rest.split_once("\"}")).map(|(selector, _)| selector) {
        assert!(selector.starts_with("job=") || metrics.contains(selector), "no series has {selector}");
    }
}

#[test]
fn every_grafana_query_draws_something_from_a_real_prometheus() {
    let (_redis, server) = with_every_metric();
    let scrape =
        json!({"job_name": "sluicegate", "scrape_interval": "1s", "static_configs": [{"targets": [server.control]}]});
    fs::write(server.path("prometheus.yml"), json!({"scrape_configs": [scrape]}).to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
    let _prometheus = Process::spawn(command.current_dir(server.path("")));

    let board: Value = serde_json::from_str(&read("deploy/grafana.json")).unwrap();
    let targets = board["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut user = 0;
    for target in targets {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
        let query = query.replace("$job", "sluicegate").replace("$instance", ".*");
        let url = format!("http://{address}/api/v1/query?query={}", utf8_percent_encode(&query, NON_ALPHANUMERIC));
        wait_until(&format!("{query} has a value"), || {
            user += 1;
            server.admits(&json!({"api_key": KEY}), 3);
            server.admits(&json!({"user": user}), 1);
            let Some(reply) = Call::new("GET", &url).try_send().ok().filter(|reply| reply.status != 503) else {
                return false;
            };
            assert_eq!(reply.status, 200, "{query}: {}", reply.body);
            let series = &reply.json()["data"]["result"][0];
            let legend = target["legendFormat"].as_str().unwrap().split("{{").skip(1);
            let mut labels = legend.map(|rest| rest.split_once("}}").unwrap().0);
            labels.all(|label| series["metric"][label].is_string())
                && series["value"][1].as_str().is_some_and(|v| v != "NaN")
        });
    }
}

#[test]
fn the_command_lines_of_the_image_and_the_unit_serve_a_policy() {
    let (image, unit) = (read("deploy/Dockerfile"), read("deploy/sluicegate.service"));
    assert_has(&image, concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"), "-"));
    assert_has(&image, concat!("--package ", env!("CARGO_PKG_NAME")));
    let help = succeeds(support::binary().args(["serve", "--help"]));
    let page = read("docs/deploying.md");
    [&image, &page].into_iter().flat_map(|text| words(text, "SLUICEGATE_")).for_each(|name| assert_has(&help, name));

    let line = |text: &str, start| {
        text.lines().find_map(|line| line.strip_prefix(start)).unwrap().replace("/etc/sluicegate/", "")
    };
    let in_image: Vec<String> = serde_json::from_str(&line(&image, "CMD ")).unwrap();
    let in_unit = line(&unit, "ExecStart=/usr/local/bin/sluicegate ").split(' ').map(String::from).collect();
    for arguments in [in_image, in_unit] {
        assert_eq!(arguments[0], "serve");
        let server =
            Sluicegate::serve().file("policy.toml", "limits.api.rate = '1/hour'").args(&arguments[1..]).start();
        assert_eq!([(); 2].map(|()| server.get("/").send().status), [200, 429]);
        let before_reload = line(&unit, "ExecReload=/usr/local/bin/sluicegate ");
        succeeds(support::binary().args(before_reload.split(' ')).current_dir(server.path("")));
    }
}

/// The whole number that follows `label`.
fn number_after(text: &str, label: &str) -> u32 {
    let rest = text.split_once(label).unwrap_or_else(|| panic!("nothing says {label:?}")).1;
    rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

#[test]
fn in_each_example_the_app_and_the_supervisor_outlast_the_drain() {
    let help = succeeds(support::binary().args(["serve", "--help"]));
    let timeout = number_after(help.split_once("--drain-timeout <").unwrap().1, "[default: ");
    let page = read("docs/deploying.md");
    let pod_drain = number_after(&page, "SLUICEGATE_DRAIN_DELAY, value: ") + timeout;
    let app_stays = number_after(&page, "sleep: { seconds: ");
    let slots = number_after(&page, "back to Redis can take ");
    assert!(pod_drain <= app_stays && app_stays + slots < number_after(&page, "terminationGracePeriodSeconds: "));
    assert!(timeout + slots < number_after(&page, "--stop-timeout "));
    assert!(timeout + slots < number_after(&page, "stop_grace_period: "));
    assert!(timeout + slots < number_after(&read("deploy/sluicegate.service"), "TimeoutStopSec="));
}
