//! Flags, variables, and what is printed at the start.

use std::net::TcpListener;

use crate::support::{Launch, Sluicegate, binary};

const TWO_LIMITS: &str = "limits.api.rate = '2/hour'\nlimits.burst.rate = '100/s'";

fn capacity(launch: Launch) -> String {
    launch.start().get("/").send().header("x-ratelimit-limit").expect("a limit").to_owned()
}

#[test]
fn it_prints_its_addresses_its_store_and_its_limits_in_words() {
    let server = Sluicegate::with_rate("5 per 10s").start();
    for text in [&format!("http://{}", server.gate), "memory", "5 requests every 10 seconds for each address"] {
        assert!(server.logs().contains(text), "{}", server.logs());
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = || Sluicegate::with_policy("limits.api.rate = '1/hour'");
    assert_eq!(capacity(file()), "1");
    assert_eq!(capacity(file().env("SLUICEGATE_RATE", "2/hour")), "2");
    assert_eq!(capacity(file().env("SLUICEGATE_RATE", "2/hour").args(["--rate", "3/hour"])), "3");
    assert_eq!(capacity(Sluicegate::with_policy(TWO_LIMITS).args(["--rate", "api=4/hour"])), "4");

    let on_redis = format!("store.url = 'redis://127.0.0.1:{}'\n{TWO_LIMITS}", test_servers::free_port());
    assert!(
        Sluicegate::with_policy(&on_redis).env("SLUICEGATE_STORE", "memory").start().logs().contains("store    memory")
    );
}

#[test]
fn addresses_and_times_are_read_as_people_type_them() {
    for (address, time) in [("0", "30"), ("localhost:0", "1.5 Seconds"), ("http://127.0.0.1:0/", "2min")] {
        let server = Sluicegate::with_rate("1/s").args(["--listen", address, "--idle-timeout", time]).start();
        assert!(server.logs().contains(&format!("http://127.0.0.1:{}", server.gate.port())));
    }
}

#[test]
fn a_bad_flag_says_what_to_write_instead_and_repeats_no_password() {
    for (flag, value, says) in [
        ("--listen", "127.0.0.1", "127.0.0.1:8080"),
        ("--control", "99999", "127.0.0.1:8080"),
        ("--idle-timeout", "soon", "30s"),
        ("--header-timeout", "0", "from 10ms"),
        ("--workers", "0", "--workers"),
        ("--workers", "60000", "--workers"),
        ("--upstream", "ftp://app.test", "http://127.0.0.1:3000"),
        ("--upstream", "3000", "http://127.0.0.1:3000"),
        ("--upstream", "http://app.test:99999", "http://127.0.0.1:3000"),
        ("--upstream", "http://app.test/api", "no path"),
        ("--upstream", "http://me:hunter2@app.test", "no user or password"),
        ("--store", "mysql://me:hunter2@db.test", "redis://host:6379"),
        ("--config", "absent.toml", "absent.toml"),
    ] {
        let message = Sluicegate::with_rate("1/s").args([flag, value]).fails();
        assert!(message.contains(says) && !message.contains("hunter2"), "{flag} {value}: {message}");
    }
}

#[test]
fn a_missing_or_bad_policy_says_what_to_write_instead() {
    assert!(Sluicegate::serve().fails().contains("--rate 100/min"));
    assert!(Sluicegate::with_rate("fast").fails().contains("100/min"));
    assert!(Sluicegate::with_policy(TWO_LIMITS).args(["--rate", "5/s"]).fails().contains("api=5/s"));
    assert!(Sluicegate::with_policy("[limits.api]\nrat = '1/s'").fails().contains("policy.toml, line 2"));
}

#[test]
fn an_empty_variable_is_unset() {
    let empty = ["UPSTREAM", "STORE", "CONFIG", "WORKERS", "OPEN_DECISIONS"].map(|name| format!("SLUICEGATE_{name}"));
    assert_eq!(capacity(empty.iter().fold(Sluicegate::with_rate("2/hour"), |launch, name| launch.env(name, ""))), "2");
}

#[test]
fn the_gate_cannot_be_its_own_upstream() {
    let port = test_servers::free_port();
    let flags = ["--listen", &port.to_string(), "--upstream", &format!("http://localhost:{port}")];
    assert!(Sluicegate::with_rate("1/s").args(flags).fails().contains("the gate's own address"));
}

#[test]
fn a_port_in_use_names_its_flag() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = Sluicegate::with_rate("1/s").args(["--control", &address]).fails();
    assert!(message.contains(&address) && message.contains("--control"), "{message}");
}

#[test]
fn help_does_not_show_a_url_from_the_environment() {
    let secret = "redis://:hunter2@db.test";
    let help = binary()
        .args(["serve", "--help"])
        .envs([("SLUICEGATE_STORE", secret), ("SLUICEGATE_UPSTREAM", secret)])
        .output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    assert!(help.contains("SLUICEGATE_STORE") && !help.contains("hunter2"));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = binary().args(["completions", shell]).output().unwrap().stdout;
        assert!(String::from_utf8(script).unwrap().contains("drain-delay"), "{shell}");
    }
}
