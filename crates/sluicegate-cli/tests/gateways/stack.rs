//! An app, Sluicegate and a real gateway, joined by one of the examples with only its ports changed.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use test_servers::{PATIENCE, Process, free_port, gateway, wait_until};

use crate::app::App;
use crate::support::{Call, Launch, Sluicegate, repository};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Example {
    Nginx,
    /// The first release's example, which people have copied.
    ReleasedNginx,
    Traefik,
    TraefikFailOpen,
    Caddy,
    EnvoyExtAuthz,
    EnvoyRateLimit,
}

/// Makes a test of each function for each example.
macro_rules! for_each_example {
    ($($test:ident),* $(,)?) => {
        for_each_example!(@one through_nginx, Nginx, $($test)*);
        for_each_example!(@one through_traefik, Traefik, $($test)*);
        for_each_example!(@one through_traefik_fail_open, TraefikFailOpen, $($test)*);
        for_each_example!(@one through_caddy, Caddy, $($test)*);
        for_each_example!(@one through_envoy_ext_authz, EnvoyExtAuthz, $($test)*);
        for_each_example!(@one through_envoy_rate_limit, EnvoyRateLimit, $($test)*);
    };
    (@one $module:ident, $example:ident, $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() { super::$test(crate::stack::Example::$example) })*
        }
    };
}
pub(crate) use for_each_example;

pub(crate) struct Stack {
    pub(crate) sluicegate: Sluicegate,
    pub(crate) app: App,
    pub(crate) port: u16,
    _gateway: Process,
    _folder: TempDir,
}

/// The examples' policy, with more tables after it.
pub(crate) fn policy(more: &str) -> String {
    fs::read_to_string(repository("examples/gateways/policy.toml")).unwrap() + more
}

impl Example {
    /// With the examples' policy, and `more` after it.
    pub(crate) fn start(self, more: &str) -> Stack {
        self.start_with(Sluicegate::with_policy(&policy(more)), &[], |config| config)
    }

    /// With these variables for the gateway, and a change to its files such as the docs tell users to make.
    pub(crate) fn start_with(
        self,
        launch: Launch,
        variables: &[(&str, &str)],
        edit: impl Fn(String) -> String,
    ) -> Stack {
        // These ports stay ours after Sluicegate is stopped, so that the gateway never reaches a stranger there.
        let [port, inner, gate, control, grpc, closed] = [(); 6].map(|()| free_port());
        let flags = [("--listen", gate), ("--control", control), ("--grpc", grpc)];
        let sluicegate = launch.args(flags.map(|(flag, port)| format!("{flag}=127.0.0.1:{port}"))).start();
        let app = App::start();

        // No example has 3001. A test's own additions use it for an app that is down.
        let ports = [
            (8000, port),
            (8001, inner),
            (3000, app.port),
            (3001, closed),
            (8080, gate),
            (8081, control),
            (8082, grpc),
        ];
        let (mut gateway, folder) = self.spawn(variables, |config| with_ports(&edit(config), &ports));
        wait_until("the gateway has its routes", || {
            assert!(gateway.exited().is_none(), "the gateway stopped");
            let probe = Call::new("GET", &format!("http://127.0.0.1:{port}/healthz")).try_send();
            probe.is_ok_and(|reply| reply.status != 404)
        });
        Stack { sluicegate, app, port, _gateway: gateway, _folder: folder }
    }

    /// Runs the gateway on an edited copy of the example's files.
    pub(crate) fn spawn(self, variables: &[(&str, &str)], edit: impl Fn(String) -> String) -> (Process, TempDir) {
        let folder = TempDir::new().unwrap();
        let (source, mut command) = self.command(folder.path());
        let examples =
            if self == Self::ReleasedNginx { test_file("released") } else { repository("examples/gateways") };
        for file in fs::read_dir(examples.join(source)).unwrap().map(Result::unwrap) {
            fs::write(folder.path().join(file.file_name()), edit(fs::read_to_string(file.path()).unwrap())).unwrap();
        }
        command.current_dir(&folder).env_clear().env("HOME", folder.path()).envs(variables.iter().copied());
        (Process::spawn(&mut command), folder)
    }

    /// The example's folder, and the command that runs a copy of it as one process.
    fn command(self, copy: &Path) -> (&'static str, Command) {
        let copy = copy.to_str().unwrap();
        let envoy = |file| vec!["-c", file, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"];
        let (folder, name, arguments) = match self {
            Self::Nginx | Self::ReleasedNginx => {
                ("nginx", "nginx", vec!["-p", copy, "-c", "nginx.conf", "-g", "daemon off; master_process off;"])
            }
            Self::Traefik => ("traefik", "traefik", vec!["--configfile", "traefik.yml"]),
            Self::TraefikFailOpen => ("traefik-fail-open", "traefik", vec!["--configfile", "traefik.yml"]),
            Self::Caddy => ("caddy", "caddy", vec!["run"]),
            Self::EnvoyExtAuthz => ("envoy", "envoy", envoy("ext-authz.yaml")),
            Self::EnvoyRateLimit => ("envoy", "envoy", envoy("rate-limit.yaml")),
        };
        let mut command = Command::new(gateway(name));
        command.args(arguments);
        (folder, command)
    }
}

impl Stack {
    pub(crate) fn get(&self, target: &str) -> Call<'_> {
        self.request("GET", target)
    }

    pub(crate) fn request(&self, method: &str, target: &str) -> Call<'_> {
        Call::new(method, &format!("http://127.0.0.1:{}{target}", self.port))
    }

    /// The status for a request that no client library would send, from a loopback address of one's choice.
    pub(crate) fn raw(&self, from: [u8; 4], line: &[u8], headers: &[u8]) -> u16 {
        self.try_raw(from, line, headers).unwrap()
    }

    pub(crate) fn try_raw(&self, from: [u8; 4], line: &[u8], headers: &[u8]) -> io::Result<u16> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind((from, 0).into())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut stream = runtime.block_on(socket.connect(([127, 0, 0, 1], self.port).into()))?.into_std()?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream
            .write_all(&[line, b" HTTP/1.1\r\nHost: app.test\r\nContent-Length: 0\r\n", headers, b"\r\n"].concat())?;
        let mut start = [0; "HTTP/1.1 200".len()];
        stream.read_exact(&mut start)?;
        Ok(http::StatusCode::from_bytes(&start[9..]).unwrap().as_u16())
    }
}

/// A file beside these tests.
pub(crate) fn test_file(path: &str) -> PathBuf {
    repository("crates/sluicegate-cli/tests/gateways").join(path)
}

/// Replaces whole numbers only.
fn with_ports(config: &str, ports: &[(u16, u16)]) -> String {
    let replaced = |word: &[u8]| {
        let port = ports.iter().find(|(example, _)| example.to_string().as_bytes() == word);
        port.map_or(word.to_vec(), |(_, own)| own.to_string().into_bytes())
    };
    let words = config.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    String::from_utf8(words.flat_map(replaced).collect()).unwrap()
}

/// The last block in this language in the manual's page on gateways.
pub(crate) fn documented(language: &str) -> String {
    let page = fs::read_to_string(repository("docs/gateways.md")).unwrap();
    page.rsplit_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.to_owned()
}
