//! The receiving end of a webhook, which can be made to fail or to hang.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;

/// An HTTP server that keeps what is posted to it. It starts by answering 200.
#[derive(Debug)]
pub struct Receiver {
    port: u16,
    state: Arc<Mutex<State>>,
}

/// One request to a [`Receiver`].
#[derive(Clone, Debug)]
pub struct Post {
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
    /// Whether it was answered with a 2xx status.
    pub was_taken: bool,
}

#[derive(Debug)]
struct State {
    answer: Option<u16>,
    posts: Vec<Post>,
}

impl Receiver {
    /// Listens on this port, or on a free one if it is 0.
    pub fn start(port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).expect("a free port");
        let port = listener.local_addr().expect("a listener's address").port();
        let state = Arc::new(Mutex::new(State { answer: Some(200), posts: Vec::new() }));
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            for connection in listener.incoming().flatten().take_while(|_| shared.strong_count() > 0) {
                let shared = shared.clone();
                thread::spawn(move || serve(&connection, &shared));
            }
        });
        Self { port, state }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The status for requests from now on. With `None`, they are never answered.
    pub fn answer(&self, status: Option<u16>) {
        lock(&self.state).answer = status;
    }

    /// Every request so far, in order.
    pub fn posts(&self) -> Vec<Post> {
        lock(&self.state).posts.clone()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        // Without its state, the listening thread ends at the next connection.
        self.state = Arc::new(Mutex::new(State { answer: None, posts: Vec::new() }));
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

fn serve(mut connection: &TcpStream, state: &Weak<Mutex<State>>) -> io::Result<()> {
    let mut reader = BufReader::new(connection);
    loop {
        let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = head.filter_map(header).collect();
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let Some((length, state)) = length.zip(state.upgrade()) else { return Ok(()) };
        let body = io::read_to_string(reader.by_ref().take(length))?;

        let state = &mut *lock(&state);
        state.posts.push(Post { headers, body, was_taken: matches!(state.answer, Some(200..300)) });
        if let Some(status) = state.answer {
            connection.write_all(format!("HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n").as_bytes())?;
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("no thread panics with the lock")
}
