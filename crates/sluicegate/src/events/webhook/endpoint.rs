//! One signed request to the receiver, as <https://www.standardwebhooks.com> specifies it.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Request, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use ring::hmac;
use tokio::time::timeout;

use crate::https::{connector, root_cause};
use crate::policy::WebhookSettings;
use crate::shown::shown;
use crate::{Clock, Error, Event};

/// The least that the specification recommends.
const TIMEOUT: Duration = Duration::from_secs(15);
/// The specification's shortest secret.
const SECRET_BYTES: usize = 24;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
const SECRET_ADVICE: &str = "make one with `echo whsec_$(openssl rand -base64 32)`";

pub(super) struct Endpoint {
    url: Uri,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// More than one while the secret is being changed.
    keys: Vec<hmac::Key>,
}

pub(super) struct Failure {
    pub(super) cause: String,
    /// What the receiver asked for, or zero.
    pub(super) retry_after: Duration,
}

impl Endpoint {
    pub(super) fn new(WebhookSettings { url, secret_env }: &WebhookSettings) -> Result<Self, Error> {
        let keys = keys(&std::env::var(secret_env).unwrap_or_default()).map_err(|problem| {
            Error::policy(format!("events.secret_env: the variable {} {problem}; {SECRET_ADVICE}", shown(secret_env)))
        })?;
        let connector =
            connector(url).map_err(|error| Error::policy(format!("events.webhook_url: cannot set up TLS: {error}")))?;
        Ok(Self { url: url.clone(), client: Client::builder(TokioExecutor::new()).build(connector), keys })
    }

    /// All of the URL that may be logged.
    pub(super) fn host(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }

    pub(super) async fn post(&self, event: &Event) -> Result<(), Failure> {
        let failure = |cause| Failure { cause, retry_after: Duration::ZERO };
        let body = serde_json::to_string(event).expect("text keys make JSON");
        // A receiver holds this against its own clock, so it is the system's whatever the limiter's is.
        let sent_at = Clock::system().now_ms() / 1000;
        let request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, "sluicegate")
            .header("webhook-id", event.id())
            .header("webhook-timestamp", sent_at)
            .header("webhook-signature", signatures(&self.keys, event.id(), sent_at, &body))
            .body(Full::from(body))
            .map_err(|error| failure(error.to_string()))?;
        let (head, body) = timeout(TIMEOUT, self.client.request(request))
            .await
            .map_err(|_| failure(format!("it gave no answer in {} s", TIMEOUT.as_secs())))?
            .map_err(|error| failure(root_cause(&error)))?
            .into_parts();
        // The body means nothing to us, but reading it lets the connection be used again.
        drop(timeout(Duration::from_millis(100), Limited::new(body, 64 << 10).collect()).await);
        if head.status.is_success() {
            return Ok(());
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
        Err(Failure { cause: format!("it answered {}", head.status), retry_after })
    }
}

/// Secrets are separated by spaces. Each is in base64, after an optional `whsec_`.
fn keys(secrets: &str) -> Result<Vec<hmac::Key>, &'static str> {
    let key = |secret: &str| {
        let bytes = STANDARD_NO_PAD.decode(secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('='));
        let bytes =
            bytes.ok().filter(|bytes| !bytes.is_empty()).ok_or("does not hold `whsec_` and a secret in base64")?;
        if bytes.len() < SECRET_BYTES {
            tracing::warn!("the webhook's secret is under {SECRET_BYTES} bytes, and could be guessed; {SECRET_ADVICE}");
        }
        Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
    };
    let keys: Vec<_> = secrets.split_whitespace().map(key).collect::<Result<_, &str>>()?;
    if keys.is_empty() { Err("is not set") } else { Ok(keys) }
}

fn signatures(keys: &[hmac::Key], id: &str, sent_at: u64, body: &str) -> String {
    let signed = format!("{id}.{sent_at}.{body}");
    let signature = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, signed.as_bytes())));
    keys.iter().map(signature).collect::<Vec<_>>().join(" ")
}
