//! Certificates as `openssl` makes them, and a Redis that presents one.

use std::process::Command;

use tempfile::TempDir;

use crate::{Process, Redis, free_port};

/// A certificate and its key, in files that last as long as it does.
#[derive(Debug)]
pub struct Certificate(TempDir);

impl Certificate {
    /// From `openssl req -x509`, which marks it as a CA. `names` is such as `IP:127.0.0.1`, or empty for none.
    pub fn self_signed(names: &str) -> Self {
        Self::make(names, &[])
    }

    /// A server's or a client's certificate, signed by this one.
    pub fn issue(&self, names: &str) -> Self {
        Self::make(names, &["-CA", &self.path(), "-CAkey", &self.key_path(), "-addext", "basicConstraints=CA:FALSE"])
    }

    /// The certificate's PEM file.
    pub fn path(&self) -> String {
        self.0.path().join("certificate.pem").display().to_string()
    }

    /// The key's PEM file.
    pub fn key_path(&self) -> String {
        self.0.path().join("key.pem").display().to_string()
    }

    fn make(names: &str, more: &[&str]) -> Self {
        let made = Self(TempDir::new().expect("a folder for a certificate"));
        let mut openssl = Command::new("openssl");
        openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(' ')).args(more);
        openssl.args([
            "-subj",
            &format!("/CN={}", fastrand::u64(..)),
            "-keyout",
            &made.key_path(),
            "-out",
            &made.path(),
        ]);
        if !names.is_empty() {
            openssl.args(["-addext", &format!("subjectAltName={names}")]);
        }
        assert!(Process::spawn(&mut openssl).wait().success(), "openssl made no certificate");
        made
    }
}

/// A Redis with a TLS port beside its plain one.
#[derive(Debug)]
pub struct TlsRedis {
    /// The server, by its plain port.
    pub redis: Redis,
    /// `rediss://127.0.0.1:PORT`.
    pub url: String,
}

impl TlsRedis {
    /// Starts a server that presents `certificate`, and asks clients for none unless `args` say so.
    pub fn start(certificate: &Certificate, args: &[&str]) -> Self {
        let (port, path, key) = (free_port().to_string(), certificate.path(), certificate.key_path());
        let tls = ["--tls-port", &port, "--tls-cert-file", &path, "--tls-key-file", &key, "--tls-auth-clients", "no"];
        Self { redis: Redis::start_with(&[&tls, args].concat()), url: format!("rediss://127.0.0.1:{port}") }
    }
}
