//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! Accounts, from code and from a file.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;
use sluicegate::{Account, Limiter, Policy, Rate, Request};

use super::{left, limiter};

const POLICY: &str = "limits.api = { per = 'tenant', rate = { default = '1/min', pro = '5/min' } }";

#[test]
fn an_account_is_built_or_read_from_json() {
    let (rate, end) = ("9/min".parse::<Rate>().unwrap(), SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000));
    let account = Account::new().with("tier", "pro").rate("api", rate).rates_expire(end).billing_day("15").unwrap();
    assert_eq!(account.attributes().collect::<Vec<_>>(), [("tier", "pro")]);
    assert_eq!(account.rates().collect::<Vec<_>>(), [("api", rate)]);

    let written = json!({
        "attributes": {"tier": "pro"}, "rates": {"api": "9/min"}, "rates_expire": "2030-01-01", "billing_day": 15,
    });
    for json in [written, json!(account)] {
        assert_eq!(serde_json::from_value::<Account>(json).unwrap(), account);
    }
    assert!(Account::default().billing_day("32").is_err());
}

#[tokio::test]
async fn accounts_chain_and_are_listed_and_deleted() {
    let (limiter, pro) = (limiter(POLICY), Account::new().with("tier", "pro"));
    let accounts = limiter.accounts();
    accounts.set("api_key", "k1", Account::new().with("tenant", "acme")).await.unwrap();
    accounts.set("tenant", "acme", pro.clone()).await.unwrap();
    accounts.set("tenant", "globex", Account::new()).await.unwrap();
    assert_eq!(left(&limiter, &Request::new().with("api_key", "k1")).await, [5]);
    assert_eq!(accounts.attributes(), ["api_key", "tenant"]);
    assert!(!accounts.durable());

    let acme = accounts.find("tenant", "acme").unwrap();
    assert_eq!((&*acme.attribute, &*acme.label, acme.from_file, &acme.account), ("tenant", "acme", false, &pro));
    assert_eq!(accounts.get("tenant", &acme.id), Some(pro));
    let all = accounts.list("tenant", None, 10).unwrap();
    assert!(all.len() == 2 && all.contains(&acme));
    assert_eq!(accounts.list("tenant", Some(&all[0].id), 10).unwrap(), all[1..]);

    assert!(accounts.delete("tenant", "acme").await.unwrap() && !accounts.delete("tenant", "acme").await.unwrap());
    assert_eq!(accounts.get("tenant", "acme"), None);
}

#[tokio::test]
async fn a_policy_file_brings_its_account_files() {
    let folder = tempfile::tempdir().unwrap();
    let [policy_file, account_file] = ["policy.toml", "tenants.csv"].map(|name| folder.path().join(name));
    fs::write(&policy_file, format!("accounts.files = ['tenants.csv']\n{POLICY}")).unwrap();
    fs::write(&account_file, "tenant,tier,rates.api,rates_expire,billing_day\nacme,pro,7/min,2999-01-01,15\n").unwrap();

    let policy = Policy::from_file(&policy_file).unwrap();
    assert_eq!(policy.files().collect::<Vec<_>>(), [&policy_file, &account_file]);
    let limiter = Limiter::new(policy).unwrap();
    assert!(limiter.accounts().find("tenant", "acme").unwrap().from_file);
    assert_eq!(left(&limiter, &Request::new().with("tenant", "acme")).await, [7]);
}
