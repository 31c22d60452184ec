//! From an address to a connection that is encrypted, logged in and on the right database.
//!
//! Passwords and certificates are read for each connection, so that they can be rotated without a restart.

use std::sync::{Arc, Once};
use std::time::Duration;

use redis::Value;
use rustls::RootCertStore;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::address::Address;
use super::connection::Connection;
use super::failure::{Failure, FailureKind};
use super::tls::{self, unusable};
use crate::Error;
use crate::policy::{PasswordSource, StoreSettings, StoreUrl};

/// Balancers and NATs forget a connection that is silent for some minutes, and tell neither end. TCP's own
/// keep-alive prevents that, and is no command for a host to bill.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));

pub(super) const UNVERIFIED: &str = "`store.tls_verify` is false, so whoever is on the way to Redis can pose as it \
    and read its password; put the server's certificate in `store.ca_file` instead if you can";

pub(super) struct Connector {
    url: StoreUrl,
    settings: StoreSettings,
    /// `None` without TLS.
    system_roots: Option<Arc<RootCertStore>>,
    warning: Once,
}

/// The arguments of `AUTH`, which is not sent if there are none.
struct Login<'a> {
    user: Option<&'a str>,
    password: Option<String>,
}

impl Connector {
    /// Fails if a password or certificate that the settings name cannot be read.
    pub(super) fn new(url: &StoreUrl, settings: &StoreSettings) -> Result<Self, Error> {
        if !url.tls
            && (settings.ca_file.is_some() || settings.cert_file.is_some() || settings.tls_server_name.is_some())
        {
            return Err(Error::policy("[store] names certificates, but its URL has no TLS; start it with `rediss`"));
        }
        let system_roots = url.tls.then(|| tls::system_roots(settings));
        if let Some(roots) = &system_roots {
            tls::client(settings, roots.clone()).map_err(Error::policy)?;
        }
        let connector = Self { url: url.clone(), settings: settings.clone(), system_roots, warning: Once::new() };
        connector.login().and(connector.sentinel_login()).map_err(|failure| Error::policy(failure.to_string()))?;
        Ok(connector)
    }

    pub(super) async fn connect(&self, address: &Address) -> Result<Connection, Failure> {
        let mut connection = self.open(address).await?;
        self.login()?.send(&mut connection).await?;
        if self.url.database != 0 {
            connection.ask::<()>(redis::cmd("SELECT").arg(self.url.database)).await?;
        }
        Ok(connection)
    }

    /// A Sentinel may need no login, so one that it refuses is no failure yet.
    pub(super) async fn connect_to_sentinel(&self, address: &Address) -> Result<Connection, Failure> {
        let mut connection = self.open(address).await?;
        match self.sentinel_login()?.send(&mut connection).await {
            Err(failure) if failure.kind != FailureKind::Denied => Err(failure),
            _ => Ok(connection),
        }
    }

    async fn open(&self, address: &Address) -> Result<Connection, Failure> {
        let failed = |error| {
            tls::failure(&error).unwrap_or_else(|| {
                Failure::connection(format_args!("cannot connect: {error}"))
                    .with_cure("check that Redis is running, and the host and port in the URL")
            })
        };
        let (host, port) = match address {
            Address::Tcp(host, port) => (host, *port),
            #[cfg(unix)]
            Address::Unix(path) => {
                return tokio::net::UnixStream::connect(path).await.map(Connection::new).map_err(failed);
            }
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(Failure::connection("this system has no Unix sockets")),
        };
        let socket = TcpStream::connect((host.as_str(), port)).await.map_err(failed)?;
        socket.set_nodelay(true).map_err(failed)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE).map_err(failed)?;
        let Some(roots) = self.system_roots.clone() else { return Ok(Connection::new(socket)) };
        if !self.settings.tls_verify {
            self.warning.call_once(|| tracing::warn!("{UNVERIFIED}"));
        }
        let client = tls::client(&self.settings, roots).map_err(Failure::connection)?;
        let name = self.settings.tls_server_name.as_ref().unwrap_or(host);
        let name = ServerName::try_from(name.clone()).map_err(Failure::connection)?;
        client.connect(name, socket).await.map(Connection::new).map_err(failed)
    }

    fn login(&self) -> Result<Login<'_>, Failure> {
        let password = self.settings.password.as_ref().map(|source| read_password("password", source)).transpose()?;
        Ok(Login { user: self.url.user.as_deref(), password: password.or_else(|| self.url.password.clone()) })
    }

    /// Their own, or else the primary's.
    fn sentinel_login(&self) -> Result<Login<'_>, Failure> {
        let Some(source) = &self.settings.sentinel_password else { return self.login() };
        let password = read_password("sentinel_password", source)?;
        Ok(Login { user: self.settings.sentinel_user.as_deref(), password: Some(password) })
    }
}

impl Login<'_> {
    async fn send(self, connection: &mut Connection) -> Result<(), Failure> {
        if self.password.is_none() && self.user.is_none() {
            return Ok(());
        }
        connection.send(redis::cmd("AUTH").arg(self.user).arg(self.password.unwrap_or_default()));
        let Value::ServerError(error) = connection.reply().await? else { return Ok(()) };
        let cure = match error.details().unwrap_or_default() {
            details if details.starts_with("max number of clients") => return Err(Failure::from(&error)),
            details if details.contains("without any password configured") => {
                "this Redis has none, so leave it out; the Sentinels' goes in `store.sentinel_password_env`"
            }
            _ => "correct it in the URL, `store.password_env` or `store.password_file`",
        };
        // The reply is not repeated: a server that does not know a command quotes its arguments.
        let cause = format_args!("the user or password was refused ({})", error.code());
        Err(Failure::new(FailureKind::Denied, cause).with_cure(cure))
    }
}

/// `key` is how the keys that name it start.
fn read_password(key: &str, source: &PasswordSource) -> Result<String, Failure> {
    let denied = |cause| Failure::new(FailureKind::Denied, cause);
    let text = match source {
        PasswordSource::Variable(name) => {
            std::env::var(name).map_err(|_| format!("`store.{key}_env`: {name} is not set"))
        }
        PasswordSource::File(path) => std::fs::read_to_string(path).map_err(unusable(&format!("{key}_file"), path)),
    };
    match text.map_err(denied)?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err(denied(format!("the password in `store.{key}_env` or `store.{key}_file` is empty"))),
        password => Ok(password.to_owned()),
    }
}
