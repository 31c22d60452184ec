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

#[test]
fn the_first_screen_of_the_readme_gets_to_a_429() {
    let readme = page("../README.md");
    let line = |start| readme.lines().find_map(|line| line.strip_prefix(start)).expect(start);
    let server = Sluicegate::serve().args(line("cargo run --release -- serve ").split(' ')).start();
    let curls = format!("for {}", line("for ")).replace("127.0.0.1:8080", &server.gate.to_string());
    let output = Command::new("sh").args(["-c", &curls]).env("no_proxy", "127.0.0.1").output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "200\n200\n200\n200\n200\n429\n");
}

#[test]
fn the_readmes_replay_runs_as_it_stands() {
    let readme = page("../README.md");
    let args = readme.lines().find_map(|line| line.strip_prefix("sluicegate replay ")).unwrap().split(' ');
    let output = binary().arg("replay").args(args).current_dir(repository("")).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("The policy would refuse 1,646 of 12,549 requests"));
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    for path in pages.chain([repository("README.md")]).filter(|path| path.extension().unwrap() == "md") {
        let text = fs::read_to_string(&path).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            let anchor_of = |heading: &str| {
                let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_heading =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor);
            let is_there = target.exists() && (anchor.is_empty() || fs::read_to_string(&target).is_ok_and(has_heading));
            assert!(is_there, "{} links to {link}", path.display());
        }
    }
}
