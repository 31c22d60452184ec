//! The dashboard's files, compiled in. They hold no data: the page asks the admin API for that, with the token.

use axum::Router;
use axum::extract::OriginalUri;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

use super::Control;

/// Only its own files, in no frame, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const PAGE: &str = include_str!("dashboard/assets/index.html");
const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (concat!("/assets/", $name), $media_type, include_str!(concat!("dashboard/assets/", $name)))
    };
}

/// Each file's path, media type and text.
const FILES: &[(&str, &str, &str)] = &[
    ("/index.html", HTML, PAGE),
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("api.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("client.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("events.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("health.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("report.js", SCRIPT),
    asset!("standing.js", SCRIPT),
    asset!("traffic.js", SCRIPT),
];

pub(super) fn routes() -> Router<Control> {
    let router = Router::new().route("/", get(front_page));
    FILES
        .iter()
        .fold(router, |router, &(path, media_type, text)| router.route(path, get(async move || file(media_type, text))))
}

/// The page's links are relative, so under `/limits` they would miss. axum's `nest` does not pass `/limits/` on, which
/// is why the redirect names the file.
async fn front_page(OriginalUri(uri): OriginalUri) -> Response {
    match uri.path().rsplit('/').next() {
        None | Some("") => file(HTML, PAGE),
        Some(mount) => Redirect::temporary(&format!("./{mount}/index.html")).into_response(),
    }
}

fn file(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
