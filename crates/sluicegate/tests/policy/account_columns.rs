//! Which column of a file says whose each account is.

use sluicegate::{Limiter, Request};

use crate::support::{Engine, policy, with_accounts};

const POLICY: &str = "
    accounts.files = 'accounts.csv'
    limits.api = { per = 'customer_id', on_missing = 'shared', rate = { default = '6/min', pro = '60/min' } }";

fn limits(engine: &Engine, attribute: &str, value: &str) -> String {
    engine.capacities(&Request::new().with(attribute, value))
}

#[test]
fn the_only_column_that_can_name_an_account_does_so_wherever_it_stands() {
    let files = [
        "id,Customer ID,Tier\n1,c1,pro\n2,c2,free",
        "Created,Tier,Email,Customer ID\nMay,pro,a@x,c1\nMay,free,b@x,c2",
        "id,Customer ID,Tier,Invoice\n1,c1,pro,7\n2,c1,pro,8\n,c2,free,9",
        "id,Customer ID,Tier\n1,c1,pro\n2,,pro\n3,c2,free",
        "tier,customer_id\npro,c1\nfree,c2",
        "billing_day,customer_id,tier\n1,c1,pro\n1,c2,free",
    ];
    for file in files {
        let (_folder, policy) = with_accounts(POLICY, file);
        assert_eq!(policy.warnings(), [""; 0], "{file}");
        assert!(policy.describe_accounts()[0].contains("accounts by customer_id"), "{file}");
        let engine = Engine::new(policy);
        assert_eq!(["c1", "c2"].map(|id| limits(&engine, "customer_id", id)), ["api 60", "api 6"], "{file}");
    }
}

#[test]
fn the_calling_code_still_finds_an_account_by_a_first_column_that_the_policy_does_not_use() {
    for (rows, warnings) in [("u1,c1,pro\nu2,c2,free", 0), ("u1,c1,pro\nu2,c1,free", 1)] {
        let (_folder, policy) = with_accounts(POLICY, format!("user,customer_id,tier\n{rows}"));
        let said = policy.warnings();
        assert!(said.len() == warnings && said.iter().all(|line| line.contains("only by `user`")), "{said:?}");
        let engine = Engine::new(policy);
        assert_eq!(["u1", "u2"].map(|user| limits(&engine, "user", user)), ["api 60", "api 6"], "{rows}");
    }
}

#[test]
fn a_first_column_that_another_file_supplies_stays_a_link_in_the_chain() {
    let (folder, _) = with_accounts(POLICY, "org,customer_id,tier\no1,c1,pro");
    let [orgs, keys] = ["accounts.csv", "keys.csv"].map(|name| folder.path().join(name));
    std::fs::write(&keys, "api_key,org\nk1,o1").unwrap();
    let text = POLICY.replace("'accounts.csv'", &format!("[{orgs:?}, {keys:?}]"));
    let engine = Engine::new(policy(&format!("{text}\nattributes.api_key = {{ header = 'k', trust = 'accounts' }}")));
    assert_eq!([limits(&engine, "api_key", "k1"), limits(&engine, "customer_id", "c1")], ["api 60", "api 6"]);
}

#[test]
fn a_file_in_which_two_columns_could_name_the_account_must_start_with_one() {
    let text = format!("{POLICY}\nlimits.each = {{ per = 'user', rate = '1/s' }}");
    let (_folder, policy) = with_accounts(&text, "tier,customer_id,user\npro,c1,u1");
    assert!(Limiter::new(policy).unwrap_err().to_string().contains("start with the column"));
}
