//! The keys published at a JWKS URL, followed as they rotate. While a fetch fails, the last good keys stay.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::{StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use jsonwebtoken::AlgorithmFamily;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::key::Key;
use super::token::Token;
use crate::{Error, https};

/// Keys this old are fetched again, behind the next request, so that one which was withdrawn stops counting.
const MAX_AGE_MS: u64 = 300_000;
/// The least time between the fetches that unknown keys cause, so that invented tokens cannot flood the issuer.
const PAUSE_MS: u64 = 5_000;
/// How long after a fetch starts a request with an unknown key still waits for it.
const PATIENCE: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_BYTES: usize = 1 << 20;

type FetchError = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct KeySet {
    url: Uri,
    client: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
    keys: ArcSwap<Vec<Key>>,
    schedule: Mutex<Schedule>,
}

#[derive(Default)]
struct Schedule {
    fetched_ms: Option<u64>,
    missed_ms: Option<u64>,
    latest: Option<Fetch>,
}

#[derive(Clone)]
struct Fetch {
    started: Instant,
    /// Closed when the fetch is over.
    running: watch::Receiver<()>,
}

impl KeySet {
    pub(super) fn open(url: Uri, now_ms: u64) -> Result<Arc<Self>, Error> {
        let connector = https::connector(&url)
            .map_err(|error| Error::policy(format!("jwt.jwks_url: cannot set up TLS: {error}")))?;
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        let set = Arc::new(Self { url, client, keys: ArcSwap::default(), schedule: Mutex::default() });
        set.refresh(now_ms, false);
        Ok(set)
    }

    pub(super) async fn signed(self: &Arc<Self>, token: &Token<'_>, now_ms: u64) -> bool {
        if let Some(signed) = self.judge(token) {
            self.refresh(now_ms, false);
            return signed;
        }
        if let Some(Fetch { started, mut running }) = self.refresh(now_ms, true) {
            let _ = timeout_at(started + PATIENCE, running.changed()).await;
        }
        self.judge(token).unwrap_or(false)
    }

    /// `None` if a newer set of keys might say otherwise.
    fn judge(&self, token: &Token<'_>) -> Option<bool> {
        if token.algorithm.family() == AlgorithmFamily::Hmac {
            return Some(false);
        }
        let keys = self.keys.load();
        let mut candidates =
            keys.iter().filter(|key| key.id.is_none() || token.key_id.is_none() || key.id == token.key_id);
        let is_named = token.key_id.is_some() && keys.iter().any(|key| key.id == token.key_id);
        let signed = candidates.any(|key| key.signed(token));
        (signed || is_named).then_some(signed)
    }

    /// Starts a fetch if one is due, and gives the one in progress.
    fn refresh(self: &Arc<Self>, now_ms: u64, missed: bool) -> Option<Fetch> {
        let mut schedule = self.schedule.lock();
        if let Some(fetch) = schedule.latest.as_ref().filter(|fetch| fetch.running.has_changed().is_ok()) {
            return Handle::try_current().is_ok().then(|| fetch.clone());
        }
        let is_past = |time: Option<u64>, span: u64| time.is_none_or(|time| time.abs_diff(now_ms) >= span);
        if !(is_past(schedule.fetched_ms, MAX_AGE_MS) || missed && is_past(schedule.missed_ms, PAUSE_MS)) {
            return None;
        }
        let runtime = Handle::try_current().ok()?;
        let (done, running) = watch::channel(());
        let set = self.clone();
        runtime.spawn(async move {
            set.update().await;
            drop(done);
        });
        schedule.fetched_ms = Some(now_ms);
        schedule.missed_ms = if missed { Some(now_ms) } else { schedule.missed_ms };
        Some(schedule.latest.insert(Fetch { started: Instant::now(), running }).clone())
    }

    async fn update(&self) {
        match timeout(FETCH_TIMEOUT, self.fetch()).await.unwrap_or_else(|_| Err("it did not answer in time".into())) {
            Ok(keys) => self.keys.store(Arc::new(keys)),
            Err(error) => {
                let cause = https::root_cause(&*error);
                // The query may hold a credential.
                let (host, path) = (self.url.host().unwrap_or_default(), self.url.path());
                let known = self.keys.load().len();
                tracing::warn!("cannot fetch the JWT keys at {host}{path}: {cause}; {known} known keys stay in use");
            }
        }
    }

    async fn fetch(&self) -> Result<Vec<Key>, FetchError> {
        #[derive(Deserialize)]
        struct Published {
            keys: Vec<serde_json::Value>,
        }

        let request = http::Request::get(&self.url).header(ACCEPT, "application/json").header(USER_AGENT, "sluicegate");
        let response = self.client.request(request.body(Empty::new())?).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("it answered {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), MAX_BYTES).collect().await?.to_bytes();
        let published: Published = serde_json::from_slice(&body)?;
        // A key of a kind that we do not know must not spoil the others (RFC 7517, 5).
        let keys: Vec<_> = published.keys.into_iter().filter_map(Key::from_jwk).collect();
        if keys.is_empty() { Err("it lists no public key for signatures".into()) } else { Ok(keys) }
    }
}
