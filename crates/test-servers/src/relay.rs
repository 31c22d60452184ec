//! A network that can go wrong.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};
use std::{mem, thread};

use crate::free_port;

/// Passes TCP connections on to a loopback port, and can delay or lose what comes back.
#[derive(Debug)]
pub struct Relay {
    port: u16,
    shared: Arc<Shared>,
    listening: Mutex<Option<thread::JoinHandle<()>>>,
}

#[derive(Debug, Default)]
struct Shared {
    target: AtomicU16,
    /// How many more replies get through, if not all do.
    replies_left: Mutex<Option<usize>>,
    delay: Mutex<Duration>,
    stopped: AtomicBool,
    clients: Mutex<Vec<TcpStream>>,
}

impl Relay {
    /// Starts a relay to this loopback port.
    pub fn start(target: u16) -> Self {
        let shared = Arc::new(Shared { target: target.into(), ..Shared::default() });
        let relay = Self { port: free_port(), shared, listening: Mutex::default() };
        relay.open_port();
        relay
    }

    /// Refuses new connections, as a server that is down does. Open ones stay as they are.
    pub fn close_port(&self) {
        if let Some(listening) = self.listening.lock().expect("no panic in the relay").take() {
            self.shared.stopped.store(true, SeqCst);
            // Wakes the listening thread, so that it sees the flag.
            let _ = TcpStream::connect(("127.0.0.1", self.port));
            let _ = listening.join();
        }
    }

    /// Takes connections again after [`close_port`](Self::close_port).
    pub fn open_port(&self) {
        let listener = TcpListener::bind(("127.0.0.1", self.port)).expect("a free port");
        let shared = Arc::clone(&self.shared);
        shared.stopped.store(false, SeqCst);
        *self.listening.lock().expect("no panic in the relay") = Some(thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                // If the target is down, the client sees its connection closed.
                let _ = join(client, &shared);
            }
        }));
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
        *self.shared.replies_left() = on.then_some(0);
    }

    /// Lets this many replies through, and then loses the rest. Replies that arrive together count as one.
    pub fn lose_replies_after(&self, count: usize) {
        *self.shared.replies_left() = Some(count);
    }

    /// Whether the next reply would be lost.
    pub fn is_losing(&self) -> bool {
        *self.shared.replies_left() == Some(0)
    }

    /// Holds every reply back for this long, as distance would. Replies still overlap.
    pub fn delay(&self, round_trip: Duration) {
        *self.shared.delay.lock().expect("no panic in the relay") = round_trip;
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

impl Shared {
    fn replies_left(&self) -> MutexGuard<'_, Option<usize>> {
        self.replies_left.lock().expect("no panic in the relay")
    }

    fn loses_a_reply(&self) -> bool {
        self.replies_left().as_mut().is_some_and(|left| mem::replace(left, left.saturating_sub(1)) == 0)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.close_port();
        self.cut();
    }
}

fn join(client: TcpStream, shared: &Arc<Shared>) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", shared.target.load(SeqCst)))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    shared.clients.lock().expect("no panic in the relay").push(client.try_clone()?);
    let (requests, to_server, shared) = (client.try_clone()?, server.try_clone()?, Arc::clone(shared));
    let mut lost = false;
    pump(requests, to_server, || Some(Duration::ZERO));
    pump(server, client, move || {
        lost = lost || shared.loses_a_reply();
        (!lost).then(|| *shared.delay.lock().expect("no panic in the relay"))
    });
    Ok(())
}

/// Copies in the background. `delay` says how long each piece is under way, or `None` if it is lost.
fn pump(mut from: TcpStream, mut to: TcpStream, mut delay: impl FnMut() -> Option<Duration> + Send + 'static) {
    let (sender, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if delay().is_some_and(|delay| sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err()) {
                break;
            }
        }
    });
    thread::spawn(move || {
        let _ = under_way.iter().try_for_each(|(due, piece)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}
