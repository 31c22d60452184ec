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

#[test]
fn a_limit_applies_however_far_a_server_goes_towards_the_normal_form() {
    let engine = Engine::new(policy("[limits.users]\nwhen = { path = '/api/users/{id}' }\nrate = '1/min'"));
    let mixed = ["/API/users/a%2Fb", "/x/../api/users/a%2fb", "/Api\\users/a%2fb", "/API/users/..", "/API/users/a\\b"];
    for path in mixed.into_iter().chain(["/api;v=2/users/a", "/api\\users\\a", "/%61pi/users/a%2f..%2f..%2f.."]) {
        assert_eq!(engine.capacities(&call("GET", path)), "users 1", "{path}");
    }
}

#[test]
fn a_doubtful_spelling_pays_the_higher_price() {
    let prices = "prices = [{ when.path = '/items/**', cost = 2 }, { when.path = '/search', cost = 50 }]";
    let engine = Engine::new(policy(&format!("{prices}\nlimits.api.rate = '1000/min'")));
    let cost = |path| engine.check(&call("GET", path)).limits().next().unwrap().cost();
    assert_eq!(["/items/a", "/ITEMS/a", "/items/../search", "/search", "/a"].map(cost), [2, 2, 50, 50, 1]);
}

#[test]
fn a_route_or_a_parameter_lets_a_request_off_only_in_every_reading() {
    let org = "attributes.org = { path = '/orgs/{org}/**', trust = 'client' }";
    let exempt = "exempt = [{ route = '/static/**' }, { org = 'Acme' }]";
    let engine = Engine::new(policy(&format!("{exempt}\n{org}\nlimits.api.rate = '1/min'")));
    for path in ["/static/a%20b.css", "/orgs/acme/x", "/orgs/Acme"] {
        assert_eq!(engine.capacities(&call("GET", path)), "", "{path}");
    }
    for path in ["/static/../login", "/login/../static/a", "/orgs/other/..%2facme", "/orgs/acme/../../login"] {
        assert_eq!(engine.capacities(&call("GET", path)), "api 1", "{path}");
    }
}

#[test]
fn a_parameter_cannot_be_hidden_or_chosen_by_climbing() {
    let org = "attributes.org = { path = '/orgs/{org}/**', trust = 'client' }";
    let engine = Engine::new(policy(&format!("{org}\nlimits.api = {{ per = 'org', rate = '1/min' }}")));
    let admits = |path| engine.check(&call("GET", path)).allowed();
    assert_eq!(["/orgs/acme", "/orgs/acme/x%2F..%2F..%2F..", "/orgs/acme;1"].map(admits), [true, false, false]);
    assert_eq!(["/orgs/acme/..%2Fa", "/orgs/acme/..%2Fb", "/orgs/a"].map(admits), [true, false, true]);
}

#[test]
fn whatever_follows_a_hosts_colon_is_dropped() {
    let engine = Engine::new(policy("limits.api = { when.host = ['a.test', '[::1]'], rate = '1/min' }"));
    for host in ["a.test:80", "A.test.:x", "a.test:1:2", "a.test:", "[::1]:x", "[::1]"] {
        assert_eq!(engine.capacities(&call("GET", "/").with("host", host)), "api 1", "{host}");
    }
}
