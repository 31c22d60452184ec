//! HTTP/1.1 by hand, so that a test can play both the client and the app, and decide what happens in which order.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use test_servers::{PATIENCE, wait_until};

use crate::support::{Launch, Sluicegate};

pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
pub(crate) const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
pub(crate) const ROOMY: &str = "1000/hour";

/// An upstream that does nothing until the test does it.
pub(crate) struct App(TcpListener);

/// One end of a connection.
pub(crate) struct Wire<S = TcpStream>(BufReader<S>);

/// A request's or a response's first line and headers.
#[derive(Debug)]
pub(crate) struct Head {
    pub(crate) line: String,
    headers: Vec<(String, String)>,
}

/// A server in front of a new app.
pub(crate) fn proxy(launch: Launch) -> (Sluicegate, App) {
    let app = App::new();
    (launch.args(["--upstream", &app.url()]).start(), app)
}

/// Sends a GET, and leaves its response to be read.
pub(crate) fn begin(server: &Sluicegate, path: &str) -> Wire {
    let mut client = Wire::connect(server.gate);
    client.get(path);
    client
}

impl App {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a socket option");
        Self(listener)
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.local_addr().expect("an address").port()
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }

    #[track_caller]
    pub(crate) fn accept_stream(&self) -> TcpStream {
        let mut stream = None;
        wait_until("the gate connects to the app", || {
            stream = self.0.accept().ok();
            stream.is_some()
        });
        patient(stream.expect("a connection").0)
    }

    /// The next connection, and the first request on it.
    #[track_caller]
    pub(crate) fn accept(&self) -> (Wire, Head) {
        let mut wire = Wire::on(self.accept_stream());
        let head = wire.head();
        (wire, head)
    }

    /// Answers the next request with this status and these header lines, and closes its connection.
    #[track_caller]
    pub(crate) fn answer(&self, status: u16, headers: &str) -> Head {
        let (mut wire, head) = self.accept();
        wire.send(format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n{headers}\r\n"));
        head
    }

    pub(crate) fn was_called(&self) -> bool {
        self.0.accept().is_ok()
    }
}

impl Wire {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        Self::on(patient(TcpStream::connect(address).expect("a connection")))
    }

    /// As another client: from `127.0.0.{host}`.
    pub(crate) fn connect_from(host: u8, address: SocketAddr) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().expect("a runtime");
        let socket = tokio::net::TcpSocket::new_v4().expect("a socket");
        socket.bind(([127, 0, 0, host], 0).into()).expect("a loopback address");
        let stream = runtime.block_on(async { socket.connect(address).await?.into_std() });
        Self::on(patient(stream.expect("a connection")))
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }
}

impl<S: Read + Write> Wire<S> {
    pub(crate) fn on(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    #[track_caller]
    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).expect("a write");
    }

    #[track_caller]
    pub(crate) fn get(&mut self, path: &str) {
        self.send(format!("GET {path} HTTP/1.1\r\nhost: api.test\r\n\r\n"));
    }

    /// An empty one ends the body.
    #[track_caller]
    pub(crate) fn send_chunk(&mut self, text: &str) {
        self.send(format!("{:x}\r\n{text}\r\n", text.len()));
    }

    #[track_caller]
    pub(crate) fn head(&mut self) -> Head {
        let line = self.line();
        let header =
            |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        Head { line, headers: std::iter::from_fn(|| header(self.line())).collect() }
    }

    /// A whole response with a `Content-Length`.
    #[track_caller]
    pub(crate) fn response(&mut self) -> (Head, String) {
        let head = self.head();
        let body = self.text(head.header("content-length").expect("a length").parse().expect("a number"));
        (head, body)
    }

    #[track_caller]
    pub(crate) fn status(&mut self) -> u16 {
        self.response().0.status()
    }

    #[track_caller]
    pub(crate) fn chunk(&mut self) -> String {
        let length = usize::from_str_radix(&self.line(), 16).expect("a chunk's length");
        let text = self.text(length);
        self.line();
        text
    }

    #[track_caller]
    pub(crate) fn text(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).expect("a body");
        String::from_utf8(bytes).expect("text")
    }

    /// Waits for the other end to close, and returns what it sent first.
    #[track_caller]
    pub(crate) fn until_closed(&mut self) -> String {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stayed open");
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.0.read_line(&mut line).expect("a line"), 0, "the connection was closed");
        line.trim_end().to_owned()
    }
}

impl Head {
    pub(crate) fn status(&self) -> u16 {
        self.line[9..12].parse().expect("a status")
    }

    /// The only line of this name.
    #[track_caller]
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut values = self.headers.iter().filter(|(own, _)| own == name).map(|(_, value)| value.as_str());
        let first = values.next();
        assert_eq!(values.next(), None, "{name} is repeated in {self:?}");
        first
    }
}

fn patient(stream: TcpStream) -> TcpStream {
    stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(PATIENCE))).expect("socket options");
    stream.set_nodelay(true).expect("a socket option");
    stream
}
