//! `sluicegate validate`.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::run;

const POLICY: &str = "accounts.files = 'keys.csv'\n[limits.api]\nrate = { default = '60/min', pro = '600/min' }\n";

#[test]
fn a_good_policy_is_said_in_words_with_its_accounts() {
    let files = [("etc/p.toml", POLICY), ("etc/keys.csv", "IP;Tier;Name\n192.0.2.1;pro;Office\n")];
    let outcome = run(&files, &["validate", "--strict", "etc/p.toml"]);
    let expected = "\
api: 60 requests a minute for each address (sliding log); pro: 600 a minute
etc/keys.csv: accounts by ip, with tier; the policy does not use name
store: memory
etc/p.toml is valid
";
    assert_eq!((outcome.code, &*outcome.out, &*outcome.err), (Some(0), expected, ""));
}

#[test]
fn a_bad_policy_or_account_file_exits_1_with_its_place() {
    let cases: [(&[_], _); 4] = [
        (&[], "error: cannot read the policy p.toml: "),
        (&[("p.toml", "[limits.api]\nrate = '5/M'")], "error: p.toml, line 2: limits.api.rate: `M` is ambiguous"),
        (&[("p.toml", POLICY)], "error: cannot read the account file keys.csv: "),
        (&[("p.toml", POLICY), ("keys.csv", "ip,billing_day\n::1,0")], "error: keys.csv, row 2: column `billing_day`"),
    ];
    for (files, start) in cases {
        let outcome = run(files, &["validate", "p.toml"]);
        assert_eq!((outcome.code, &*outcome.out), (Some(1), ""));
        assert!(outcome.err.starts_with(start), "{}", outcome.err);
    }
}

#[test]
fn a_warning_fails_only_a_strict_check() {
    let files = [("p.toml", "[limits.api]\nper = 'user'\nrate = '5/s'")];
    for (args, code) in [(&["validate", "p.toml"][..], 0), (&["validate", "--strict", "p.toml"], 1)] {
        let outcome = run(&files, args);
        assert_eq!(outcome.code, Some(code));
        assert!(outcome.err.starts_with("warning: anonymous callers meet no limit"), "{}", outcome.err);
    }
}

#[test]
fn a_policy_can_be_checked_without_its_secrets() {
    let policy = "store.password_env = 'A'\njwt.secret_env = 'B'\nattributes.user.jwt = 'sub'\nlimits.api.rate = '5/s'";
    let outcome = run(&[("p.toml", policy)], &["validate", "--strict", "p.toml"]);
    assert_eq!(outcome.code, Some(0));
    assert!(outcome.err.starts_with("note: the JWT key was not checked"), "{}", outcome.err);
}

#[test]
fn neither_command_contacts_the_store_or_shows_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let policy = format!("store.url = 'redis://:hunter2@{address}'\nlimits.api.rate = '5/s'\n");
    let with_keys = format!("{policy}jwt.jwks_url = 'http://{address}/keys'\nattributes.user.jwt = 'sub'");

    let validated = run(&[("p.toml", &with_keys)], &["validate", "p.toml"]);
    assert!(validated.out.contains(&format!("store: redis://{address}\n")), "{}", validated.err);
    assert_eq!(run(&[("p.toml", &policy)], &["explain", "-c", "p.toml"]).code, Some(0));
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn max_wait_is_said_in_words_with_what_it_does_in_a_gateways_check() {
    let outcome =
        run(&[("p.toml", "limits.api = { rate = '5/s', max_wait = '2s' }")], &["validate", "--strict", "p.toml"]);
    assert!(outcome.code == Some(0) && outcome.out.contains("; a request waits up to 2 seconds for its turn\n"));
    assert!(outcome.err.starts_with("note: a gateway's check") && outcome.err.contains("refused at once"));
}
