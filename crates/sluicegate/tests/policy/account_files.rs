//! Account files, as spreadsheets and billing systems export them.

use futures_util::FutureExt;
use serde_json::{Value, json};
use sluicegate::{Limiter, Request};

use crate::support::{Engine, with_accounts};

const POLICY: &str = "
    attributes.api_key = { header = 'x-api-key', trust = 'accounts' }
    accounts.files = 'accounts.csv'
    limits.api = { per = 'tenant', rate = { default = '60/min', pro = '600/min' } }
    limits.exports = { per = 'tenant', concurrency = 2 }";
const CLEAN: &str = "api_key,tenant,tier\nkey-1,acme,pro\nkey-2,hobby,\n";
/// The SHA-256 of `abc`, from FIPS 180-2.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[track_caller]
fn load(file: &str) -> Engine {
    Engine::new(with_accounts(POLICY, file).1)
}

#[track_caller]
fn account(file: &str) -> Value {
    json!(load(file).limiter.accounts().get("api_key", "key-1").expect(file))
}

fn limits(engine: &Engine, key: &str) -> String {
    engine.capacities(&Request::new().with("api_key", key))
}

#[track_caller]
fn error(file: impl AsRef<[u8]>) -> String {
    let (folder, policy) = with_accounts(POLICY, file);
    let message = Limiter::new(policy).unwrap_err().to_string();
    message.strip_prefix(folder.path().join("accounts.csv").to_str().unwrap()).expect(&message).to_owned()
}

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let all = |file: &str| load(file).limiter.accounts().list("api_key", None, 10).unwrap();
    let saved = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n,,,\n\n  \n"),
        CLEAN.replace("api_key,tenant,tier", "API Key, Tenant ,TIER"),
        CLEAN.replace("api_key", "apiKey").replace("hobby,", "hobby"),
        CLEAN.replace("hobby,", "hobby,NULL").replace("key-1", "\u{a0}key-1 "),
        format!("\u{feff}{}", CLEAN.trim_end()),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Customers, December\nTenant,all\n# Exported 2026-12-01, by billing, in full\n,,\n{CLEAN}"),
        format!("{CLEAN}# Added later\nTotal,2,\n"),
        format!("{CLEAN}{CLEAN}"),
        "\u{feff}\"api_key\",\"tenant\",\"tier\"\n\"key-1\", \"acme\", \"pro\"\n\"key-2\",\"hobby\",\"\"".into(),
        "tier,tenant,api_key\npro,acme,key-1\n,hobby,key-2".into(),
        ",api_key,tenant,tier\n0,key-1,acme,pro\n1,key-2,hobby,".into(),
    ];
    assert_eq!(all(CLEAN).len(), 2);
    assert_eq!(account(CLEAN), json!({"attributes": {"tenant": "acme", "tier": "pro"}}));
    for file in saved {
        assert_eq!(all(&file), all(CLEAN), "{file}");
    }
}

#[test]
fn other_columns_are_kept_as_attributes_and_reported_as_unused() {
    let file = "api_key;tenant;Postal Address\nkey-1;\"Acme;\u{a0}Inc\";\"1 High St,\n\"\"Mill\"\"\"\n";
    let expected = json!({"tenant": "Acme; Inc", "postal_address": "1 High St,\n\"Mill\""});
    assert_eq!(account(file)["attributes"], expected);
    let described = with_accounts(POLICY, file).1.describe_accounts().concat();
    assert!(described.ends_with("by api_key, with tenant; the policy does not use postal_address"), "{described}");
}

#[test]
fn a_file_may_be_a_bare_list_of_keys_or_have_none_yet() {
    assert_eq!(account("Keys in use\napi_key\nkey-1\n"), json!({"attributes": {}}));
    assert!(load("api_key,tenant\n").limiter.accounts().attributes().is_empty());
}

