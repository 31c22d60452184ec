//! Headless Chromium, driven through ChromeDriver's WebDriver API.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_servers::{PATIENCE, Process, free_port, wait_for_port};

use crate::support::Call;

pub(crate) const ENTER: &str = "\u{e007}";
pub(crate) const TAB: &str = "\u{e004}";

/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub(crate) struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    /// The browser can resolve no name, so a page that needed a CDN would fail.
    pub(crate) fn open(url: &str) -> Self {
        let port = free_port();
        let driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")));
        wait_for_port(port);
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1000",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let sessions = format!("http://127.0.0.1:{port}/session");
        let session = post(&sessions, &json!({"capabilities": {"alwaysMatch": wanted}}));
        let browser =
            Self { session: format!("{sessions}/{}", session["sessionId"].as_str().unwrap()), _driver: driver };
        browser.go_to(url);
        browser
    }

    pub(crate) fn go_to(&self, url: &str) {
        self.send("url", json!({"url": url}));
    }

    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until an element is on show with this text in it. Any run of white space counts as one space.
    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        let shown = format!(
            "[...document.querySelectorAll({selector:?})].filter((e) => e.checkVisibility())\
             .map((e) => e.innerText).join(' ').replace(/\\s+/g, ' ')"
        );
        let started = Instant::now();
        loop {
            let seen = self.evaluate(&shown);
            if seen.as_str().unwrap().contains(text) {
                return;
            }
            assert!(started.elapsed() < PATIENCE, "{selector} shows {seen}, not {text:?}; errors: {:?}", self.errors());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub(crate) fn click(&self, selector: &str) {
        self.send(&format!("element/{}/click", self.find(selector)), json!({}));
    }

    /// Replaces a field's text, and presses Enter.
    pub(crate) fn submit(&self, selector: &str, text: &str) {
        let field = self.find(selector);
        self.send(&format!("element/{field}/clear"), json!({}));
        self.send(&format!("element/{field}/value"), json!({"text": format!("{text}{ENTER}")}));
    }

    /// Types wherever the focus is.
    pub(crate) fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.send(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()}]}),
        );
    }

    /// Sends a command of the DevTools protocol.
    pub(crate) fn devtools(&self, command: &str, parameters: Value) {
        self.send("goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    /// Exceptions, failed loads and breaches of the content security policy since the last call.
    pub(crate) fn errors(&self) -> Vec<Value> {
        serde_json::from_value(self.send("se/log", json!({"type": "browser"}))).unwrap()
    }

    fn find(&self, selector: &str) -> String {
        self.send("element", json!({"using": "css selector", "value": selector}))[ELEMENT].as_str().unwrap().into()
    }

    fn send(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), &body)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Killing the driver would leave the browser running.
        let _gone = Call::new("DELETE", &self.session).try_send();
    }
}

fn post(url: &str, body: &Value) -> Value {
    let reply = Call::new("POST", url).json(body).send();
    assert_eq!(reply.status, 200, "{body}: {}", reply.body);
    reply.json()["value"].take()
}
