//! Named tokens, read-only tokens, and the file that holds them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use test_servers::wait_until;

use crate::docs::blocks;
use crate::guards::every_call;
use crate::support::{Launch, Sluicegate};
use crate::{assert_has, fails, launch, succeeds};

const FILE: &str = "SLUICEGATE_ADMIN_TOKEN_FILE";
const ANN: &str = "hush-5d0c1e7b92a4f6";
const BOB: &str = "hush-77e3a90b4c12d8";
const SHARED: &str = "hush-1";

fn with_file(contents: impl AsRef<[u8]>) -> Launch {
    launch("memory").file("tokens", contents).env(FILE, "tokens")
}

fn both() -> String {
    format!("ann {ANN}\nbob read-only {BOB}\n")
}

/// Who the server takes the token's holder for, or null if it refuses the token.
fn caller(server: &Sluicegate, token: &str) -> Value {
    let reply = server.control("GET", "/v1/admin/status").bearer(token).send();
    assert!([200, 401].contains(&reply.status), "{reply:?}");
    reply.json()["caller"].take()
}

fn who_bans(server: &Sluicegate, token: &str, actor: &str) -> Value {
    let ban = json!({"attributes": {"user": actor}, "duration_ms": 60_000});
    let call = server.control("POST", "/v1/admin/ban").bearer(token).header("x-sluicegate-actor", actor);
    assert_eq!(call.json(ban).send().status, 200);
    let page = server.control("POST", "/v1/admin/events").bearer(token).json(json!({"last": 1})).send();
    page.json()["events"][0]["who"].take()
}

#[test]
fn each_token_is_known_by_its_name_and_rights_beside_the_variable() {
    let server = with_file(both()).env("SLUICEGATE_ADMIN_TOKEN", SHARED).start();
    assert_eq!(caller(&server, ANN), json!({"name": "ann", "read_only": false}));
    assert_eq!(caller(&server, BOB), json!({"name": "bob", "read_only": true}));
    assert_eq!(caller(&server, SHARED), json!({"name": null, "read_only": false}));
    for wrong in ["ann", "read-only", "", &ANN[1..]] {
        assert_eq!(caller(&server, wrong), Value::Null, "{wrong}");
    }
}

#[test]
fn a_token_that_is_given_twice_has_the_lesser_rights() {
    let server = with_file(both()).env("SLUICEGATE_ADMIN_TOKEN", BOB).start();
    assert_eq!(caller(&server, BOB), json!({"name": "bob", "read_only": true}));
}

#[test]
fn a_read_only_token_gets_403_from_every_route_that_changes_something_and_from_no_other() {
    let server = with_file(both()).start();
    server.admits(&json!({"user": "u1"}), 1);
    let paths = server.openapi()["paths"].as_object().unwrap().values();
    let marks = paths.flat_map(|item| item.as_object().unwrap().values()).filter_map(|it| it["x-changes"].as_bool());
    let replies: Vec<_> = every_call(&server).into_iter().map(|call| call.bearer(BOB).send()).collect();
    assert!(marks.eq(replies.iter().map(|reply| reply.status == 403)), "{replies:#?}");
    replies.iter().filter(|reply| reply.status == 403).for_each(|reply| assert_has(&reply.problem(403), "read-only"));

    // A route that was wrongly marked as reading would have left an event.
    let page = server.control("POST", "/v1/admin/events").bearer(BOB).json("{}").send();
    assert_eq!(page.json()["events"], json!([]));
    assert_eq!(server.admits(&json!({"user": "u1"}), 9), 2);
    assert_has(&fails(server.command("ban user=u1 --for 1h").env("SLUICEGATE_ADMIN_TOKEN", BOB)), "read-only");
}

#[test]
fn an_event_names_the_token_and_a_declared_name_cannot_pass_for_one() {
    let server = with_file(both()).env("SLUICEGATE_ADMIN_TOKEN", SHARED).start();
    assert_eq!(who_bans(&server, ANN, "bob"), "ann (token, 127.0.0.1)");
    assert_eq!(who_bans(&server, SHARED, "ann"), "unverified: ann (127.0.0.1)");

    let without_names = launch("memory").env("SLUICEGATE_ADMIN_TOKEN", SHARED).start();
    assert_eq!(who_bans(&without_names, SHARED, "ann (token, 10.0.0.1)"), "ann token, 10.0.0.1 (127.0.0.1)");
}

#[test]
fn an_edit_revokes_and_adds_tokens_without_a_restart() {
    let server = with_file(format!("ann {ANN}")).start();
    assert_eq!([caller(&server, ANN).is_null(), caller(&server, BOB).is_null()], [false, true]);
    fs::write(server.path("tokens"), format!("bob {BOB}")).unwrap();
    wait_until("the new token works", || caller(&server, BOB)["name"] == "bob");
    assert_eq!(caller(&server, ANN), Value::Null);
}

#[test]
fn a_file_that_becomes_empty_broken_or_missing_lets_nobody_in_until_it_is_mended() {
    let server = with_file(both()).start();
    let broken = format!("{}carol {BOB} read-only", both());
    for (contents, cause) in
        [(Some(""), "holds no token"), (Some("ann "), "line 1"), (Some(&broken), "line 3"), (None, "cannot read")]
    {
        let path = server.path("tokens");
        contents.map_or_else(|| fs::remove_file(&path), |contents| fs::write(&path, contents)).unwrap();
        wait_until(cause, || caller(&server, ANN).is_null() && server.logs().contains(cause));
        assert_has(&server.admin("GET", "status", None).problem(401), "file of tokens");
        assert_eq!(caller(&server, "ann"), Value::Null);

        fs::write(&path, both()).unwrap();
        wait_until("the mended file is read", || caller(&server, ANN)["name"] == "ann");
    }
    assert!(!server.logs().contains("hush"), "{}", server.logs());
}

