//! A child process that does not outlive its test.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tempfile::NamedTempFile;

use crate::wait_until;

/// A child process, killed when dropped. Its output is kept, and shown if the test panics.
#[derive(Debug)]
pub struct Process {
    child: Child,
    program: String,
    log: NamedTempFile,
}

impl Process {
    /// Starts `command`, with its standard output and error going to [`output`](Self::output).
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let program = command.get_program().to_string_lossy().into_owned();
        let log = NamedTempFile::new().expect("a file for the output");
        let append = || File::options().append(true).open(log.path()).expect("the file just made");
        match command.stdin(Stdio::null()).stdout(append()).stderr(append()).spawn() {
            Ok(child) => Self { child, program, log },
            Err(error) => panic!("cannot run `{program}`: {error}. scripts/test installs what the tests need"),
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the output file")).into_owned()
    }

    /// Sends a signal, named as `kill` names it: `"TERM"`, `"HUP"`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name} to `{}`", self.program);
    }

    /// Stops it where it stands, and blocks until every thread has stopped: the signal reaches one thread first, and
    /// the others can still answer a request until that one runs.
    #[track_caller]
    pub fn freeze(&self) {
        self.signal("STOP");
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), changes).expect("the status of a child");
        assert!(status.is_some_and(|status| status.stopped()), "`{}` has ended", self.program);
    }

    /// Lets it go on after [`freeze`](Self::freeze).
    #[track_caller]
    pub fn thaw(&self) {
        self.signal("CONT");
    }

    /// How it ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the status of a child")
    }

    /// Blocks until it ends by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until(&format!("`{}` exits", self.program), || self.exited().is_some());
        self.exited().expect("it has exited")
    }

    /// Ends it with SIGKILL, which its own children do not get, and waits until it is gone.
    pub fn kill(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!("--- `{}` last printed:\n{}", self.program, lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
