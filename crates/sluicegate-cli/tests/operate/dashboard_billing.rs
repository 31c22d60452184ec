//! Grants and reports on the dashboard, in a real browser.

use serde_json::{Value, json};
use test_servers::{Redis, wait_until};

use crate::dashboard::open;
use crate::grants::metered;
use crate::reports::{add_tenants, lose_a_meter};

#[test]
fn it_grants_credit_once_and_shows_it_in_the_clients_usage() {
    let server = metered("memory");
    server.spend("acme", 10);
    let browser = open(&server);
    browser.submit("#query", "acme");
    browser.sees("[data-limit=quota]", "Credit left: 0 · Period: 2");
    browser.click("[data-action=grant]");
    browser.fill("[name=grant]", "inv_1");
    browser.submit("[name=amount]", "1.5");
    browser.sees("#dialog", "mount cannot be 1.5");
    browser.submit("[name=amount]", "30");
    browser.sees("#outcome", "Granted 30, until the server restarts.");
    server.spend("acme", 10);
    browser.click("[data-action=grant]");
    browser.fill("[name=grant]", "inv_1");
    browser.submit("[name=amount]", "30");
    browser.sees("#outcome", "Nothing was added");
    browser.sees("#client-limits", "quota 20 of 10 requests");
    browser.sees("#client-limits", "Credit left: 20");
    let filled = "document.querySelector('[data-limit=quota] .meter rect').getAttribute('width')";
    assert_eq!(browser.evaluate(filled), "50%");
    browser.sees("#days", "10 included 10 credit 0 overage");
    assert_eq!(browser.evaluate("document.querySelector('#days path.credit').getBBox().height"), 50);
    browser.sees("#client-events", "dashboard (127.0.0.1) granted credit to tenant=acme under quota");

    browser.go_to(&format!("http://{}/#/client?tenant=acme&tier=top", server.control));
    browser.sees("[data-limit=quota]", "quota for tenant=acme 20 requests, unlimited");
    server.cli("account set tenant=new tier=prepaid");
    browser.submit("#query", "new");
    browser.sees("#verdict", "Refused by quota until it has credit. Waiting will not help.");
}

#[test]
fn it_shows_a_report_and_saves_it_only_if_it_is_whole() {
    let (redis, downloads) = (Redis::start(), tempfile::tempdir().unwrap());
    let server = metered(&redis.url());
    server.spend("<b>acme</b>", 13);
    let browser = open(&server);
    browser.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": downloads.path()}));
    browser.click("#report-link");
    browser.submit("#report-period", "current");
    browser.sees("#report-rows", "<b>acme</b> 2");
    browser.sees("#report-rows", " 13 10 0 3");

    add_tenants(&server, 1500);
    browser.submit("#report-period", "current");
    browser.sees("#report-rows", "These are only 50 rows.");
    browser.click("#report-download");
    browser.sees("#report-rows", "The whole report is in quota-current.csv.");
    let (file, csv) = (downloads.path().join("quota-current.csv"), server.cli("report --limit quota --csv"));
    wait_until("the file is saved", || std::fs::read_to_string(&file).is_ok_and(|saved| saved == csv));
    assert_eq!(browser.errors(), [] as [Value; 0]);

    lose_a_meter(&redis);
    browser.click("#report-download");
    browser.sees(
        "#report-rows",
        "could not be finished, so none of it is given: the report lacks usage of 1 of its clients",
    );
    assert_eq!(downloads.path().read_dir().unwrap().count(), 1);
    browser.submit("#report-period", "lats");
    browser.sees("#report-rows", "`period` cannot be `lats`");
}
