//! Runs the real binary on free loopback ports. Everything here blocks, and panics with the cause.
//!
//! A test target takes it in with `#[path = "../support/mod.rs"] mod support;`.

#![allow(dead_code, unused_imports, reason = "each test target uses a part of it")]

mod client;
mod contract;

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;
use test_servers::{Process, wait_until};

pub(crate) use self::client::{Call, Reply};

/// The binary, with none of this environment's `SLUICEGATE_*` variables.
pub(crate) fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate"));
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SLUICEGATE_")) {
        command.env_remove(name);
    }
    command
}

/// A file of the repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// `sluicegate serve`, about to start in a folder of its own.
pub(crate) struct Launch {
    command: Command,
    folder: TempDir,
}

/// A running `sluicegate serve`, killed when dropped.
pub(crate) struct Sluicegate {
    pub(crate) gate: SocketAddr,
    pub(crate) control: SocketAddr,
    /// Present after `.args(["--grpc", "127.0.0.1:0"])`.
    pub(crate) grpc: Option<SocketAddr>,
    pub(crate) process: Process,
    folder: TempDir,
    openapi: OnceLock<Value>,
}

impl Launch {
    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Writes a file beside the policy.
    pub(crate) fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), contents).expect("a file in the test's folder");
        self
    }

    /// Has a shell run `script` first, to set a limit or to redirect the output.
    pub(crate) fn after_shell(mut self, script: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{script}\nexec \"$0\" \"$@\"")]).current_dir(&self.folder);
        shell.arg(self.command.get_program()).args(self.command.get_args());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        self.command = shell;
        self
    }

    /// Starts it without waiting. The folder must outlive the process.
    pub(crate) fn spawn(mut self) -> (Process, TempDir) {
        (Process::spawn(&mut self.command), self.folder)
    }

    /// Starts it, and waits until it has printed its addresses.
    #[track_caller]
    pub(crate) fn start(mut self) -> Sluicegate {
        let mut process = Process::spawn(&mut self.command);
        wait_until("the server starts", || {
            assert!(process.exited().is_none(), "the server stopped:\n{}", process.output());
            address(&process.output(), "control").is_some()
        });
        let output = process.output();
        let [gate, control] = ["gate", "control"].map(|name| address(&output, name).expect("a printed address"));
        let grpc = address(&output, "grpc");
        Sluicegate { gate, control, grpc, process, folder: self.folder, openapi: OnceLock::new() }
    }

    /// What it prints when it refuses to start.
    #[track_caller]
    pub(crate) fn fails(mut self) -> String {
        let mut process = Process::spawn(&mut self.command);
        let status = process.wait();
        assert!(matches!(status.code(), Some(1 | 2)), "it ended with {status}:\n{}", process.output());
        process.output()
    }
}

impl Sluicegate {
    /// With no policy yet. The addresses are set by variables, so that a test's own flags beat them.
    pub(crate) fn serve() -> Launch {
        let folder = TempDir::new().expect("a folder for the test");
        let mut command = binary();
        command.arg("serve").current_dir(&folder);
        command.env("SLUICEGATE_LISTEN", "127.0.0.1:0").env("SLUICEGATE_CONTROL", "127.0.0.1:0");
        Launch { command, folder }
    }

    /// With this text as `policy.toml`.
    pub(crate) fn with_policy(policy: &str) -> Launch {
        Self::serve().file("policy.toml", policy).args(["--config", "policy.toml"])
    }

    pub(crate) fn with_rate(rate: &str) -> Launch {
        Self::serve().args(["--rate", rate])
    }

    /// A GET through the gate.
    pub(crate) fn get(&self, path: &str) -> Call<'_> {
        self.request("GET", path)
    }

    /// A request through the gate.
    pub(crate) fn request(&self, method: &str, path: &str) -> Call<'_> {
        Call::new(method, &format!("http://{}{path}", self.gate))
    }

    /// A request to the control port. The exchange is checked against the server's own OpenAPI document.
    pub(crate) fn control(&self, method: &str, path: &str) -> Call<'_> {
        Call::new(method, &format!("http://{}{path}", self.control)).held_to(self.openapi())
    }

    /// The decision for a body of `POST /v1/check`.
    #[track_caller]
    pub(crate) fn check(&self, body: Value) -> Value {
        let reply = self.control("POST", "/v1/check").json(body).send();
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.json()
    }

    pub(crate) fn openapi(&self) -> &Value {
        self.openapi.get_or_init(|| Call::new("GET", &format!("http://{}/openapi.json", self.control)).send().json())
    }

    /// All that it has printed so far.
    pub(crate) fn logs(&self) -> String {
        self.process.output()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || self.logs().contains(text));
    }

    /// Sends a signal, such as `"HUP"`.
    pub(crate) fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    /// A file in its folder, such as `policy.toml`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// Finds a listener in the start-up output, which is written at once, as text or as JSON.
fn address(output: &str, name: &str) -> Option<SocketAddr> {
    let in_line = |line: &str| {
        let url = match serde_json::from_str::<Value>(line) {
            Ok(event) => event[name].as_str()?.to_owned(),
            Err(_) => line.trim_start().strip_prefix(name)?.split_whitespace().next()?.to_owned(),
        };
        url.trim_start_matches("http://").parse::<SocketAddr>().ok()
    };
    let mut address = output.lines().find_map(in_line)?;
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    Some(address)
}
