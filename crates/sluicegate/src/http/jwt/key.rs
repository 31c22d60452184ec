//! One key, and whether it signed a token.
//!
//! `jsonwebtoken` reads keys, and `ring` checks signatures. The former's own backends are left off: it
//! panics when two crates in one program choose different ones.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind};
use ring::hmac;
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

use super::token::Token;
use crate::Error;
use crate::http::sources::any_base64;

#[derive(Clone)]
pub(super) struct Key {
    pub(super) id: Option<String>,
    material: DecodingKey,
}

impl Key {
    pub(super) fn secret_from_env(name: &str) -> Result<Self, Error> {
        let secret = std::env::var_os(name).unwrap_or_default();
        Self::secret(secret.as_encoded_bytes())
            .ok_or_else(|| Error::policy(format!("jwt.secret_env: set the variable {name} to the secret")))
    }

    /// The line end that an editor or `echo` leaves is not part of the secret.
    pub(super) fn secret_from_file(path: &Path) -> Result<Self, Error> {
        let bytes = read("secret_file", path)?;
        let line = bytes.strip_suffix(b"\r\n").or_else(|| bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
        Self::secret(line).ok_or_else(|| Error::policy(format!("jwt.secret_file: {} is empty", path.display())))
    }

    pub(super) fn from_pem_file(path: &Path) -> Result<Self, Error> {
        let pem = read("public_key_file", path)?;
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        // The RSA reader takes a private key too, and makes of it a key that verifies nothing.
        let is_private = String::from_utf8_lossy(&pem).contains("PRIVATE KEY");
        match readers.iter().find_map(|read| read(&pem).ok()) {
            Some(material) if !is_private => Ok(Self { id: None, material }),
            _ => Err(Error::policy(format!(
                "jwt.public_key_file: {} must be an RSA, EC or Ed25519 public key in PEM, as `openssl pkey -pubout` writes",
                path.display()
            ))),
        }
    }

    /// `None` for a key that is not for signatures, or is a secret, which anyone could read where it was published.
    pub(super) fn from_jwk(mut published: Value) -> Option<Self> {
        respell_numbers(&mut published);
        let jwk: Jwk = serde_json::from_value(published).ok()?;
        let material = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = jwk.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
        (signs && material.family() != AlgorithmFamily::Hmac).then(|| Self { id: jwk.common.key_id.clone(), material })
    }

    pub(super) fn signed(&self, token: &Token<'_>) -> bool {
        // Otherwise a token could have a public key used as an HMAC secret.
        if token.algorithm.family() != self.material.family() {
            return false;
        }
        let Token { message, signature, .. } = token;
        let bytes = self.material.try_get_as_bytes().unwrap_or_default();
        let secret = |hash| hmac::verify(&hmac::Key::new(hash, bytes), message, signature);
        let public = |scheme: &'static dyn VerificationAlgorithm| {
            UnparsedPublicKey::new(scheme, bytes).verify(message, signature)
        };
        let rsa = |scheme: &'static RsaParameters| match self.material.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                RsaPublicKeyComponents { n, e }.verify(scheme, message, signature)
            }
            DecodingKeyKind::SecretOrDer(_) => public(scheme),
        };
        let verified = match token.algorithm {
            Algorithm::HS256 => secret(hmac::HMAC_SHA256),
            Algorithm::HS384 => secret(hmac::HMAC_SHA384),
            Algorithm::HS512 => secret(hmac::HMAC_SHA512),
            Algorithm::RS256 => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => rsa(&signature::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => rsa(&signature::RSA_PSS_2048_8192_SHA512),
            Algorithm::ES256 => public(&signature::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => public(&signature::ECDSA_P384_SHA384_FIXED),
            Algorithm::EdDSA => public(&signature::ED25519),
            _ => return false,
        };
        verified.is_ok()
    }

    fn secret(bytes: &[u8]) -> Option<Self> {
        Some(Self { id: None, material: DecodingKey::from_secret(bytes).ok()? })
    }
}

/// Writes a key's numbers as RFC 7518 asks. Issuers also publish them padded with `=`, in the standard alphabet, with a
/// sign byte in front, or with a coordinate's leading zeros dropped.
fn respell_numbers(jwk: &mut Value) {
    let width = match jwk["crv"].as_str() {
        Some("P-256" | "Ed25519") => 32,
        Some("P-384") => 48,
        _ => 0,
    };
    for name in ["n", "e", "x", "y"] {
        let Some(bytes) = jwk[name].as_str().and_then(|text| any_base64(text.as_bytes())) else { continue };
        let digits: Vec<u8> = bytes.into_iter().skip_while(|byte| *byte == 0).collect();
        let zeros = vec![0; usize::saturating_sub(width, digits.len())];
        jwk[name] = URL_SAFE_NO_PAD.encode([zeros, digits].concat()).into();
    }
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path)
        .map_err(|error| Error::policy(format!("jwt.{setting}: cannot read {}: {error}", path.display())))
}
