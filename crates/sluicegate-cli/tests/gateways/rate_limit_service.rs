//! The rate limit service, asked directly. `through_envoy` checks that the messages are really Envoy's.

mod client;
#[path = "../../src/envoy/messages.rs"]
mod messages;

use prost::Message;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;

use self::client::{SERVICE, Service, descriptor};
use self::messages::Code::{self, Ok as Admit, OverLimit as Over};
use self::messages::{Descriptor, RateLimitOverride, RateLimitRequest, RateLimitResponse, Unit};
use crate::support::{Call, Sluicegate};

const USERS_AND_TENANTS: &str = r#"
    limits.user = { per = "user", rate = "10/hour" }
    limits.tenant = { per = "tenant", rate = "3/hour" }
"#;

fn user(hits_addend: Option<u64>) -> Descriptor {
    Descriptor { hits_addend, ..descriptor(&[("user", "u1")]) }
}

fn tenant(hits_addend: Option<u64>) -> Descriptor {
    Descriptor { hits_addend, ..descriptor(&[("tenant", "acme")]) }
}

fn user_at(requests_per_unit: u32, unit: Unit, unit_multiplier: Option<u32>) -> Descriptor {
    Descriptor {
        limit: Some(RateLimitOverride { requests_per_unit, unit: unit.into(), unit_multiplier }),
        ..user(None)
    }
}

/// Each status's code and what remains.
#[track_caller]
fn standing(reply: &RateLimitResponse) -> Vec<(Code, u32)> {
    let any_over = reply.statuses.iter().any(|status| status.code() == Over);
    assert_eq!(reply.overall_code(), if any_over { Over } else { Admit });
    reply.statuses.iter().map(|status| (status.code(), status.limit_remaining)).collect()
}

fn header<'a>(reply: &'a RateLimitResponse, name: &str) -> Option<&'a str> {
    let header = reply.response_headers_to_add.iter().find(|header| header.key == name)?;
    Some(str::from_utf8(&header.value).unwrap())
}

#[tokio::test]
async fn a_call_is_all_or_nothing_with_a_status_for_each_descriptor() {
    let service = Service::start(USERS_AND_TENANTS);
    let call = || [user(None), descriptor(&[("other", "x")]), tenant(None)];
    assert_eq!(standing(&service.call(2, call()).await.unwrap()), [(Admit, 8), (Admit, 0), (Admit, 1)]);
    let refusal = service.call(2, call()).await.unwrap();
    assert_eq!(standing(&refusal), [(Admit, 8), (Admit, 0), (Over, 1)]);
    assert!(refusal.statuses[1].current_limit.is_none());
    let wait = refusal.statuses[2].duration_until_reset.as_ref().unwrap();
    assert_eq!(header(&refusal, "retry-after").unwrap(), (wait.seconds + i64::from(wait.nanos > 0)).to_string());
    assert_eq!(standing(&service.ask(call()).await), [(Admit, 7), (Admit, 0), (Admit, 0)]);
}

#[tokio::test]
async fn a_counter_that_two_descriptors_reach_is_charged_once_at_the_larger_cost() {
    let service = Service::start(USERS_AND_TENANTS);
    let reply = service.call(2, [descriptor(&[("user", "u1"), ("path", "/a")]), user(Some(5))]).await.unwrap();
    assert_eq!(standing(&reply), [(Admit, 5), (Admit, 5)]);
}

#[tokio::test]
async fn a_check_alone_charges_nothing_and_refuses_the_call_once_nothing_is_left() {
    let service = Service::start(USERS_AND_TENANTS);
    assert_eq!(standing(&service.call(7, [tenant(Some(0))]).await.unwrap()), [(Admit, 3)]);
    assert_eq!(standing(&service.ask([user(None), tenant(Some(0))]).await), [(Admit, 9), (Admit, 3)]);
    assert_eq!(standing(&service.ask([tenant(Some(3))]).await), [(Admit, 0)]);
    assert_eq!(standing(&service.ask([user(None), tenant(Some(0))]).await), [(Admit, 9), (Over, 0)]);
    assert_eq!(standing(&service.ask([user(None)]).await), [(Admit, 8)]);
}

