//! A JWT, taken apart but not yet believed.

use jsonwebtoken::Algorithm;
use serde::Deserialize;
use serde_json::Value;

use crate::http::sources::any_base64;

pub(super) struct Token<'a> {
    pub(super) algorithm: Algorithm,
    pub(super) key_id: Option<String>,
    pub(super) claims: Value,
    /// What was signed.
    pub(super) message: &'a [u8],
    pub(super) signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: Algorithm,
    kid: Option<String>,
}

impl<'a> Token<'a> {
    /// Some issuers pad the parts. And an app that takes a respelled signature must not find its user unlimited.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (message, signature) = text.rsplit_once('.')?;
        let (header, claims) = message.split_once('.')?;
        let Header { alg, kid } = serde_json::from_slice(&any_base64(header.as_bytes())?).ok()?;
        Some(Self {
            algorithm: alg,
            key_id: kid,
            claims: serde_json::from_slice(&any_base64(claims.as_bytes())?).ok()?,
            message: message.as_bytes(),
            signature: any_base64(signature.as_bytes())?,
        })
    }
}
