//! Respelling a path gains a client nothing.

use crate::support::{Engine, call, policy};

#[test]
fn respellings_of_a_path_share_its_counter() {
    let engine =
        Engine::new(policy("[limits.login]\nwhen = { path = '/login' }\nper = ['ip', 'path']\nrate = '2/min'"));
    assert_eq!(engine.admitted(&call("POST", "/login"), 3, 200), 2);
    let plain = ["/login/", "/LOGIN", "//login", "/%6cogin", "/%4Cogin", "/login?a=1", "/login#a", "/login//"];
    for path in plain.into_iter().chain(["/./login", "/a/../login", "/a/%2E%2e/login", "http://example.com/login"]) {
        assert!(!engine.check(&call("POST", path)).allowed(), "{path}");
    }
    for path in ["/logins", "/login/x", "/x/login", "/%256cogin", "/?next=/login"] {
        assert_eq!(engine.capacities(&call("POST", path)), "", "{path}");
    }
}

#[test]
fn a_request_is_let_off_only_if_both_forms_of_its_path_are() {
    for text in [
        "exempt = { path = '/health/**' }\n[limits.api]\nrate = '1/min'",
        "[limits.api]\nrate = '1/min'\nunless = { path = '/health/**' }",
    ] {
        let engine = Engine::new(policy(text));
        for path in ["/health", "/health/", "/health/db?full=1"] {
            assert_eq!(engine.capacities(&call("GET", path)), "", "{path}");
        }
        for path in ["/health/%2e%2e/login", "/health/../login", "/login/../health", "/healthy", "/login?/health"] {
            assert_eq!(engine.capacities(&call("GET", path)), "api 1", "{path}");
        }
    }
}

#[test]
fn a_limit_applies_if_either_form_of_the_path_matches() {
    let engine = Engine::new(policy("[limits.files]\nwhen = { path = '/files/**' }\nrate = '1/min'"));
    for path in ["/files/../other", "/other/../files/a"] {
        assert_eq!(engine.capacities(&call("GET", path)), "files 1", "{path}");
    }
}

#[test]
fn a_rule_for_get_covers_head() {
    let engine = Engine::new(policy("[limits.report]\nwhen = { method = 'get', path = '/report' }\nrate = '2/min'"));
    let admitted = ["GET", "HEAD", "HEAD", "POST"].map(|method| engine.check(&call(method, "/report")).allowed());
    assert_eq!(admitted, [true, true, false, true]);
}

#[test]
fn paths_of_one_pattern_are_one_route_and_so_are_all_the_others() {
    let text =
        "[limits.users]\nwhen = { path = '/users/{id}' }\nrate = '9/min'\n[limits.each]\nper = 'route'\nrate = '1/min'";
    let engine = Engine::new(policy(text));
    let admitted = ["/users/1", "/Users/2", "/a", "/b"].map(|path| engine.check(&call("GET", path)).allowed());
    assert_eq!(admitted, [true, false, true, false]);
}
