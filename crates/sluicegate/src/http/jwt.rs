//! Verifying bearer JWTs. A token that fails in any way is anonymous: we limit, and the app authenticates.

mod key;
mod key_set;

use std::sync::Arc;

use serde_json::Value;

use self::key::{Key, Token};
use self::key_set::KeySet;
use crate::policy::{JwtKey, JwtSettings};
use crate::{Error, Limiter, Policy};

#[derive(Clone)]
pub(super) struct Verifier {
    settings: JwtSettings,
    keys: Keys,
    /// For its clock.
    limiter: Limiter,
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
        Ok(Some(Self { settings, keys, limiter: limiter.clone() }))
    }

    /// The claims of a token that is signed, current and meant for us.
    pub(super) async fn claims(&self, text: &str) -> Option<Value> {
        let token = Token::parse(text)?;
        let now_ms = self.limiter.now_ms();
        // The claims come first, since they cost less than a signature, and far less than a fetch.
        let claims = jsonwebtoken::dangerous::insecure_decode_claims(text).ok()?;
        if let Err(claim) = self.check(&claims, now_ms) {
            tracing::debug!("a JWT is anonymous because of its `{claim}` claim");
            return None;
        }
        let signed = match &self.keys {
            Keys::One(key) => key.signed(&token),
            Keys::Fetched(keys) => keys.signed(&token, now_ms).await,
        };
        if !signed {
            tracing::debug!("a JWT is anonymous because no key of the policy signed it");
        }
        signed.then_some(claims)
    }

    /// The error is the claim at fault (RFC 7519, 4.1).
    fn check(&self, claims: &Value, now_ms: u64) -> Result<(), &'static str> {
        let JwtSettings { issuer, audience, leeway, .. } = &self.settings;
        let (now, leeway) = (now_ms as f64 / 1000.0, leeway.as_secs_f64());
        let checks = [
            ("exp", claims["exp"].as_f64().is_some_and(|expiry| now < expiry + leeway)),
            ("nbf", claims.get("nbf").is_none_or(|start| start.as_f64().is_some_and(|start| start <= now + leeway))),
            ("iss", names_one_of(&claims["iss"], issuer)),
            ("aud", names_one_of(&claims["aud"], audience)),
        ];
        checks.into_iter().try_for_each(|(claim, passed)| if passed { Ok(()) } else { Err(claim) })
    }
}

fn names_one_of(claim: &Value, wanted: &[String]) -> bool {
    let named = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    wanted.is_empty() || named.iter().any(|name| wanted.iter().any(|wanted| name == wanted))
}
