//! A file of tokens, which is read again when a call finds the last reading too old.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{Token, syntax};
use crate::Error;

/// How long a revoked token may go on working. It also bounds the reads that a flood of calls can cause.
const FRESH_FOR: Duration = Duration::from_millis(500);
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(in crate::control) struct TokenFile(Arc<Mutex<Loaded>>);

struct Loaded {
    source: Source,
    at: Instant,
    tokens: Result<Arc<[Token]>, String>,
}

pub(super) struct Source {
    path: PathBuf,
    /// What an error calls the file.
    called: String,
}

impl TokenFile {
    pub(in crate::control) fn open(path: &Path) -> Result<Self, Error> {
        Self::load(Source::new(path, path.display().to_string()))
    }

    pub(super) fn from_env(variable: &str) -> Result<Option<Self>, Error> {
        Source::from_env(variable).map(Self::load).transpose()
    }

    fn load(source: Source) -> Result<Self, Error> {
        let tokens = Ok(source.read().map_err(Error::input)?);
        Ok(Self(Arc::new(Mutex::new(Loaded { source, at: Instant::now(), tokens }))))
    }

    /// `None` while the file cannot be used. Keeping its last good tokens would keep one that the same edit revoked.
    pub(super) async fn tokens(&self) -> Option<Arc<[Token]>> {
        let mut loaded = self.0.clone().lock_owned().await;
        if loaded.at.elapsed() < FRESH_FOR {
            return loaded.tokens.clone().ok();
        }
        // The lock goes along, so a disk that hangs holds one thread, however many callers give up and come again.
        tokio::task::spawn_blocking(move || loaded.read_again()).await.ok()?
    }
}

impl Loaded {
    fn read_again(&mut self) -> Option<Arc<[Token]>> {
        let tokens = self.source.read();
        match (&self.tokens, &tokens) {
            (Err(before), Err(error)) if before == error => {}
            (_, Err(error)) => tracing::error!("{error}; none of its tokens works until that is mended"),
            (Err(_), Ok(_)) => tracing::info!("{} can be used again", self.source.called),
            (Ok(_), Ok(_)) => {}
        }
        (self.at, self.tokens) = (Instant::now(), tokens);
        self.tokens.clone().ok()
    }
}

impl Source {
    /// The app may change its working directory later. Links are not resolved, since Kubernetes swaps them.
    fn new(path: &Path, called: String) -> Self {
        Self { path: path::absolute(path).unwrap_or_else(|_| path.into()), called }
    }

    /// Errors name the variable and not its value, which may be a token that was put there by mistake.
    pub(super) fn from_env(variable: &str) -> Option<Self> {
        let path = std::env::var_os(variable).filter(|path| !path.is_empty())?;
        Some(Self::new(path.as_ref(), format!("the file in {variable}")))
    }

    pub(super) fn read(&self) -> Result<Arc<[Token]>, String> {
        let bytes = self.bytes().map_err(|error| format!("cannot read {}: {error}", self.called))?;
        syntax::parse(&bytes).map(Arc::from).map_err(|fault| format!("cannot use {}: {fault}", self.called))
    }

    fn bytes(&self) -> io::Result<Vec<u8>> {
        // Opening a pipe could wait for ever, and it could not be read twice.
        if !fs::metadata(&self.path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        if File::open(&self.path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        Ok(bytes)
    }
}
