//! From an address to a connection that is encrypted, logged in and on the right database.
//!
//! Passwords and certificates are read for each connection, so that they can be rotated without a restart.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use redis::Value;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::address::Address;
use super::connection::Connection;
use super::failure::{Failure, FailureKind};
use crate::Error;
use crate::policy::{StoreSettings, StoreUrl};

pub(super) struct Connector {
    url: StoreUrl,
    settings: StoreSettings,
    /// Loaded once, and only for TLS with no `ca_file`.
    system_roots: Arc<RootCertStore>,
}

impl Connector {
    /// Fails if a password or certificate that the settings name cannot be read.
    pub(super) fn new(url: &StoreUrl, settings: &StoreSettings) -> Result<Self, Error> {
        if !url.tls && (settings.ca_file.is_some() || settings.cert_file.is_some()) {
            return Err(Error::policy("[store] names certificates, but its URL has no TLS; start it with `rediss`"));
        }
        let mut system_roots = RootCertStore::empty();
        if url.tls && settings.ca_file.is_none() {
            system_roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let connector = Self { url: url.clone(), settings: settings.clone(), system_roots: system_roots.into() };
        connector.password().map_err(Error::policy)?;
        connector.tls().map_err(Error::policy)?;
        Ok(connector)
    }

    pub(super) async fn connect(&self, address: &Address) -> Result<Connection, Failure> {
        let mut connection = self.open(address).await?;
        self.log_in(&mut connection).await?;
        if self.url.database != 0 {
            connection.ask::<()>(redis::cmd("SELECT").arg(self.url.database)).await?;
        }
        Ok(connection)
    }

    /// A Sentinel may share the primary's login or need none, so one that it refuses is no failure yet.
    pub(super) async fn connect_to_sentinel(&self, address: &Address) -> Result<Connection, Failure> {
        let mut connection = self.open(address).await?;
        match self.log_in(&mut connection).await {
            Err(failure) if failure.kind != FailureKind::Denied => Err(failure),
            _ => Ok(connection),
        }
    }

    async fn open(&self, address: &Address) -> Result<Connection, Failure> {
        let failed = |error| Failure::connection(format_args!("cannot connect: {error}"));
        let (host, port) = match address {
            Address::Tcp(host, port) => (host.as_str(), *port),
            #[cfg(unix)]
            Address::Unix(path) => {
                return tokio::net::UnixStream::connect(path).await.map(Connection::new).map_err(failed);
            }
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(Failure::connection("this system has no Unix sockets")),
        };
        let socket = TcpStream::connect((host, port)).await.map_err(failed)?;
        socket.set_nodelay(true).map_err(failed)?;
        let Some(tls) = self.tls().map_err(Failure::connection)? else { return Ok(Connection::new(socket)) };
        let name = ServerName::try_from(host.to_owned()).map_err(Failure::connection)?;
        match tls.connect(name, socket).await {
            Ok(socket) => Ok(Connection::new(socket)),
            Err(error) => {
                Err(Failure::connection(format_args!("TLS failed: {error}; a private CA goes in `store.ca_file`")))
            }
        }
    }

    async fn log_in(&self, connection: &mut Connection) -> Result<(), Failure> {
        let password = self.password().map_err(|cause| Failure::new(FailureKind::Denied, cause))?;
        if password.is_none() && self.url.user.is_none() {
            return Ok(());
        }
        connection.send(redis::cmd("AUTH").arg(&self.url.user).arg(password.unwrap_or_default()));
        let Value::ServerError(error) = connection.reply().await? else { return Ok(()) };
        match error.details() {
            // Other replies to AUTH are not repeated: a server that does not know a command quotes its arguments.
            Some(details) if details.starts_with("max number of clients") => Err(Failure::from(&error)),
            _ => Err(Failure::new(
                FailureKind::Denied,
                format_args!("the user or password was refused ({})", error.code()),
            )),
        }
    }

    fn password(&self) -> Result<Option<String>, String> {
        let text = match (&self.settings.password_env, &self.settings.password_file) {
            (Some(name), _) => std::env::var(name).map_err(|_| format!("`store.password_env`: {name} is not set"))?,
            (_, Some(path)) => std::fs::read_to_string(path).map_err(unusable("password_file", path))?,
            _ => return Ok(self.url.password.clone()),
        };
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err("the password in `store.password_env` or `store.password_file` is empty".into()),
            password => Ok(Some(password.to_owned())),
        }
    }

    fn tls(&self) -> Result<Option<TlsConnector>, String> {
        if !self.url.tls {
            return Ok(None);
        }
        let mut roots = self.system_roots.clone();
        if let Some(path) = &self.settings.ca_file {
            for certificate in certificates("ca_file", path)? {
                Arc::make_mut(&mut roots).add(certificate).map_err(unusable("ca_file", path))?;
            }
        }
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots);
        let config = match (&self.settings.cert_file, &self.settings.key_file) {
            (Some(chain), Some(path)) => {
                let key = PrivateKeyDer::from_pem_file(path).map_err(unusable("key_file", path))?;
                builder
                    .with_client_auth_cert(certificates("cert_file", chain)?, key)
                    .map_err(unusable("key_file", path))?
            }
            _ => builder.with_no_client_auth(),
        };
        Ok(Some(Arc::new(config).into()))
    }
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(unusable(key, path))?;
    if all.is_empty() { Err(unusable(key, path)("it holds no PEM certificate")) } else { Ok(all) }
}

fn unusable<E: Display>(key: &str, path: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("`store.{key}`: cannot use {}: {error}", path.display())
}
