//! The examples and tables of the pages for operators.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use crate::deploy::{with_every_metric, words};
use crate::support::Sluicegate;
use crate::{KEY, assert_has, read, succeeds};

pub(crate) fn blocks(page: &str, language: &str) -> Vec<String> {
    let (page, fence) = (read(page), format!("```{language}\n"));
    page.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

#[test]
fn the_table_of_metrics_lists_each_one_and_no_other() {
    let metrics = with_every_metric().1.metrics();
    let served: BTreeSet<_> =
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let page = read("docs/operating.md");
    let rows = page.lines().filter(|line| line.starts_with("| `sluicegate_"));
    assert_eq!(rows.flat_map(|row| words(row, "sluicegate_")).collect::<BTreeSet<_>>(), served);
}

#[test]
fn the_commands_of_the_support_and_operating_pages_print_what_is_shown() {
    let server = Sluicegate::with_policy(&blocks("docs/support.md", "toml").concat());
    let server = server.file("keys.csv", format!("api_key,tenant,customer\n{KEY},t-17,Acme\n"));
    let server = server.env("SLUICEGATE_ADMIN_TOKEN", "t0ken").env("SLUICEGATE_INSTANCE", "web-1:4711").start();
    server.admits(&json!({"api_key": KEY}), 4);
    let script = ["docs/support.md", "docs/operating.md"].map(|page| blocks(page, "sh").concat()).concat();
    let script = script.replace("127.0.0.1:8081", &server.control.to_string());
    let script = format!("sluicegate() {{ '{}' \"$@\"; }}\n{script}", env!("CARGO_BIN_EXE_sluicegate"));
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(server.path("")).env("no_proxy", "*").env("TZ", "UTC");
    let output =
        succeeds(shell.env("SLUICEGATE_CONTROL", server.control.to_string()).env("SLUICEGATE_ADMIN_TOKEN", "t0ken"));
    // Times and waits differ from run to run, and the widths of columns with them.
    let is_time = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.parse::<u64>().is_err();
    let words = |line: &str| line.split_whitespace().filter(|word| !is_time(word)).collect::<Vec<_>>().join(" ");
    let printed: Vec<_> = output.lines().map(words).collect();
    for line in blocks("docs/support.md", "text")[..2].concat().lines() {
        assert!(printed.contains(&words(line)), "{line:?} is not in:\n{output}");
    }
    assert_has(&output, "Lifted the ban on ip=203.0.113.7 by an operator.");
    assert_has(&output, r#""durable":false"#);
}

#[test]
fn the_policy_and_the_commands_of_the_events_page_work() {
    let receiver = test_servers::Receiver::start(0);
    let events = blocks("docs/events.md", "toml").concat();
    let events = events.replace("https://billing.example.com", &format!("http://127.0.0.1:{}", receiver.port()));
    let server = Sluicegate::with_policy(&format!("limits.api.rate = '1/s'\n{events}"));
    let server = server.env("WEBHOOK_SECRET", crate::webhooks::SECRET).start();
    server.cli("account set tenant=acme tier=pro");
    test_servers::wait_until("the event is posted", || receiver.posts().len() == 1);
    let commands = blocks("docs/events.md", "sh").concat();
    let commands = commands.lines().map(|line| line["sluicegate ".len()..].split('#').next().unwrap().trim());
    let outputs: Vec<_> = commands.map(|command| server.cli(command)).collect();
    outputs[..2].iter().for_each(|output| assert_has(output, "admin      tenant=acme (tier=pro) account.set by"));
}

/// Each `[http]` table of the page, with the test as the last proxy, and a forged address from the client.
#[test]
fn behind_each_balancer_the_client_is_found_and_cannot_pose_as_another() {
    let sent = [
        ("x-forwarded-for", "192.0.2.66, 198.51.100.7"),
        ("x-forwarded-for", "192.0.2.66,198.51.100.7,203.0.113.10"),
        ("cf-connecting-ip", "198.51.100.7"),
    ];
    let tables = blocks("docs/deploying.md", "toml");
    assert_eq!(tables.len(), sent.len());
    for (table, (header, value)) in tables.iter().zip(sent) {
        let policy =
            table.replace("trusted_proxies = [", "trusted_proxies = ['127.0.0.1', ") + "[limits.api]\nrate = '9/hour'";
        let server = Sluicegate::with_policy(&policy).start();
        server.get("/").header("x-forwarded-for", "192.0.2.99").header(header, value).send();
        assert_eq!(server.cli_json("top")["active"][0]["attributes"], json!({"ip": "198.51.100.7"}), "{table}");
    }
}
