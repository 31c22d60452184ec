//! The examples of `docs/billing.md`, in order, with stand-ins for the webhook's receiver and for Stripe.

use std::process::Command;

use jiff::{Timestamp, ToSpan};
use sluicegate::{Clock, Limiter, Request};
use test_servers::{Receiver, wait_until};

use crate::docs::blocks;
use crate::support::Sluicegate;
use crate::{assert_has, succeeds};

const PAGE: &str = "docs/billing.md";

#[track_caller]
fn aimed_at(receiver: &Receiver, host: &str, text: &str) -> String {
    assert_has(text, host);
    text.replace(host, &format!("http://127.0.0.1:{}", receiver.port()))
}

/// Each line's words, but for times and waits, which depend on the day.
fn timeless(text: &str) -> Vec<Vec<&str>> {
    let is_time =
        |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with(['Z', 'd', 'h', 'm', 's']);
    let words = |line| str::split(line, [' ', ',']).filter(|word| !word.is_empty() && !is_time(word)).collect();
    text.lines().map(words).collect()
}

/// Leaves a store's file as a server would that had run at this time.
#[tokio::main(flavor = "current_thread")]
async fn use_the_quota_at(time: Timestamp, policy: &str) {
    let clock = Clock::manual(time.as_millisecond() as u64);
    let limiter = Limiter::with_clock(policy.parse().unwrap(), clock).unwrap();
    for (tenant, cost) in [("globex", 100_777), ("initech", 5), ("no customer", 100_001)] {
        let request = Request::new().with("tenant", tenant).with("tier", "pro").cost(cost);
        assert!(limiter.check(&request).await.unwrap().allowed());
    }
    limiter.flush().await.unwrap();
}

#[test]
fn the_page_leads_from_a_plan_to_stripes_meter_events() {
    let (webhook, stripe, folder) = (Receiver::start(0), Receiver::start(0), tempfile::tempdir().unwrap());
    let policy = aimed_at(&webhook, "https://billing.example.com", &blocks(PAGE, "toml").concat());
    let policy = policy.replace("file:", &format!("file:{}/", folder.path().display()));
    let month = Timestamp::now().strftime("%Y-%m-01T00:00:00Z").to_string().parse::<Timestamp>().unwrap();
    use_the_quota_at(month - 48.hours(), policy.split("[events]").next().unwrap());
    let server = Sluicegate::with_policy(&policy).file("customers.json", blocks(PAGE, "json").concat());
    let server = server.env("WEBHOOK_SECRET", crate::webhooks::SECRET).start();

    let shell = |script: &str| {
        let script = script.replace("127.0.0.1:8081", &server.control.to_string());
        let script = format!("sluicegate() {{ '{}' \"$@\"; }}\n{script}", env!("CARGO_BIN_EXE_sluicegate"));
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(server.path("")).env("no_proxy", "*").env("STRIPE_KEY", "sk_test");
        succeeds(shell.env("SLUICEGATE_CONTROL", server.control.to_string()))
    };
    let mut scripts = blocks(PAGE, "sh");
    let sender = aimed_at(&stripe, "https://api.stripe.com", &scripts.pop().unwrap());
    let output = shell(&scripts.concat());
    for line in timeless(&blocks(PAGE, "text").concat()) {
        assert!(timeless(&output).contains(&line), "{line:?} is not in:\n{output}");
    }
    let is_warning = |body: &str| body.contains(r#""percent":80"#) && body.contains("acme");
    wait_until("the warning is posted", || webhook.posts().iter().any(|post| is_warning(&post.body)));

    shell(&sender);
    shell(&sender);
    let start = month.in_tz("UTC").unwrap().checked_sub(1.month()).unwrap().timestamp().as_second();
    let time = month.as_second() - 1;
    let event = format!(
        "event_name=api_overage&identifier=quota-globex-{start}-{time}&timestamp={time}\
         &payload[stripe_customer_id]=cus_Globex&payload[value]=777"
    );
    assert_eq!(stripe.posts().into_iter().map(|post| post.body).collect::<Vec<_>>(), [event]);
}
