//! A network that can go wrong.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::free_port;

/// Passes TCP connections on to a loopback port, and can lose what comes back.
#[derive(Debug)]
pub struct Relay {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    target: AtomicU16,
    losing: AtomicBool,
    stopped: AtomicBool,
    clients: Mutex<Vec<TcpStream>>,
}

impl Relay {
    /// Starts a relay to this loopback port.
    pub fn start(target: u16) -> Self {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).expect("a free port");
        let shared = Arc::new(Shared { target: target.into(), ..Shared::default() });
        let relay = Self { port, shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                // If the target is down, the client sees its connection closed.
                let _ = join(client, &shared);
            }
        });
        relay
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// While on, requests arrive and replies do not. A connection that has lost a reply never gets another.
    pub fn lose_replies(&self, on: bool) {
        self.shared.losing.store(on, SeqCst);
    }

    /// Sends new connections to another port, as a changed DNS name would. Open ones stay as they are.
    pub fn point_at(&self, target: u16) {
        self.shared.target.store(target, SeqCst);
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        for client in self.shared.clients.lock().expect("no panic in the relay").drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.cut();
        // Wakes the listening thread, so that it sees the flag.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn join(client: TcpStream, shared: &Arc<Shared>) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", shared.target.load(SeqCst)))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    shared.clients.lock().expect("no panic in the relay").push(client.try_clone()?);
    let (requests, to_server, shared) = (client.try_clone()?, server.try_clone()?, Arc::clone(shared));
    thread::spawn(move || pump(requests, to_server, || false));
    thread::spawn(move || pump(server, client, || shared.losing.load(SeqCst)));
    Ok(())
}

fn pump(mut from: TcpStream, mut to: TcpStream, losing: impl Fn() -> bool) {
    let (mut buffer, mut lost) = ([0; 16 << 10], false);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        lost |= losing();
        if !lost && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
