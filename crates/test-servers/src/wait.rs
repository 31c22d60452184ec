//! Polling, in place of sleeping for a guess.

use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a test waits for something that should happen soon, on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Blocks until `condition` holds. Panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(10));
    }
}

/// Blocks until something accepts connections on this loopback port.
#[track_caller]
pub fn wait_for_port(port: u16) {
    wait_until(&format!("port {port} is open"), || TcpStream::connect(("127.0.0.1", port)).is_ok());
}
