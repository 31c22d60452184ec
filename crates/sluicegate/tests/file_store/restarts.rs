//! What the next limiter on a file finds.

use std::fs;
use std::time::Duration;

use sluicegate::{Account, Policy, Request, Settlement};

use crate::{API_KEY, MINUTE, POLICY, Place, check, login, used, user};

#[tokio::test]
async fn a_restart_keeps_each_algorithms_count_with_accounts_and_bans() {
    let place = Place::new();
    place.fill().await;
    place.assert_filled(&place.open(POLICY));
    // Neither the cap nor a limit's place in the policy is part of a counter's key.
    place.clock.set(crate::START);
    let changed = POLICY.replace("[limits]", "store.max_memory = '1MiB'\n[limits]\nnew = { per = 'x', rate = '1/s' }");
    place.assert_filled(&place.open(&changed));
}

/// Never make `format-1.db` again: a release has written such files.
#[test]
fn a_file_of_format_1_is_read() {
    let place = Place::new();
    fs::write(&place.file, include_bytes!("format-1.db")).unwrap();
    place.assert_filled(&place.open(POLICY));
}

#[tokio::test]
async fn the_file_is_private_and_holds_no_credential() {
    let place = Place::new();
    place.fill().await;
    let policy = "limits.api = { per = 'token', rate = '5/day' }";
    assert!(check(&place.open(policy), &Request::new().with("token", API_KEY)).allowed());
    let text = String::from_utf8_lossy(&fs::read(&place.file).unwrap()).into_owned();
    assert!(text.contains("account:api_key:") && !text.contains("hunter2"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&place.file).unwrap()) & 0o777, 0o600);
}

#[tokio::test]
async fn what_is_taken_back_stays_so() {
    let place = Place::new();
    place.fill().await;
    let limiter = place.open(POLICY);
    let decision = check(&limiter, &user("bob").cost(50).reserve());
    limiter.flush().await.unwrap();
    assert!(limiter.settle(decision.ticket().unwrap(), &Settlement::new().cost(5)).await.unwrap());
    assert!(limiter.accounts().delete("api_key", API_KEY).await.unwrap());
    assert!(!limiter.accounts().delete("api_key", API_KEY).await.unwrap());
    limiter.unban(&login("guesser").with("user", "mallory")).await.unwrap();
    limiter.reset_limit(&user("ann"), "quota").await.unwrap();
    drop(limiter);

    let limiter = place.open(POLICY);
    assert_eq!([used(&limiter, &user("bob")), used(&limiter, &user("ann"))], [[5; 4], [37, 37, 17, 0]]);
    assert_eq!(limiter.accounts().get("api_key", API_KEY), None);
    assert!(check(&limiter, &login("guesser").with("user", "mallory")).allowed());
}

#[tokio::test]
async fn a_restart_frees_slots_and_lets_estimates_stand() {
    let (place, request) = (Place::new(), user("ann").with("job", "export").cost(9).reserve());
    let decision = check(&place.open(POLICY), &request);
    let limiter = place.open(POLICY);
    assert!(!limiter.settle(decision.ticket().unwrap(), &Settlement::new().cost(0)).await.unwrap());
    assert_eq!(used(&limiter, &request), [9, 9, 9, 9, 0]);
}

#[tokio::test]
async fn accounts_and_bans_are_on_disk_when_their_calls_return() {
    let (place, copy) = (Place::new(), Place::new());
    let limiter = place.open(POLICY);
    assert!(limiter.accounts().durable());
    limiter.ban("user", "lapsed", Duration::from_secs(1)).await.unwrap();
    place.pass(MINUTE);
    limiter.ban("user", "mallory", Duration::from_secs(60)).await.unwrap();
    limiter.accounts().set("user", "ann", Account::new().with("tier", "pro")).await.unwrap();
    fs::copy(&place.file, &copy.file).unwrap();

    // The copy's clock is still at the start, when the first ban would be in force had it not been pruned.
    let after_a_crash = copy.open(POLICY);
    assert_eq!(["lapsed", "mallory"].map(|name| check(&after_a_crash, &user(name)).allowed()), [true, false]);
    assert_eq!(after_a_crash.accounts().get("user", "ann"), Some(Account::new().with("tier", "pro")));
}

#[test]
fn a_second_limiter_is_refused_unless_it_shares_the_store() {
    let place = Place::new();
    let first = place.open(POLICY);
    assert!(place.try_open(POLICY).unwrap_err().to_string().contains("store.db is in use by another process"));
    let other = "limits.other = { per = 'user', rate = '5/day' }";
    let guest = first.sharing_store(other.parse().unwrap()).unwrap();
    drop(first);
    assert!(check(&guest, &user("ann")).allowed());
    drop(guest);
    assert_eq!(used(&place.open(other), &user("ann")), [1]);
}

#[test]
fn a_path_starts_from_the_policys_folder_unless_it_is_given_apart() {
    let place = Place::new();
    let file = place.file.with_file_name("policy.toml");
    fs::write(&file, format!("store.url = 'file:store.db'\n{POLICY}")).unwrap();
    let policy = Policy::from_file(&file).unwrap();
    assert_eq!(policy.describe_store(), format!("file:{}", place.file.display()));

    let described = |url| policy.clone().with_store(url).map(|policy| policy.describe_store());
    for (url, words) in [("FILE:a%20b.db", "file:a%20b.db"), ("file:///a%20b.db", "file:/a b.db"), ("memory", "memory")]
    {
        assert_eq!(described(url).unwrap(), words);
    }
    for url in ["file:", "file://store.db", "file:data/", "file:a\0b"] {
        assert!(described(url).unwrap_err().to_string().starts_with("write `file:` and a file's path"), "{url}");
    }
}
