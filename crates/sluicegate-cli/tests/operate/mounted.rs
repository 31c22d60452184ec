//! The library's control plane in a Rust app, used through a browser, the commands and HTTP.

use std::io::Read;
use std::net::{SocketAddr, TcpStream};

use axum::Router;
use serde_json::json;
use sluicegate::control::Control;
use sluicegate::{Limiter, Request};
use test_servers::wait_until;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::browser::Browser;
use crate::support::{Call, binary};
use crate::{assert_has, succeeds};

const ANN: &str = "hush-5d0c1e7b92a4f6";
const BOB: &str = "hush-77e3a90b4c12d8";

fn limiter() -> Limiter {
    Limiter::new("limits.api = { per = 'user', rate = '1/hour' }".parse().unwrap()).unwrap()
}

fn control() -> Control {
    Control::new(limiter()).unwrap()
}

/// An app that is served without `ConnectInfo`.
struct App {
    runtime: Runtime,
    address: SocketAddr,
}

impl App {
    fn serving(router: Router) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { runtime, address }
    }

    fn mounting(control: Control) -> Self {
        Self::serving(Router::new().nest_service("/limits", control.router()))
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn get(&self, path: &str) -> Call<'static> {
        Call::new("GET", &self.url(path))
    }
}

fn status_at(address: SocketAddr) -> Call<'static> {
    Call::new("GET", &format!("http://127.0.0.1:{}/v1/admin/status", address.port()))
}

#[test]
fn a_mounted_router_is_closed_until_it_has_a_token() {
    let (closed, guarded) = (App::mounting(control()), App::mounting(control().read_only_token("bob", BOB).unwrap()));
    for path in ["/limits/v1/admin/status", "/limits/metrics"] {
        assert_has(&closed.get(path).send().problem(403), "behind_own_auth");
        guarded.get(path).send().problem(401);
        assert_eq!(guarded.get(path).bearer(BOB).send().status, 200);
    }
    Call::new("DELETE", &guarded.url("/limits/v1/admin/accounts/user/u1")).bearer(BOB).send().problem(403);
}

#[test]
fn an_app_can_vouch_for_its_callers_but_not_for_foreign_pages() {
    const STATUS: &str = "/limits/v1/admin/status";
    let local = App::mounting(control().on_loopback().host("https://Limits.test:8443/").unwrap());
    let signed_in = App::mounting(control().behind_own_auth());
    for app in [&local, &signed_in] {
        assert_eq!([STATUS, "/limits/metrics"].map(|path| app.get(path).send().status), [200; 2]);
        app.get(STATUS).header("origin", "https://page.test").send().problem(403);
    }
    let by_name = |app: &App, name| app.get(STATUS).header("host", name).send().status;
    assert_eq!([by_name(&local, "page.test"), by_name(&local, "limits.test")], [403, 200]);
    assert_eq!(by_name(&signed_in, "app.test"), 200);
    App::mounting(control().behind_own_auth().token("ann", ANN).unwrap()).get(STATUS).send().problem(401);
}

#[test]
fn the_dashboard_works_under_a_path_with_or_without_the_slash() {
    let limiter = limiter();
    let router = Control::new(limiter.clone()).unwrap().on_loopback().router();
    let app = App::serving(Router::new().nest_service("/limits", router.clone()).nest("/ops/limits", router));
    assert!(app.runtime.block_on(limiter.check(&Request::new().with("user", "u1"))).unwrap().allowed());
    let browser = Browser::open(&app.url("/limits/"));
    browser.sees("body", "user=u1");
    for path in ["/limits", "/ops/limits"] {
        browser.go_to(&app.url(path));
        browser.sees("body", "user=u1");
    }
}

#[test]
fn the_commands_reach_a_mounted_router_and_events_name_the_token() {
    let (limiter, folder) = (limiter(), tempfile::tempdir().unwrap());
    let file = folder.path().join("tokens");
    std::fs::write(&file, format!("ann {ANN}")).unwrap();
    let router = Control::new(limiter.clone()).unwrap().token_file(&file).unwrap().router();
    // The app's own path parameter must not be taken for one of the API's.
    let app = App::serving(Router::new().nest("/in/{region}/limits", router));
    let cli = |line: &str| {
        let mut command = binary();
        command.args(line.split(' ')).env("SLUICEGATE_ADMIN_TOKEN_FILE", &file);
        succeeds(command.env("SLUICEGATE_CONTROL", app.url("/in/eu/limits")))
    };
    cli("account set user=u1 --rate api=5/hour");
    assert!(limiter.accounts().get("user", "u1").is_some());
    assert_has(&cli("events --json"), r#""ann (token)""#);
}

#[test]
fn a_mounted_document_describes_only_what_is_there_and_requires_what_is_always_sent() {
    let document = App::mounting(control()).get("/limits/openapi.json").send().json();
    assert!(document["paths"].get("/v1/admin/grant").is_some() && document["paths"].get("/v1/check").is_none());
    assert_eq!(document["components"]["schemas"]["AccountPage"]["required"], json!(["accounts", "next"]));
    for rest in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let reference = rest.split('"').next().unwrap();
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}

#[test]
fn a_port_of_its_own_serves_until_it_is_closed_and_is_then_free() {
    let runtime = Runtime::new().unwrap();
    let _context = runtime.enter();
    let serving = control().serve("localhost:0").unwrap();
    let address = serving.address();
    let mut idle = TcpStream::connect(address).unwrap();
    assert_eq!(status_at(address).send().status, 200);
    assert_has(&control().serve(format!("localhost:{}", address.port())).unwrap_err().to_string(), "in use");

    runtime.block_on(serving.close());
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    drop(control().serve(address).unwrap());
    wait_until("a port whose handle was dropped answers", || status_at(address).send().status == 200);
}

#[test]
fn a_port_off_loopback_is_closed_whatever_the_app_says() {
    let runtime = Runtime::new().unwrap();
    let _context = runtime.enter();
    for control in [control().on_loopback(), control().behind_own_auth()] {
        let address = control.serve("0.0.0.0:0").unwrap().address();
        assert_has(&status_at(address).send().problem(403), "SLUICEGATE_ADMIN_TOKEN");
    }
}

#[test]
fn a_mistake_in_the_set_up_is_an_error_that_shows_no_token() {
    for (error, cause) in [
        (control().token("ann", "").unwrap_err(), "16 characters"),
        (control().token(ANN, "ann").unwrap_err(), "16 characters"),
        (control().token("", ANN).unwrap_err(), "name"),
        (control().token_file("no-such-tokens").unwrap_err(), "cannot read no-such-tokens"),
        (control().host("two words").unwrap_err(), "limits.example.com"),
        (control().serve("127.0.0.1:0").unwrap_err(), "Tokio runtime"),
    ] {
        assert!(error.to_string().contains(cause) && !error.to_string().contains("hush"), "{error}");
    }
    assert!(!format!("{:?}", control().token("ann", ANN).unwrap()).contains("hush"));
}
