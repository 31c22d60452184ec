//! Ports that stay free until a test uses them.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Mutex;

use socket2::{Domain, Socket, Type};

/// Below the range from which systems give ports to outgoing connections, so that none takes the port of a server
/// that has yet to start, or is restarting.
const PORTS: Range<u16> = 20_000..26_000;

/// The locks that keep other test processes off this one's ports.
static CLAIMS: Mutex<Vec<File>> = Mutex::new(Vec::new());

/// A loopback port that nothing listens on, and that no other call returns while this process lives.
pub fn free_port() -> u16 {
    let folder = std::env::temp_dir().join("sluicegate-test-ports");
    fs::create_dir_all(&folder).expect("a folder for port locks");
    for port in PORTS {
        let claim = File::create(folder.join(port.to_string())).expect("a port's lock file");
        if claim.try_lock().is_ok() && try_bind(port).is_ok() {
            CLAIMS.lock().expect("no panic while claiming").push(claim);
            return port;
        }
    }
    panic!("every port in {PORTS:?} is taken");
}

/// It does not listen. A process that another thread is starting holds a copy of the socket for a moment, and if that
/// were listening, the port's owner could not bind it.
fn try_bind(port: u16) -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into())
}
