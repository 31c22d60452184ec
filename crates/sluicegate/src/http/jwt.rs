//! Verifying bearer JWTs. A token that fails in any way is anonymous: we limit, and the app authenticates.

mod failures;
mod key;
mod key_set;
mod token;

use std::sync::Arc;

use serde_json::Value;

use self::failures::{Failure, Failures};
use self::key::Key;
use self::key_set::KeySet;
use self::token::Token;
use crate::policy::{JwtKey, JwtSettings};
use crate::{Error, Limiter, Policy};

#[derive(Clone)]
pub(super) struct Verifier {
    settings: JwtSettings,
    keys: Keys,
    failures: Arc<Failures>,
}

#[derive(Clone)]
enum Keys {
    One(Key),
    Fetched(Arc<KeySet>),
}

impl Verifier {
    /// Reads the policy's key. What `last` fetched from the same URL is kept.
    pub(super) fn open(policy: &Policy, limiter: &Limiter, last: Option<&Self>) -> Result<Option<Self>, Error> {
        let Some(settings) = policy.jwt.clone() else { return Ok(None) };
        let keys = match &settings.key {
            JwtKey::SecretEnv(name) => Keys::One(Key::secret_from_env(name)?),
            JwtKey::SecretFile(path) => Keys::One(Key::secret_from_file(path)?),
            JwtKey::PublicKeyFile(path) => Keys::One(Key::from_pem_file(path)?),
            JwtKey::JwksUrl(url) => match last.filter(|last| last.settings.key == settings.key) {
                Some(last) => last.keys.clone(),
                None => Keys::Fetched(KeySet::open(url.clone(), limiter.now_ms())?),
            },
        };
        Ok(Some(Self { settings, keys, failures: Arc::default() }))
    }

    /// The claims of a token that is signed, current and meant for us.
    pub(super) async fn claims(&self, text: &str, now_ms: u64) -> Option<Value> {
        // Anything else is some other kind of bearer token, such as an API key.
        if text.matches('.').count() != 2 {
            return None;
        }
        let verified = self.verify(text, now_ms).await;
        verified.inspect(|_| self.failures.note_success()).inspect_err(|failure| self.failures.note(*failure)).ok()
    }

    async fn verify(&self, text: &str, now_ms: u64) -> Result<Value, Failure> {
        let token = Token::parse(text).ok_or(Failure::Malformed)?;
        // The claims come first, since they cost less than a signature, and far less than a fetch.
        self.check(&token.claims, now_ms)?;
        let signed = match &self.keys {
            Keys::One(key) => key.signed(&token),
            Keys::Fetched(keys) => keys.signed(&token, now_ms).await,
        };
        signed.then_some(token.claims).ok_or(Failure::Signature)
    }

    /// The checks of RFC 7519, 4.1.
    fn check(&self, claims: &Value, now_ms: u64) -> Result<(), Failure> {
        let JwtSettings { issuer, audience, leeway, .. } = &self.settings;
        let (now, leeway) = (now_ms as f64 / 1000.0, leeway.as_secs_f64());
        let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= now + leeway);
        // Cognito's access tokens name the app only as their client.
        let meant_for = claims.get("aud").unwrap_or(&claims["client_id"]);
        let checks = [
            (Failure::Expired, claims["exp"].as_f64().is_some_and(|expiry| now < expiry + leeway)),
            (Failure::Early, claims.get("nbf").is_none_or(has_begun)),
            (Failure::Issuer, names_one_of(&claims["iss"], issuer)),
            (Failure::Audience, names_one_of(meant_for, audience)),
        ];
        checks.into_iter().try_for_each(|(failure, passed)| if passed { Ok(()) } else { Err(failure) })
    }
}

fn names_one_of(claim: &Value, wanted: &[String]) -> bool {
    let named = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    wanted.is_empty() || named.iter().any(|name| wanted.iter().any(|wanted| name == wanted))
}
