//! Attributes from a verified bearer JWT.
//!
//! `signed.json` holds public keys, with a token for each algorithm that Node's `crypto` signed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD as BASE64};
use ring::hmac;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde::Deserialize;
use serde_json::{Value, json};
use sluicegate::http::HttpLimiter;
use sluicegate::{Limiter, Policy};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use crate::support::{App, Call, Log, NOW, get};

const SECRET: &str = "a secret of thirty-two bytes, or more";

#[derive(Deserialize)]
struct Signed {
    pem: String,
    jwk: Value,
    tokens: BTreeMap<String, String>,
}

fn signed() -> Vec<Signed> {
    serde_json::from_str(include_str!("signed.json")).unwrap()
}

fn policy(settings: &str) -> String {
    format!(
        "jwt = {{ {settings} }}
         attributes.user.jwt = 'sub'
         attributes.tier.jwt = 'https://example.com/plan'
         attributes.tenant.jwt = 'org.id'
         attributes.client.first_of = ['user', 'ip']
         limits.api = {{ per = 'client', rate = {{ default = '1/min', pro = '2/min' }} }}"
    )
}

fn file(contents: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    file
}

fn naming(setting: &str, file: &NamedTempFile) -> String {
    format!("{setting} = '{}'", file.path().display())
}

fn token<S: AsRef<[u8]>>(header: Value, claims: Value, sign: impl Fn(&[u8]) -> S) -> String {
    let message = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
    format!("{message}.{}", BASE64.encode(sign(message.as_bytes())))
}

fn hs256(secret: &str, claims: Value) -> String {
    token(json!({"alg": "HS256"}), claims, |message| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), message)
    })
}

fn current() -> Value {
    json!({"sub": "u1", "exp": NOW + 3600})
}

fn bearing(token: &str) -> Call {
    get("/").header("authorization", format!("Bearer {token}"))
}

async fn is_verified(app: &App, token: &str) -> bool {
    app.attribute("user", bearing(token)).await.is_some()
}

#[tokio::test]
async fn claims_pick_the_counter_and_the_tier_and_a_forgery_is_anonymous() {
    let secret = file(&format!("{SECRET}\r\n"));
    let app = App::new(&policy(&naming("secret_file", &secret)));
    let claims = json!({"sub": "u1", "exp": NOW + 60, "https://example.com/plan": "pro", "org": {"id": 7}});
    let (genuine, forged) = (hs256(SECRET, claims.clone()), hs256("a guess", claims));
    assert_eq!(
        app.statuses([&forged, "a.b.c", "", &genuine, &genuine, &genuine].map(bearing)).await,
        [200, 429, 429, 200, 200, 429]
    );
    assert_eq!(app.attribute("tenant", bearing(&genuine)).await.unwrap(), "7");
    assert_eq!(app.send(bearing(&forged).header("authorization", format!("Bearer {genuine}"))).await.status, 400);
    assert!(!is_verified(&app, &token(json!({"alg": "none"}), current(), |_| "")).await);
    assert!(!format!("{:?}", app.http).contains(SECRET));
}

#[tokio::test]
async fn expiry_start_issuer_and_audience_are_checked() {
    let secret = file(SECRET);
    let app =
        App::new(&policy(&(naming("secret_file", &secret) + ", issuer = 'us', audience = 'api', leeway = '10s'")));
    let cases = [
        ("exp", json!(NOW - 9), true),
        ("exp", json!(NOW - 10), false),
        ("exp", json!(null), false),
        ("nbf", json!(NOW + 10), true),
        ("nbf", json!(NOW + 11), false),
        ("nbf", json!("soon"), false),
        ("iss", json!("them"), false),
        ("iss", json!(null), false),
        ("aud", json!(["web", "api"]), true),
        ("aud", json!(["web"]), false),
        ("aud", json!(null), false),
    ];
    for (claim, value, verified) in cases {
        let mut claims = json!({"sub": "u1", "exp": NOW + 60, "iss": "us", "aud": "api"});
        claims[claim] = value.clone();
        assert_eq!(is_verified(&app, &hs256(SECRET, claims)).await, verified, "{claim}: {value}");
    }
    assert!(!is_verified(&app, &hs256(SECRET, json!(["not an object"]))).await);
}

/// An app whose tokens are signed with `SECRET`.
fn trusting(rest: &str) -> App {
    let secret = file(SECRET);
    App::new(&format!("jwt.{}\n{rest}", naming("secret_file", &secret)))
}

fn claiming(mut claims: Value) -> Call {
    claims["exp"] = json!(NOW + 60);
    bearing(&hs256(SECRET, claims))
}

#[tokio::test]
async fn a_path_leads_through_claims_with_dots_in_their_names_and_into_lists() {
    let claims = json!({"https://x.io/jwt": {"org.v2": {"id": 7}}, "realm": {"roles": ["a", "b"]}, "none": []});
    let cases = [
        ("'https://x.io/jwt.org.v2.id'", Some("7")),
        ("['https://x.io/jwt', 'org.v2', 'id']", Some("7")),
        ("'realm.roles'", Some("a")),
        ("'realm.roles.1'", Some("b")),
        ("'none'", None),
    ];
    for (path, value) in cases {
        let app = trusting(&format!("attributes.a.jwt = {path}\nlimits.api.rate = '1/s'"));
        assert_eq!(app.attribute("a", claiming(claims.clone())).await.as_deref(), value, "{path}");
    }
}