#[test]
fn a_file_works_however_an_editor_or_a_secret_store_saved_it() {
    let ann = json!({"name": "ann@example.com", "read_only": true});
    let nameless = json!({"name": null, "read_only": false});
    let latin_1 = [b"# caf\xe9\n", ANN.as_bytes()].concat();
    for (contents, expected) in [
        (ANN.into(), &nameless),
        (format!("\u{feff}{ANN}\r\n").into_bytes(), &nameless),
        (latin_1, &nameless),
        (format!("\u{feff}# all\r\n\r\n  ann@example.com\tRead_Only \t{ANN} # new\r\nbob {BOB}\r\n").into(), &ann),
        (format!("# all\rann@example.com readonly {BOB}\rann@example.com read-only {ANN}").into(), &ann),
    ] {
        assert_eq!(&caller(&with_file(&contents).start(), ANN), expected, "{}", String::from_utf8_lossy(&contents));
    }
}

#[test]
fn a_faulty_file_stops_the_start_and_the_error_shows_no_token() {
    let utf_16 = ANN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (contents, cause) in [
        ("# nobody\n".into(), "holds no token"),
        (format!("ann {ANN}\r\n\r\n{BOB}"), "line 3: a file with several tokens needs a name"),
        ("ann hush".into(), "line 1: a token has 16 characters"),
        (format!("{ANN} ann"), "line 1: the token seems to come first"),
        (format!("{ANN} support@example.com"), "line 1: the token seems to come first"),
        (format!("{} read-only hush-customer-support", "0123456789abcdef".repeat(2)), "the token seems to come first"),
        ("hush-hush-hush-hush support@example.com".into(), "line 1: the last word is like an email address"),
        (format!("SLUICEGATE_ADMIN_TOKEN={ANN}"), "line 1: it is like the setting of a variable"),
        (format!("# ours\nexport SLUICEGATE_ADMIN_TOKEN='{ANN}'"), "line 2: it is like the setting of a variable"),
        (format!("ann,{ANN}\nbob,{BOB}"), "line 1: put spaces between its words"),
        (format!("ann:{ANN}"), "line 1: put spaces between its words"),
        (format!("ann read-only;{ANN}"), "line 1: put spaces between its words"),
        (format!("read-only {ANN}"), "line 1: write `NAME TOKEN`"),
        (format!("{ANN} read-only"), "line 1: write `NAME TOKEN`"),
        (format!("ann viewer {ANN}"), "line 1: write `NAME TOKEN`"),
        (format!("ann: {ANN}"), "line 1: a token's name"),
        (format!("ann \"{ANN}\""), "line 1: write the token without quotes"),
        (format!("ann {ANN}é"), "line 1: a token goes in a header"),
        (format!("ann {ANN}\nbob read-only {ANN}"), "line 2: it has the same token as line 1"),
        (String::from_utf8(utf_16).unwrap(), "UTF-16"),
        (ANN.repeat(60_000), "larger than 1 MiB"),
    ] {
        let output = with_file(contents).fails();
        assert!(output.contains(cause) && output.contains(FILE) && !output.contains("hush"), "{cause}: {output}");
    }
    for (path, cause) in [(ANN, "No such file"), (".", "not a regular file")] {
        let output = launch("memory").env(FILE, path).fails();
        assert!(output.contains(cause) && !output.contains("hush"), "{output}");
    }
}

#[test]
fn a_file_opens_a_port_off_loopback_to_its_tokens() {
    let server = with_file(ANN).args(["--control", "0.0.0.0:0"]).start();
    succeeds(server.command("top").env(FILE, server.path("tokens")));
    assert!(!server.logs().contains("the admin API is closed"));
}

#[test]
fn a_command_will_not_choose_among_several_tokens_and_prefers_the_variable() {
    let server = with_file(both()).start();
    let mut top = server.command("top");
    assert_has(&fails(top.env(FILE, server.path("tokens"))), "several tokens");
    succeeds(top.env("SLUICEGATE_ADMIN_TOKEN", BOB));
}

#[test]
fn the_commands_of_the_control_page_work() {
    let [writing, using] = &blocks("docs/control.md", "sh")[..] else { panic!("the page has two scripts") };
    let server = launch("memory").env(FILE, "tokens").after_shell(writing).start();
    let script = using.replace(" sluicegate ", &format!(" '{}' ", env!("CARGO_BIN_EXE_sluicegate")));
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(server.path("")).env_remove("SLUICEGATE_ADMIN_TOKEN");
    let output = succeeds(shell.env("SLUICEGATE_CONTROL", server.control.to_string()));
    assert_has(&output, using.rsplit_once("# ... ").unwrap().1.trim());
}

#[test]
fn a_long_name_and_a_token_in_base64_or_in_words_are_no_mistakes() {
    let lines =
        [("eu1-k8s-prod2-s3-backup", "q7Rz+0aV/3kLx9Tb2mWc5A=="), ("billing-system-01", "four-plain-long-words")];
    let server = with_file(lines.map(|(name, token)| format!("{name} {token}\n")).concat()).start();
    lines.iter().for_each(|(name, token)| assert_eq!(caller(&server, token)["name"], *name));
}
