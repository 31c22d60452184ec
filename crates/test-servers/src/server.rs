//! One Redis server.

use std::path::Path;
use std::process::Command;

use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{PATIENCE, Process, free_port, wait_until};

/// A Redis server, which saves nothing unless it is durable. The program is `$SLUICEGATE_TEST_REDIS`, or else `redis-server`.
#[derive(Debug)]
pub struct Redis {
    process: Process,
    port: u16,
    args: Vec<String>,
    folder: TempDir,
}

impl Redis {
    /// Starts a server and waits until it answers.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, such as `["--maxmemory", "2mb"]`.
    pub fn start_with(args: &[&str]) -> Self {
        Self::start_configured("", args)
    }

    /// Starts a server that writes each change to its file before it replies, so that a kill loses nothing.
    pub fn start_durable() -> Self {
        // The file has only to outlive the process. On a disk that is busy, each fsync could be an outage of its own.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).expect("a folder for Redis");
        Self::start_in(folder, "appendonly yes\nappendfsync always", &[])
    }

    pub(crate) fn start_configured(config: &str, args: &[&str]) -> Self {
        Self::start_in(TempDir::new().expect("a folder for Redis"), config, args)
    }

    fn start_in(folder: TempDir, config: &str, args: &[&str]) -> Self {
        let port = free_port();
        std::fs::write(folder.path().join("redis.conf"), config).expect("a configuration file");
        let args: Vec<_> = args.iter().map(ToString::to_string).collect();
        let mut redis = Self { process: spawn(port, folder.path(), &args), port, args, folder };
        redis.wait_until_up();
        redis
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// The id of its process.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// A new blocking connection, as the default user.
    #[track_caller]
    pub fn connection(&self) -> Connection {
        self.connect().expect("a connection to Redis")
    }

    /// Runs one command on a new connection: `redis.run::<u64>(&["DBSIZE"])`.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_run(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command:?} failed: {error}"),
        }
    }

    /// Runs one command that may fail.
    pub fn try_run<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.connect()?)
    }

    /// One field of `INFO`, such as `role` or `cmdstat_evalsha`.
    #[track_caller]
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.run(&["INFO", "everything"]);
        info.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// Makes the user `sluicegate`, whose password is `PASSWORD`, with the manual's smallest ACL and then these rules.
    #[track_caller]
    pub fn add_documented_user(&self, more: &[&str]) {
        let manual = include_str!("../../../docs/redis.md");
        let command = manual.lines().find(|line| line.starts_with("ACL SETUSER")).expect("an ACL in the manual");
        self.run::<()>(&command.split(' ').chain(more.iter().copied()).collect::<Vec<_>>());
    }

    /// Stops the process where it stands. Connections are still accepted, and never answered.
    pub fn freeze(&self) {
        self.process.freeze();
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.process.thaw();
    }

    /// Ends the process at once. Its keys are lost, unless it is [durable](Self::start_durable).
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, starts it again on the same port, and waits until it answers.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(self.port, self.folder.path(), &self.args);
        self.wait_until_up();
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = redis::Client::open(self.url())?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    fn wait_until_up(&mut self) {
        wait_until("Redis answers", || {
            assert!(self.process.exited().is_none(), "Redis exited as it started");
            self.try_run::<()>(&["PING"]).map_or_else(|error| error.code() == Some("NOAUTH"), |()| true)
        });
    }
}

fn spawn(port: u16, folder: &Path, args: &[String]) -> Process {
    let program = std::env::var_os("SLUICEGATE_TEST_REDIS").unwrap_or_else(|| "redis-server".into());
    let mut command = Command::new(program);
    command.current_dir(folder).arg(folder.join("redis.conf"));
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    if !args.iter().any(|arg| arg == "--sentinel") {
        command.args(["--save", "", "--repl-diskless-sync-delay", "0"]);
    }
    Process::spawn(command.args(args))
}