#[tokio::test]
async fn a_list_of_groups_gives_the_best_tier_among_them() {
    let rates = "{ default = '1/min', gold = '2/s', pro = '5/min', trial = '0/min' }";
    let app = trusting(&format!("attributes.tier.jwt = 'cognito:groups'\nlimits.api.rate = {rates}"));
    let cases = [(json!(["eu", "Pro"]), "5"), (json!(["pro", "gold", "trial"]), "2"), (json!(["eu", "trial"]), "0")];
    for (groups, limit) in cases {
        let reply = app.send(claiming(json!({"cognito:groups": groups}))).await;
        assert_eq!(reply.header("x-ratelimit-limit"), Some(limit), "{groups}");
    }
}

#[tokio::test]
async fn each_condition_on_a_list_is_met_by_any_of_its_items() {
    let app = trusting(
        "attributes.role.jwt = 'roles'
         limits.bots = { when.role.like = 'bot-*', rate = '9/min' }
         limits.people = { unless.role = 'admin', rate = '9/min' }",
    );
    let cases = [
        (json!(["a", "bot-1", "admin"]), r#""bots";q=9;w=60"#),
        (json!(["a", "bot-1"]), r#""bots";q=9;w=60, "people";q=9;w=60"#),
        (json!("a\u{1f}admin"), r#""people";q=9;w=60"#),
    ];
    for (roles, limits) in cases {
        assert_eq!(app.send(claiming(json!({"roles": roles}))).await.header("ratelimit-policy"), Some(limits));
    }
}

#[tokio::test]
async fn a_claim_that_is_an_object_brings_one_warning() {
    let (log, app) = (Log::start(), trusting("attributes.org.jwt = 'org'\nlimits.api.rate = '9/s'"));
    app.statuses((0..2).map(|_| claiming(json!({"org": {"id": 7}})))).await;
    log.assert_one(&["`org`", "object"]);
}

#[tokio::test]
async fn a_token_with_no_audience_may_name_its_client_instead() {
    let app = trusting("jwt.audience = 'app'\nattributes.user.jwt = 'sub'\nlimits.api.rate = '1/s'");
    let cases = [
        (json!({"sub": "u1", "client_id": "app"}), true),
        (json!({"sub": "u1", "client_id": "other"}), false),
        (json!({"sub": "u1", "client_id": "app", "aud": "other"}), false),
    ];
    for (claims, verified) in cases {
        assert_eq!(app.attribute("user", claiming(claims.clone())).await.is_some(), verified, "{claims}");
    }
}

#[tokio::test]
async fn tokens_that_all_fail_bring_one_warning_and_an_odd_one_brings_none() {
    let (log, app) = (Log::start(), trusting("jwt.issuer = 'us'\nlimits.api.rate = '1/s'"));
    app.statuses((0..3).map(|_| claiming(json!({"iss": "them"})))).await;
    log.assert_one(&["anonymous", "`issuer`"]);

    let forged = || bearing(&hs256("a guess", json!({"iss": "us", "exp": NOW + 60})));
    app.statuses([claiming(json!({"iss": "us"})), forged(), bearing("an-api-key")]).await;
    assert_eq!(log.take(), [""; 0]);
    app.statuses((0..50).map(|_| forged())).await;
    log.assert_one(&["anonymous", "no key"]);
}

#[tokio::test]
async fn keys_and_signatures_count_in_any_spelling_of_base64() {
    for Signed { mut jwk, tokens, .. } in signed() {
        let sign_bytes = if jwk["kty"] == "OKP" { 0 } else { 2 };
        for name in ["n", "e", "x", "y"] {
            let Some(bytes) = jwk[name].as_str().map(|text| BASE64.decode(text).unwrap()) else { continue };
            jwk[name] = STANDARD.encode([vec![0; sign_bytes], bytes].concat()).into();
        }
        let (app, token) = (Issuer::start(json!([jwk])).await.app(), tokens.values().next().unwrap());
        until(async || is_verified(&app, token).await).await;
        assert!(is_verified(&app, &format!("{token}==")).await);
    }
}

#[tokio::test]
async fn a_public_key_verifies_its_own_tokens_and_no_others() {
    for key in signed() {
        let pem = file(&key.pem);
        let issuer = Issuer::start(json!([key.jwk])).await;
        for app in [App::new(&policy(&naming("public_key_file", &pem))), issuer.app()] {
            until(async || is_verified(&app, key.tokens.values().next().unwrap()).await).await;
            for (algorithm, token) in signed().iter().flat_map(|any| &any.tokens) {
                assert_eq!(is_verified(&app, token).await, key.tokens.contains_key(algorithm), "{algorithm}");
                let mut parts: Vec<_> = token.split('.').map(str::to_owned).collect();
                parts[1] = BASE64.encode(current().to_string());
                assert!(!is_verified(&app, &parts.join(".")).await, "{algorithm}");
            }
            assert!(!is_verified(&app, &hs256(&key.pem, current())).await);
        }
    }
}

#[tokio::test]
async fn a_key_that_cannot_be_used_is_an_error_and_a_reload_keeps_the_last() {
    let (secret, empty) = (file(SECRET), file("\n"));
    let app = App::new(&policy(&naming("secret_file", &secret)));
    let cases = [
        ("secret_env = 'SLUICEGATE_TEST_UNSET'".to_owned(), "set the variable SLUICEGATE_TEST_UNSET"),
        (naming("secret_file", &empty), "is empty"),
        (naming("public_key_file", &secret), "public key in PEM"),
    ];
    for (settings, words) in cases {
        let bad: Policy = policy(&settings).parse().unwrap();
        let error = HttpLimiter::new(Limiter::new(bad.clone()).unwrap()).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains(SECRET), "{error}");
        assert!(app.http.set_policy(bad.clone()).is_err());
        app.http.limiter().set_policy(bad).unwrap();
        assert!(is_verified(&app, &hs256(SECRET, current())).await);
    }

    std::fs::write(&secret, "the next secret").unwrap();
    app.http.set_policy(policy(&naming("secret_file", &secret)).parse().unwrap()).unwrap();
    assert!(is_verified(&app, &hs256("the next secret", current())).await);
    assert!(!is_verified(&app, &hs256(SECRET, current())).await);
}

#[tokio::test]
async fn a_secret_can_come_from_the_environment() {
    let app = App::new(&policy("secret_env = 'CARGO_PKG_NAME'"));
    assert!(is_verified(&app, &hs256(env!("CARGO_PKG_NAME"), current())).await);
}

#[tokio::test]
async fn a_key_set_is_followed_as_it_rotates() {
    let ((old_key, old), (new_key, new)) = (ed25519(1), ed25519(2));
    let published_secret = json!({"kty": "oct", "k": BASE64.encode(SECRET)});
    let issuer = Issuer::start(json!([{"kty": "unknown"}, published_secret, old_key])).await;
    let app = issuer.app();
    until(async || is_verified(&app, &old).await).await;
    assert!(!is_verified(&app, &hs256(SECRET, current())).await);

    issuer.publish(json!([old_key, new_key]));
    until(async || is_verified(&app, &new).await).await;
    issuer.publish(json!([new_key]));
    app.pass_ms(300_000);
    until(async || !is_verified(&app, &old).await).await;
}

#[tokio::test]
async fn invented_keys_do_not_flood_the_issuer_and_its_failure_loses_no_key() {
    let (key, genuine) = ed25519(1);
    let issuer = Issuer::start(json!([key])).await;
    let app = issuer.app();
    until(async || is_verified(&app, &genuine).await).await;
    issuer.publish(json!("out of order"));
    let before = issuer.fetches.load(Ordering::SeqCst);
    for seed in 2..40 {
        assert!(!is_verified(&app, &ed25519(seed).1).await);
    }
    until(async || issuer.fetches.load(Ordering::SeqCst) == before + 1).await;
    app.http.set_policy(policy(&issuer.setting).parse().unwrap()).unwrap();
    assert!(is_verified(&app, &genuine).await);
    assert_eq!(issuer.fetches.load(Ordering::SeqCst), before + 1);
}

#[tokio::test]
async fn an_issuer_that_never_answers_makes_callers_anonymous() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let app = App::new(&policy(&format!("jwks_url = 'http://{}/keys'", silent.local_addr().unwrap())));
    assert_eq!(app.statuses([bearing(&ed25519(1).1), get("/")]).await, [200, 429]);
}

/// A public key named after its seed, and a token that it signed.
fn ed25519(seed: u8) -> (Value, String) {
    let pair = Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap();
    let key = json!({"kty": "OKP", "crv": "Ed25519", "kid": seed.to_string(), "x": BASE64.encode(pair.public_key())});
    (key, token(json!({"alg": "EdDSA", "kid": seed.to_string()}), current(), |message| pair.sign(message)))
}

async fn until(condition: impl AsyncFn() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), polling).await.unwrap();
}

/// A server that publishes a key set.
struct Issuer {
    setting: String,
    keys: Arc<Mutex<Value>>,
    fetches: Arc<AtomicUsize>,
}

impl Issuer {
    async fn start(keys: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let setting = format!("jwks_url = 'http://{}/keys'", listener.local_addr().unwrap());
        let issuer = Self { setting, keys: Arc::new(Mutex::new(keys)), fetches: Arc::default() };
        let (keys, fetches) = (issuer.keys.clone(), issuer.fetches.clone());
        let publish = async move || {
            fetches.fetch_add(1, Ordering::SeqCst);
            json!({"keys": *keys.lock().unwrap()}).to_string()
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(publish)).into_future());
        issuer
    }

    fn app(&self) -> App {
        App::new(&policy(&self.setting))
    }

    fn publish(&self, keys: Value) {
        *self.keys.lock().unwrap() = keys;
    }
}
