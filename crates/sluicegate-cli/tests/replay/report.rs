//! What the terminal and the HTML report show, and what they must not.

use super::*;

#[test]
fn the_report_is_one_page_with_both_plots_and_nothing_to_fetch() {
    let folder =
        Folder::new("limits.api.rate = '2/min'", visits("192.0.2.1", [0, 0, 0, 70]) + &visits("192.0.2.2", [5]));
    folder.text("--html report.html --baseline policy.toml");
    let page = folder.read("report.html");
    assert_has(&page, "<title>2027-03-01 00:00:00: 1 refused of 3</title>");
    assert_has(&page, "<title>1 in a window refuses 1 client</title>");
    assert_has(&page, "3/min spares all");
    assert_has(&page, "Compared with policy.toml");
    for unwanted in ["<script", "src=", "href=", "url(", "@import", "NaN", "\"inf"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn one_request_or_thousands_of_years_still_plot() {
    let at = |at_ms: u64| format!("{}\n", json!({"at_ms": at_ms, "attributes": {"ip": "192.0.2.1"}}));
    for trace in [at(0), at(0) + &at(221_876_927_999_999).repeat(2)] {
        let folder = Folder::new("limits.api.rate = '1/min'", trace);
        folder.text("--html report.html");
        let page = folder.read("report.html");
        assert!(page.len() < 20_000 && page.contains("<rect") && !page.contains("NaN"));
    }
}

#[test]
fn text_from_a_log_stays_text() {
    let trace = traced(0, json!({"user": "<script>alert(1)</script>\u{1b}[2J\n"})).repeat(2);
    let folder = Folder::new("limits.api = { per = 'user', rate = '1/min' }", trace);
    assert_has(&folder.text("--html report.html"), "user=<script>alert(1)</script>\u{fffd}[2J\u{fffd}  ");
    assert_has(&folder.read("report.html"), "user=&lt;script&gt;alert(1)&lt;/script&gt;");
}

#[test]
fn credentials_are_masked_everywhere() {
    let policy = "attributes.client.first_of = ['api_key', 'ip']\nlimits.api = { per = 'client', rate = '1/min' }";
    let folder = Folder::new(policy, logged(0, "192.0.2.1", "GET /?key=hunter2", 200).repeat(2))
        .with("old.toml", "limits.api.rate = '9/min'");
    let arguments = "--field api_key=query.key --baseline old.toml --html report.html";
    for shown in [folder.text(arguments), folder.json(arguments).to_string(), folder.read("report.html")] {
        assert_has(&shown, "api_key=sha256:f52fbd32b2b3");
        assert!(!shown.contains("hunter2"));
    }
}

#[test]
fn tables_list_the_top_clients_and_json_lists_all() {
    let log: String = (1..=12).map(|n| visits(&format!("192.0.2.{n}"), vec![0; n + 1])).collect();
    let folder = Folder::new("limits.api.rate = '1/min'", log);
    let text = folder.text("--top 2");
    assert!(
        text.contains("ip=192.0.2.11") && !text.contains("ip=192.0.2.10") && text.contains("and 10 more"),
        "{text}"
    );
    assert_eq!(labels(&folder.json("--top 2")["limits"][0]["refused_clients"]).len(), 12);
}
