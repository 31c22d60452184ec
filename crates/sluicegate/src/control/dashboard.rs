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
const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (concat!("/assets/", $name), $media_type, include_str!(concat!("dashboard/assets/", $name)))
    };
}

/// Each file's path, media type and text.
const FILES: &[(&str, &str, &str)] = &[
    ("/index.html", HTML, PAGE),
    asset!("style/base.css", STYLE),
    asset!("style/layout.css", STYLE),
    asset!("style/state.css", STYLE),
    asset!("style/controls.css", STYLE),
    asset!("style/figures.css", STYLE),
    asset!("style/lists.css", STYLE),
    asset!("style/narrow.css", STYLE),
    asset!("icon.svg", "image/svg+xml"),
    asset!("actions/act.js", SCRIPT),
    asset!("actions/bans.js", SCRIPT),
    asset!("actions/grant.js", SCRIPT),
    asset!("actions/pause.js", SCRIPT),
    asset!("actions/reset.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("bans.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("client/account.js", SCRIPT),
    asset!("client/days.js", SCRIPT),
    asset!("client/events.js", SCRIPT),
    asset!("client/find.js", SCRIPT),
    asset!("client/limits.js", SCRIPT),
    asset!("client/page.js", SCRIPT),
    asset!("client/verdict.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("events/feed.js", SCRIPT),
    asset!("events/page.js", SCRIPT),
    asset!("events/words.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("health.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("overview/instances.js", SCRIPT),
    asset!("overview/limits.js", SCRIPT),
    asset!("overview/page.js", SCRIPT),
    asset!("overview/top.js", SCRIPT),
    asset!("overview/traffic.js", SCRIPT),
    asset!("parts.js", SCRIPT),
    asset!("place.js", SCRIPT),
    asset!("report.js", SCRIPT),
    asset!("state.js", SCRIPT),
    asset!("watch.js", SCRIPT),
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