#[test]
fn keys_may_be_given_as_digests_which_are_not_themselves_keys() {
    let files = [
        format!("api_key_sha256,tenant\n{ABC},acme"),
        format!("API key (SHA-256),tenant\n{},acme", ABC.to_uppercase()),
        format!("tenant,sha256(api_key)\nacme,\\x{ABC}"),
        format!("api_key,tenant\nsha256:{ABC},acme"),
    ];
    for file in files {
        let engine = load(&file);
        assert_eq!(limits(&engine, "abc"), "api 60, exports 2", "{file}");
        assert_eq!(limits(&engine, ABC) + &limits(&engine, &format!("sha256:{ABC}")), "", "{file}");
    }
    assert_eq!(limits(&load(&format!("api_key,tenant\n{ABC},acme")), ABC), "api 60, exports 2", "a key in hex");
}

#[test]
fn an_accounts_own_rates_last_until_they_expire() {
    for heading in ["rates.api", "API rate", "rate:api", "api_limit"] {
        let engine =
            load(&format!("api_key,tenant,{heading},rates.exports,Rates Expire\nk,a,\"1,000/min\",5,2027-02-01"));
        engine.set_time("2027-01-31T23:59:59.999Z");
        assert_eq!(limits(&engine, "k"), "api 1000, exports 5");
        engine.advance(1);
        assert_eq!(limits(&engine, "k"), "api 60, exports 2");
    }
}

#[test]
fn dates_are_read_in_every_spelling_that_has_one_meaning() {
    let days = ["2027-01-31", "2027/1/31", "31/01/2027", "1/31/2027", "31.01.2027", "31 Jan 2027", "31-JAN-2027"];
    let more_days = ["January 31st, 2027", "31st January 2027", "20270131", "1801353600", "1801353600000"];
    let times = ["2027-01-31T09:30:00Z", "2027-01-31 09:30:00 UTC", "2027-01-31 15:00:00+05:30", "1/31/2027 9:30"];
    let more_times = ["2027-01-31 10:30:00 +0100", "2027-01-31 09:30:00.000+00", "Jan 31, 2027, 9:30 AM"];
    let groups = [([&days[..], &more_days].concat(), "00:00"), ([&times[..], &more_times].concat(), "09:30")];
    for (spellings, time) in groups {
        for date in spellings {
            let account = account(&format!("api_key;rates_expire;billing_day\nkey-1;{date};{date}"));
            assert_eq!(account["rates_expire"], format!("2027-01-31T{time}:00Z"), "{date}");
            assert_eq!(account["billing_day"], "--01-31", "{date}");
        }
    }
    assert_eq!(account("api_key,rates_expire\nkey-1,01.02.2027")["rates_expire"], "2027-02-01T00:00:00Z");
    for day in ["2", "02", "2nd", "2.0", "2E+00"] {
        assert_eq!(account(&format!("api_key,Billing Day\nkey-1,{day}"))["billing_day"], 2);
    }
}

#[test]
fn an_ambiguous_date_follows_the_files_other_dates_if_they_agree() {
    let file = |others: &str| format!("api_key,rates_expire,billing_day\nkey-1,01/02/2027\nkey-2,{others}");
    assert_eq!(account(&file("13/02/2027 9:30"))["rates_expire"], "2027-02-01T00:00:00Z");
    assert_eq!(account(&file("2027-01-31,02/13/2027"))["rates_expire"], "2027-01-02T00:00:00Z");
    for others in ["2027-01-31,31", "13/02/2027,02/13/2027"] {
        assert!(error(file(others)).contains("either way round"), "{others}");
    }
}

