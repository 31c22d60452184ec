//! TLS to Redis: whom to trust, and what to advise when a handshake fails.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::failure::Failure;
use crate::policy::StoreSettings;

/// Checks a server's certificate as a browser would, but also takes one that `ca_file` itself holds.
#[derive(Debug)]
struct Verifier {
    is_on: bool,
    roots: Arc<RootCertStore>,
    in_ca_file: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The system's authorities, unless the settings have no use for them. They are slow to load.
pub(super) fn system_roots(settings: &StoreSettings) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if settings.tls_verify && settings.ca_file.is_none() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    roots.into()
}

/// Reads the files that the settings name.
pub(super) fn client(settings: &StoreSettings, mut roots: Arc<RootCertStore>) -> Result<TlsConnector, String> {
    let mut in_ca_file = Vec::new();
    if let Some(path) = &settings.ca_file {
        in_ca_file = certificates("ca_file", path)?;
        for certificate in &in_ca_file {
            Arc::make_mut(&mut roots).add(certificate.clone()).map_err(unusable("ca_file", path))?;
        }
    }
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
    let provider = rustls::crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier {
            is_on: settings.tls_verify,
            roots,
            in_ca_file,
            algorithms,
        }));
    let config = match (&settings.cert_file, &settings.key_file) {
        (Some(chain), Some(path)) => {
            let key = PrivateKeyDer::from_pem_file(path).map_err(unusable("key_file", path))?;
            builder.with_client_auth_cert(certificates("cert_file", chain)?, key).map_err(unusable("key_file", path))?
        }
        _ => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

/// The failure and its cure, if this error comes from TLS.
pub(super) fn failure(error: &io::Error) -> Option<Failure> {
    use CertificateError::{Expired, ExpiredContext, NotValidForNameContext, NotValidYetContext};

    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    let cure = match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            NotValidForNameContext { presented, .. } if !presented.is_empty() => {
                "set `store.tls_server_name` to a name that the certificate has"
            }
            NotValidForNameContext { .. } => {
                "put the server's own certificate in `store.ca_file`, or give it a subjectAltName"
            }
            Expired | ExpiredContext { .. } | NotValidYetContext { .. } => {
                "renew the certificate, or set this machine's clock"
            }
            // The cause has no type here, since it is that of a crate which rustls keeps to itself.
            _ if error.to_string().contains("UnsupportedCertVersion") => {
                "issue the certificate again with a subjectAltName, or set `store.tls_verify = false`"
            }
            _ => {
                "put its CA, or the server's own certificate, in `store.ca_file`; \
                 if the host gives you neither, set `store.tls_verify = false`"
            }
        },
        rustls::Error::AlertReceived(AlertDescription::ProtocolVersion) => "turn on TLS 1.2 or 1.3 in Redis",
        rustls::Error::AlertReceived(_) => {
            "if Redis asks for a client certificate, name one that it trusts in `store.cert_file` and `store.key_file`"
        }
        _ => "if this port has no TLS, start the URL with `redis`",
    };
    Some(Failure::connection(format_args!("TLS failed: {error}")).with_cure(cure))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForNameContext, Other, UnknownIssuer};
        use rustls::Error::InvalidCertificate;

        if self.is_on {
            let (parsed, is_named) = (ParsedCertificate::try_from(own)?, self.in_ca_file.contains(own));
            match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all) {
                // `openssl req -x509` marks a certificate as a CA, which a server's may not be: that is `Other`.
                // Its dates are checked before either of these.
                Err(InvalidCertificate(Other(_) | UnknownIssuer)) if is_named => {}
                outcome => outcome?,
            }
            match verify_server_name(&parsed, name) {
                // It claims no name, and being this very certificate identifies the server.
                Err(InvalidCertificate(NotValidForNameContext { presented, .. }))
                    if is_named && presented.is_empty() => {}
                outcome => outcome?,
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_on(|| verify_tls12_signature(message, own, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_on(|| verify_tls13_signature(message, own, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// A signature by a certificate that nobody checks proves nothing, and old certificates cannot even be parsed.
    fn if_on<E>(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, E>,
    ) -> Result<HandshakeSignatureValid, E> {
        if self.is_on { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(unusable(key, path))?;
    if all.is_empty() { Err(unusable(key, path)("it holds no PEM certificate")) } else { Ok(all) }
}

/// The message for a file, named by this key of `[store]`, that cannot be used.
pub(super) fn unusable<E: Display>(key: &str, path: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("`store.{key}`: cannot use {}: {error}", path.display())
}
