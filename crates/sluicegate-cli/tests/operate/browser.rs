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

    /// The text on show in the elements that match. Any run of white space counts as one space.
    pub(crate) fn text(&self, selector: &str) -> String {
        let shown = format!(
            "[...document.querySelectorAll({selector:?})].filter((e) => e.checkVisibility())\
             .map((e) => e.innerText).join(' ').replace(/\\s+/g, ' ')"
        );
        self.evaluate(&shown).as_str().unwrap().into()
    }

    /// Waits until an element is on show with this text in it.
    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        self.waits(|| self.text(selector).contains(text), || format!("{selector} does not show {text:?}"));
    }

    /// Waits until the element is on show, and clicks it.
    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.send(&format!("element/{}/click", self.find(selector)), json!({}));
    }

    /// Replaces a field's text.
    #[track_caller]
    pub(crate) fn fill(&self, selector: &str, text: &str) {
        let field = self.find(selector);
        self.send(&format!("element/{field}/clear"), json!({}));
        self.send(&format!("element/{field}/value"), json!({"text": text}));
    }

    /// Replaces a field's text, and presses Enter.
    #[track_caller]
    pub(crate) fn submit(&self, selector: &str, text: &str) {
        self.fill(selector, &format!("{text}{ENTER}"));
    }

    pub(crate) fn reload(&self) {
        self.send("refresh", json!({}));
    }

    pub(crate) fn back(&self) {
        self.send("back", json!({}));
    }

    pub(crate) fn resize_as_phone(&self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 2, "mobile": true});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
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
    pub(crate) fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.send("goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// Exceptions, failed loads and breaches of the content security policy since the last call.
    pub(crate) fn errors(&self) -> Vec<Value> {
        serde_json::from_value(self.send("se/log", json!({"type": "browser"}))).unwrap()
    }

    #[track_caller]
    fn waits(&self, condition: impl Fn() -> bool, failure: impl Fn() -> String) {
        let started = Instant::now();
        while !condition() {
            assert!(started.elapsed() < PATIENCE, "{} in: {}\n{:?}", failure(), self.text("body"), self.errors());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    #[track_caller]
    fn find(&self, selector: &str) -> String {
        let element = format!("document.querySelector({selector:?})");
        // An option has no box of its own.
        let is_shown = format!("({element}?.closest('select') ?? {element})?.checkVisibility()");
        self.waits(|| self.evaluate(&is_shown) == true, || format!("no {selector}"));
        self.evaluate(&format!("{element}.scrollIntoView({{block: 'nearest'}})"));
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
