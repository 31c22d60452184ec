//! Connections for the requests that the limiter itself makes: for JWT keys, and to a webhook.

use std::error::Error;
use std::sync::Arc;

use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;

/// It trusts the system's certificates.
pub(crate) fn connector(url: &Uri) -> Result<HttpsConnector<HttpConnector>, Box<dyn Error>> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider that is built in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = if url.scheme_str() == Some("https") {
        HttpsConnectorBuilder::new().with_provider_and_native_roots(provider)?
    } else {
        // Plain HTTP must work on a machine with no certificates.
        let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(rustls::RootCertStore::empty());
        HttpsConnectorBuilder::new().with_tls_config(config.with_no_client_auth())
    };
    Ok(builder.https_or_http().enable_http1().build())
}

/// What went wrong at the bottom, such as "connection refused". The errors above it only say that a request failed.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
