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
    browser.sees("#health", "Healthy");
    browser.submit("#query", "acme");
    browser.sees("#usage", "Credit left: 0 Period: 2");
    browser.click("#credit summary");
    browser.submit("#grant-id", "inv_1");
    browser.submit("#grant-amount", "1.5");
    browser.sees("#granted", "amount cannot be `1.5`");
    browser.submit("#grant-amount", "30");
    browser.sees("#granted", "Granted 30, until the server restarts.");
    server.spend("acme", 10);
    browser.submit("#grant-amount", "30");
    browser.sees("#granted", "Nothing was added");
    browser.sees("#usage", "quota 20 of 10 requests");
    browser.sees("#usage", "Credit left: 20");
    assert_eq!(browser.evaluate("document.querySelector('#usage .meter rect').getAttribute('width')"), "50%");
    browser.sees("#event-list", "grant under quota by dashboard");

    browser.submit("#query", "tenant=acme tier=top");
    browser.sees("#usage", "Has room quota 20 requests, unlimited Credit left: 20");
    browser.submit("#query", "tenant=new tier=prepaid");
    browser.sees("#usage .pill", "Refused until it has credit");
}

#[test]
fn it_shows_a_report_and_saves_it_only_if_it_is_whole() {
    let (redis, downloads) = (Redis::start(), tempfile::tempdir().unwrap());
    let server = metered(&redis.url());
    server.spend("<b>acme</b>", 13);
    let browser = open(&server);
    browser.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": downloads.path()}));
    browser.sees("#report", "Usage report");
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
