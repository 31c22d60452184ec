//! What nginx, Caddy and Traefik wrote for one `POST /login?next=%2F` with an API key, and the flags for other fields.

use super::*;

/// It refuses only a request that was read in full, and is keyed by the API key if that was found.
const POLICY: &str = r#"
    attributes.client.first_of = ["api_key", "ip"]
    limits.login = { when = { method = "POST", path = "/login" }, per = "client", rate = "1/hour" }
    limits.refunded = { rate = "1/hour", refund_on = [401] }
"#;

fn replay_twice(file: &str, arguments: &str) -> Value {
    let log = fs::read(support::repository("crates/sluicegate-cli/tests/replay/logs").join(file)).unwrap();
    Folder::new(POLICY, log.repeat(2)).json(arguments)
}

#[test]
fn each_servers_log_gives_the_time_address_request_and_status() {
    for (file, time, skipped) in [
        ("nginx.txt", "19:39:51", 0),
        ("nginx.jsonl", "19:39:51", 0),
        ("traefik.txt", "19:39:50", 0),
        ("traefik.jsonl", "19:39:42.998", 0),
        // Caddy's own messages go to the same stream.
        ("caddy.jsonl", "19:39:51.17", 4),
    ] {
        let summary = replay_twice(file, "");
        assert_eq!(
            (counts(&summary), &summary["from"]),
            ([2, 1, skipped], &json!(format!("2026-12-25T{time}Z"))),
            "{file}"
        );
        assert_eq!(labels(&summary["limits"][0]["refused_clients"]), ["ip=127.0.0.1"], "{file}");
        assert_eq!(summary["limits"][1]["refused"], 0, "{file}");
    }
}

#[test]
fn a_flag_maps_a_logged_header_to_an_attribute() {
    let fields =
        [("nginx", "http_x_api_key"), ("caddy", "request.headers.x-api-key"), ("traefik", "request_X-Api-Key")];
    for (server, field) in fields {
        let summary = replay_twice(&format!("{server}.jsonl"), &format!("--field api_key={field}"));
        assert_eq!(labels(&summary["limits"][0]["refused_clients"]), ["api_key=sha256:6ab9f1eb8f7d"], "{server}");
    }
}

#[test]
fn a_field_that_no_line_has_is_reported() {
    assert_eq!(
        replay_twice("nginx.jsonl", "--field api_key=x_key")["notes"],
        json!(["No line has the field `x_key`."])
    );
}

#[test]
fn flags_read_any_json_log_with_its_costs() {
    let line = |tokens: Value, code| {
        format!(
            "{}\n",
            json!({"when": "2027-03-01 09:30:00", "org": {"id": 7}, "res.code": code, "usage": {"tokens": tokens}})
        )
    };
    let log = [
        line(json!(90), 500),
        line(json!("60"), 200),
        line(json!(40.0), 200),
        line(json!(-1), 200),
        line(json!(1), 200),
    ];
    let folder = Folder::new(
        "limits.t = { per = 'tenant', unit = 'tokens', rate = '100/min', refund_on = '5xx' }",
        log.concat(),
    );
    assert_has(&folder.error(""), "--field time=FIELD");
    let summary =
        folder.json("--field time=when --field status=res.code --field tenant=org.id --cost tokens=usage.tokens");
    assert_eq!((counts(&summary), labels(&summary["limits"][0]["refused_clients"])), ([4, 1, 1], vec!["tenant=7"]));
}

#[test]
fn addresses_are_grouped_as_the_gate_groups_them() {
    let addresses = ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "2001:DB8:0:1::2", "192.0.2.2"];
    let summary =
        Folder::new("limits.api.rate = '1/min'", addresses.map(|address| visits(address, [0])).concat()).json("");
    assert_eq!(labels(&summary["limits"][0]["refused_clients"]), ["ip=192.0.2.1", "ip=2001:db8::/56"]);
}