#[tokio::test]
async fn spent_hits_are_charged_in_their_unit_alone_even_in_debt() {
    let service = Service::start(
        r#"limits.calls = { per = "user", rate = "10/hour" }
           limits.tokens = { per = "user", unit = "tokens", rate = "100/hour", algorithm = "token-bucket" }"#,
    );
    let spent = [("user", "u1"), ("hits_unit", "Tokens"), ("hits_spent", "true")];
    for _ in 0..3 {
        assert_eq!(service.call(200, [descriptor(&spent)]).await.unwrap().overall_code(), Admit);
    }
    let refusal = service.ask([user(None)]).await;
    assert!(header(&refusal, "ratelimit").unwrap().contains(r#""calls";r=10"#), "{refusal:?}");
    let hours_of_debt = header(&refusal, "retry-after").unwrap().parse::<u32>().unwrap().div_ceil(3600);
    assert_eq!(hours_of_debt, 5);
}

#[tokio::test]
async fn the_domain_and_entries_are_attributes_in_their_normal_forms() {
    let service = Service::start(
        r#"limits.web = { when = { domain = "web", path = "/a", generic_key = "x,y" }, rate = "5/hour" }
           limits.elsewhere = { when = { domain = "other" }, rate = "0/hour" }"#,
    );
    for (address, path, remaining) in [("2001:db8::1", "/a?b", 4), ("2001:db8::2", "//A/", 3), ("192.0.2.1", "/a", 4)] {
        let entries = [("remote_address", address), ("path", path), ("generic_key", "x"), ("generic_key", "y")];
        assert_eq!(standing(&service.ask([descriptor(&entries)]).await), [(Admit, remaining)]);
    }
}

#[tokio::test]
async fn a_descriptors_own_rate_leaves_the_domains_counter_alone() {
    let service = Service::start(&format!("{USERS_AND_TENANTS}limits.all = {{ per = [], rate = '99/min' }}"));
    let cases = [(Unit::Minute, None, 60), (Unit::Second, Some(5), 5), (Unit::Month, None, 30 * 86_400)];
    for (unit, multiplier, seconds) in cases {
        let reply = service.ask([user_at(2, unit, multiplier)]).await;
        assert_eq!(header(&reply, "ratelimit-policy").unwrap(), format!(r#""user";q=2;w={seconds}, "all";q=99;w=60"#));
    }
    assert_eq!(standing(&service.ask([user_at(0, Unit::Hour, None)]).await), [(Over, 0)]);
}

#[tokio::test]
async fn a_status_never_misstates_a_window_or_wraps_a_count() {
    let rates = [
        ("7/s", 7, Unit::Second),
        ("7/min", 7, Unit::Minute),
        ("7/hour", 7, Unit::Hour),
        ("7/day", 7, Unit::Day),
        ("7/week", 7, Unit::Week),
        ("7/month", 7, Unit::Month),
        ("5000000000/year", u32::MAX, Unit::Year),
        ("20/5s", 20, Unit::Unknown),
        ("20/25h", 20, Unit::Unknown),
    ];
    let limit = |(number, (rate, ..)): (usize, &(&str, u32, Unit))| {
        format!("limits.l{number} = {{ per = 'k{number}', rate = '{rate}', algorithm = 'fixed-window' }}\n")
    };
    let service = Service::start(&rates.iter().enumerate().map(limit).collect::<String>());
    let reply = service.ask((0..rates.len()).map(|number| descriptor(&[(&format!("k{number}"), "x")]))).await;
    let stated = reply.statuses.iter().map(|status| status.current_limit.as_ref().unwrap());
    let stated: Vec<_> = stated.map(|limit| (limit.requests_per_unit, limit.unit())).collect();
    assert_eq!(stated, rates.map(|(_, amount, unit)| (amount, unit)));
    assert_eq!(reply.statuses[6].limit_remaining, u32::MAX);
}

#[tokio::test]
async fn a_blocked_client_is_over_the_limit_in_every_status() {
    let service = Service::start(&format!("block = {{ user = 'u1' }}\n{USERS_AND_TENANTS}"));
    assert_eq!(standing(&service.ask([tenant(None), user(None)]).await), [(Over, 0), (Over, 0)]);
}

#[tokio::test]
async fn a_bad_call_names_its_fault_and_charges_nothing() {
    let service = Service::start(USERS_AND_TENANTS);
    let keys: Vec<_> = (0..70).map(|number| format!("k{number}")).collect();
    let spent = |hits| Descriptor { hits_addend: Some(hits), ..descriptor(&[("user", "u1"), ("hits_spent", "true")]) };
    let faults = [
        (vec![Descriptor { is_negative_hits: true, ..user(Some(1)) }], "is_negative_hits"),
        (vec![user(Some(u64::MAX))], "10^12"),
        (vec![spent(u64::MAX)], "10^12"),
        (vec![spent(1), user(Some(u64::MAX))], "10^12"),
        (vec![user_at(1, Unit::Unknown, None)], "`unit`"),
        (vec![user_at(1, Unit::Year, Some(u32::MAX))], "366 days"),
        (vec![descriptor(&keys.iter().map(|key| (key.as_str(), "x")).collect::<Vec<_>>())], "64 attributes"),
        ((0..64).map(|_| user(None)).collect(), "64 descriptors"),
    ];
    for (descriptors, words) in faults {
        let status = service.call(0, [tenant(None)].into_iter().chain(descriptors)).await.unwrap_err();
        assert!(status.code() == tonic::Code::InvalidArgument && status.message().contains(words), "{status}");
    }
    assert_eq!(service.call(0, []).await.unwrap_err().code(), tonic::Code::InvalidArgument);
    assert_eq!(standing(&service.ask([user(None), tenant(None)]).await), [(Admit, 9), (Admit, 2)]);
}

#[tokio::test]
async fn the_token_guards_decisions_but_not_health() {
    let mut service = Service::launch(Sluicegate::with_policy(USERS_AND_TENANTS).env("SLUICEGATE_API_TOKEN", "secret"));
    for token in [None, Some("wrong")] {
        service.token = token;
        assert_eq!(service.call(0, [user(None)]).await.unwrap_err().code(), tonic::Code::Unauthenticated);
    }
    service.token = Some("secret");
    assert_eq!(standing(&service.ask([user(None)]).await), [(Admit, 9)]);
    for name in ["", SERVICE] {
        let health = service.health().check(HealthCheckRequest { service: name.into() }).await.unwrap();
        assert_eq!(health.get_ref().status(), ServingStatus::Serving);
    }
}

#[tokio::test]
async fn a_post_that_a_web_page_could_send_charges_nothing() {
    let service = Service::start(USERS_AND_TENANTS);
    let message = RateLimitRequest { descriptors: vec![user(None)], ..RateLimitRequest::default() }.encode_to_vec();
    let framed = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
    let url = format!("http://{}/{SERVICE}/ShouldRateLimit", service.server.grpc.unwrap());
    assert_eq!(Call::new("POST", &url).header("content-type", "text/plain").body(framed).send().status, 415);
    assert_eq!(standing(&service.ask([user(None)]).await), [(Admit, 9)]);
}

#[tokio::test]
async fn a_health_watch_sees_the_drain_and_does_not_hold_it_up() {
    let mut service = Service::launch(Sluicegate::with_rate("1/s").args(["--drain-timeout", "1h"]));
    let mut watch = service.health().watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    let mut next = async || {
        let message = tokio::time::timeout(test_servers::PATIENCE, watch.message()).await.unwrap();
        message.unwrap().map(|health| health.status())
    };
    assert_eq!(next().await, Some(ServingStatus::Serving));
    service.server.signal("TERM");
    assert_eq!([next().await, next().await], [Some(ServingStatus::NotServing), None]);
    assert!(tokio::task::spawn_blocking(move || service.server.process.wait()).await.unwrap().success());
}
