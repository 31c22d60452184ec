//! The examples do what their headers say.

#[path = "../../examples/tiers.rs"]
#[expect(dead_code, reason = "its `main`")]
mod tiers;
#[path = "../../examples/uploads.rs"]
#[expect(dead_code, reason = "its `main`")]
mod uploads;

use crate::support::{App, get, post};

fn serving(router: axum::Router) -> App {
    App::with("limits.unused.rate = '1/s'", |_| router)
}

#[tokio::test]
async fn uploads_run_out_while_the_rest_of_the_api_is_served() {
    let app = serving(uploads::app().unwrap());
    assert_eq!(app.statuses((0..4).map(|_| post("/upload", "hello"))).await, [200, 200, 200, 429]);
    assert_eq!(app.send(get("/")).await.body, "hello\n");
}

#[tokio::test]
async fn each_tier_has_its_rate_and_only_failed_logins_count() {
    let app = serving(tiers::app().unwrap());
    for (token, standing) in [("none", "9 of 10"), ("demo-free", "59 of 60"), ("demo-paid", "599 of 600")] {
        let reply = app.send(get("/").header("authorization", format!("Bearer {token}"))).await;
        assert_eq!(reply.body, format!("api: {standing} left\n"));
    }
    let passwords = ["demo", "wrong", "wrong", "demo", "wrong", "demo"];
    assert_eq!(app.statuses(passwords.map(|password| post("/login", password))).await, [200, 401, 401, 200, 401, 429]);
}
