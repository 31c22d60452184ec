//! The manual's examples and its table of flags.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Sluicegate, binary, repository};

fn page(name: &str) -> String {
    fs::read_to_string(repository("docs").join(name)).expect("a page of the manual")
}

/// The first block of this language in `api.md`.
fn example(language: &str) -> String {
    let page = page("api.md");
    let (_, rest) = page.split_once(&format!("```{language}\n")).expect("an example");
    rest.split_once("```").expect("its end").0.to_owned()
}

/// Runs an example against `server`, and returns what it prints.
fn run(program: &str, language: &str, server: &Sluicegate) -> String {
    let source = example(language);
    assert_eq!(source.matches("http://").count(), source.matches("http://127.0.0.1:8081").count());
    let source = source.replace("127.0.0.1:8081", &server.control.to_string());
    let output = Command::new(program).args(["-c", &source]).env("no_proxy", "127.0.0.1").output().expect(program);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).expect("text")
}

#[test]
fn the_curl_example_prints_what_the_page_shows() {
    let server = Sluicegate::with_policy(&example("toml")).start();
    let [printed, shown] = [run("sh", "sh", &server), example("json")].map(|text| {
        let mut decision: Value = serde_json::from_str(&text).unwrap();
        assert!(decision["headers"]["x-ratelimit-reset"].take().is_string());
        decision
    });
    assert_eq!(printed, shown);
}

#[test]
fn the_python_example_pays_for_what_it_used() {
    let server = Sluicegate::with_policy(&example("toml")).start();
    assert_eq!(run("python3", "python", &server), "{'settled': True}\n");
    let after = server.check(json!({"attributes": {"user": "u1", "route": "chat"}, "peek": true}));
    assert_eq!(after["limits"][1]["remaining"], 40_000 - 450);
}

#[test]
fn the_table_of_flags_has_every_flag_with_its_default_and_each_has_its_variable() {
    let help = String::from_utf8(binary().args(["serve", "-h"]).output().unwrap().stdout).unwrap();
    let help = help.split("\nTokens").next().unwrap().replace("-c, ", "    ");
    let page = page("server.md");
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `--"));
    let documented: BTreeSet<_> = rows
        .map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>())
        .map(|cells| (cells[0], cells[1]))
        .collect();

    let flags = help.split("\n      --").skip(1).map(|entry| {
        let flag = entry.split_whitespace().next().unwrap();
        let (_, rest) =
            entry.split_once(&format!("[env: SLUICEGATE_{}", flag.to_uppercase().replace('-', "_"))).expect(flag);
        (flag, rest.split_once("[default: ").map_or("", |(_, rest)| rest.split(']').next().unwrap()))
    });
    assert_eq!(flags.collect::<BTreeSet<_>>(), documented);
}