#[test]
fn a_bad_row_is_named_with_its_cause_and_without_its_key() {
    let long = format!("hunter2,{}", "a".repeat(4097));
    let cases = [
        ("hunter2,acme,hunter2", "column `rates.api`: this is not a rate; write an amount and a window"),
        ("hunter2,acme,5/M", "write `min` or `month`"),
        ("hunter2,acme,5/month", "fixed-window"),
        ("hunter2,acme,,01/02/2027", "column `rates_expire`: the day and the month could be either way round"),
        ("hunter2,acme,,46418", "write one such as 2027-01-31"),
        ("hunter2,acme,,2027-02-30", "not a date"),
        ("hunter2,acme,,,32", "column `billing_day`: this is not a billing day; write 1 to 31"),
        ("hunter2,acme,,,,extra", "more cells than the header"),
        ("hunter2;acme", "separate its cells with ','"),
        ("hunter2,\"acme", "never closed"),
        ("hunter2,#N/A", "column `tenant`: this is a spreadsheet's error"),
        (",hunter2", "column `api_key`: the cell is empty"),
        ("sha256:hunter2,acme", "64 hex digits"),
        ("1.23457E+15,acme", "format the column as text"),
        ("hunter2-first,other", "row 3 has the same `api_key` with other values"),
        (&long, "over 4096 bytes"),
    ];
    for (row, cause) in cases {
        for end in ["\n", "\r\n", "\r"] {
            let header = "api_key,tenant,rates.api,rates_expire,billing_day";
            let message = error(["Title", header, "hunter2-first,acme", "", row, "last,acme"].join(end));
            assert!(message.starts_with(", row 5: ") && message.contains(cause), "{row}: {message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

#[test]
fn a_bad_header_is_named_with_its_cause() {
    let wide = format!("api_key{}", (0..64).map(|n| format!(",c{n}")).collect::<String>());
    let cases = [
        ("", ": there is no header row"),
        ("hunter2,acme,pro\n", ": there is no header row"),
        ("hunter2,acme,pro\nk,tenant,pro\n", ": there is no header row"),
        ("api_key,tier,Tier", ", row 1: two columns are `tier`"),
        ("api_key,rates.apj", ", row 1: the column `rates.apj` names no limit of the policy; "),
        ("api_key,tenant_sha256", ", row 1: only the first column may be `tenant_sha256`"),
        ("billing_day,tier", ", row 1: start with the column that says whose each account is"),
        (&wide, ", row 1: a file may have 64 columns"),
    ];
    for (file, start) in cases {
        assert!(error(file).starts_with(start), "{file}: {}", error(file));
    }
    assert!(error(b"api_key,tenant\nk,caf\xe9").starts_with(", row 2: this is not UTF-8 text; save the file as"));
}

#[test]
fn a_row_of_endless_cells_meets_the_bound_and_endless_empty_lines_do_not() {
    for row in [",".repeat(3 << 20), "é".repeat(3 << 20)] {
        let message = error(format!("{CLEAN}{row}\n"));
        assert!(message.starts_with(", row 4: ") && message.contains("64 columns"), "{message}");
    }
    assert_eq!(account(&CLEAN.replacen('\n', &"\n".repeat(3 << 20), 1)), account(CLEAN));
}

#[test]
fn a_missing_huge_or_bad_file_leaves_the_last_good_accounts_in_force() {
    let (folder, policy) = with_accounts(POLICY, CLEAN);
    let (path, limiter) = (folder.path().join("accounts.csv"), Limiter::new(policy.clone()).unwrap());
    let reload_error = || limiter.set_policy(policy.clone()).unwrap_err().to_string();

    std::fs::write(&path, "api_key,tenant\nkey-1,other\n,oops").unwrap();
    assert!(reload_error().contains("row 3"));
    std::fs::File::create(&path).unwrap().set_len((1 << 30) + 1).unwrap();
    assert!(reload_error().contains("over 1 GiB"));
    std::fs::remove_file(&path).unwrap();
    assert!(reload_error().starts_with("cannot read the account file"));

    let decision = limiter.check(&Request::new().with("api_key", "key-1")).now_or_never().unwrap().unwrap();
    assert_eq!(decision.limits().next().unwrap().limit(), 600);
}
