//! WebSocket, HTTP/2 on either side, and TLS to the app.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Collected, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use crate::support::Sluicegate;
use crate::wire::{App, CHUNKED, OK, ROOMY, Wire, begin, proxy};

const HANDSHAKE: &str = "GET /chat HTTP/1.1\r\nhost: api.test\r\nconnection: keep-alive, Upgrade\r\n\
    upgrade: WebSocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";

/// The client's and the app's ends of an open WebSocket.
pub(crate) fn websocket(server: &Sluicegate, app: &App) -> (Wire, Wire) {
    let mut client = Wire::connect(server.gate);
    client.send(HANDSHAKE);
    let (mut app, request) = app.accept();
    assert_eq!([request.header("connection"), request.header("upgrade")], [Some("upgrade"), Some("websocket")]);
    assert_eq!(request.header("sec-websocket-key"), Some("dGhlIHNhbXBsZSBub25jZQ=="));
    app.send("HTTP/1.1 101 X\r\nconnection: Upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: proof\r\n\r\nhello");
    let response = client.head();
    assert_eq!((response.status(), response.header("sec-websocket-accept")), (101, Some("proof")));
    assert_eq!([response.header("connection"), response.header("upgrade")], [Some("upgrade"), Some("websocket")]);
    assert!(response.header("ratelimit").is_some());
    assert_eq!(client.text(5), "hello");
    (client, app)
}

async fn over_http2(gate: SocketAddr, request: Request<Full<Bytes>>) -> Response<Collected<Bytes>> {
    let stream = TokioIo::new(TcpStream::connect(gate).await.expect("a connection"));
    let (mut client, driver) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.expect("HTTP/2");
    tokio::spawn(driver);
    let (head, body) = client.send_request(request).await.expect("a response").into_parts();
    Response::from_parts(head, body.collect().await.expect("a body"))
}

/// Writes `NAME.pem` and `NAME.key`, for `localhost`.
fn certify(folder: &Path, name: &str) {
    let request = format!(
        "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE"
    );
    let made = Command::new("openssl").args(request.split_whitespace()).current_dir(folder).output().expect("openssl");
    assert!(made.status.success(), "{made:?}");
}

#[test]
fn a_websocket_is_one_request_and_carries_bytes_both_ways_until_one_side_closes() {
    let (server, app) = proxy(Sluicegate::with_rate("1/hour"));
    let (mut client, mut app) = websocket(&server, &app);
    for _ in 0..3 {
        client.send("ping");
        assert_eq!(app.text(4), "ping");
        app.send("pong");
        assert_eq!(client.text(4), "pong");
    }
    drop(client);
    assert_eq!(app.until_closed(), "");

    let mut second = Wire::connect(server.gate);
    second.send(HANDSHAKE);
    assert_eq!(second.status(), 429);
}

#[test]
fn requests_after_a_declined_websocket_are_still_limited() {
    let (server, app) = proxy(Sluicegate::with_rate("1/hour"));
    let mut client = Wire::connect(server.gate);
    client.send(HANDSHAKE);
    app.answer(403, "");
    assert_eq!(client.status(), 403);
    client.get("/");
    assert_eq!(client.status(), 429);
}

#[test]
fn an_upgrade_to_h2c_is_not_offered_to_the_app() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send("GET / HTTP/1.1\r\nhost: a.test\r\nconnection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AA\r\n\r\n");
    let seen = app.answer(200, "");
    assert_eq!(["connection", "upgrade", "http2-settings"].map(|name| seen.header(name)), [None; 3]);
    assert_eq!(client.status(), 200);
}

#[test]
fn an_http2_client_reaches_an_http1_app_and_is_limited_alike() {
    let (server, app) = proxy(Sluicegate::with_rate("1/hour"));
    let runtime = Runtime::new().unwrap();
    let request = || {
        let request = Request::post("http://api.test/a?b").header("cookie", "a=1").header("cookie", "b=2");
        request.body(Full::from("hello")).unwrap()
    };
    let first = runtime.spawn(over_http2(server.gate, request()));
    let (mut app, seen) = app.accept();
    assert_eq!(seen.line, "POST /a?b HTTP/1.1");
    assert_eq!([seen.header("host"), seen.header("cookie")], [Some("api.test"), Some("a=1; b=2")]);
    assert_eq!(app.text(5), "hello");
    app.send(format!("{CHUNKED}2\r\nok\r\n0\r\n\r\n"));
    assert_eq!(runtime.block_on(first).unwrap().into_body().to_bytes(), "ok");

    let second = runtime.block_on(over_http2(server.gate, request()));
    assert_eq!((second.status().as_u16(), second.headers().contains_key("retry-after")), (429, true));
}

#[test]
fn an_http2_app_gets_requests_and_sends_trailers_as_grpc_does() {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let upstream = listener.local_addr().unwrap().to_string();
    runtime.spawn(async move {
        let echo = service_fn(async |request: Request<Incoming>| {
            let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
            let seen = format!("{} {:?} {:?}", request.uri().path(), header("te"), header("x-forwarded-host"));
            let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), HeaderValue::from(0))]);
            Ok::<_, Infallible>(Response::new(Full::<Bytes>::from(seen).with_trailers(async { Some(Ok(trailers)) })))
        });
        let stream = TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http2::Builder::new(TokioExecutor::new()).serve_connection(stream, echo).await
    });
    let server = Sluicegate::with_rate(ROOMY).args(["--upstream", &upstream, "--upstream-http2"]).start();

    let call = Request::post("http://api.test/Greeter/Greet").header("te", "trailers").body(Full::from("hi")).unwrap();
    let body = runtime.block_on(over_http2(server.gate, call)).into_body();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    assert_eq!(body.to_bytes(), r#"/Greeter/Greet Some("trailers") Some("api.test")"#);
    assert!(server.get("/plain").send().body.starts_with("/plain None"));
}

#[test]
fn an_https_app_is_reached_only_if_its_certificate_is_trusted() {
    let folder = TempDir::new().unwrap();
    let file = |name| folder.path().join(name);
    certify(folder.path(), "app");
    certify(folder.path(), "other");
    let certificate = CertificateDer::from_pem_file(file("app.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(file("app.key")).unwrap();
    #[allow(deprecated, reason = "it takes the one provider that is built in")]
    let tls = Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key).unwrap());
    let app = App::new();
    let trusting = |name| {
        let launch = Sluicegate::with_rate(ROOMY).env("SSL_CERT_FILE", file(name));
        launch.args(["--upstream", &format!("https://localhost:{}", app.port())]).start()
    };
    let accept = || StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), app.accept_stream());

    let server = trusting("app.pem");
    let mut client = begin(&server, "/secure");
    let mut secured = Wire::on(accept());
    assert_eq!(secured.head().line, "GET /secure HTTP/1.1");
    secured.send(OK);
    assert_eq!(client.response().1, "ok");

    let server = trusting("other.pem");
    let mut client = begin(&server, "/secure");
    assert!(std::io::Read::read(&mut accept(), &mut [0]).is_err());
    assert_eq!(client.status(), 502);
    server.wait_for_log("certificate");
}
