use crate::stack::{Example, policy};
use crate::support::Sluicegate;

#[test]
fn on_the_entry_point_it_limits_routers_that_do_not_name_it() {
    let move_to_entry_point = |config: String| {
        let config = config.replace("      middlewares: [sluicegate]\n", "");
        config.replace("  web:\n", "  web:\n    http: { middlewares: [sluicegate@file] }\n")
    };
    for example in [Example::Traefik, Example::TraefikFailOpen] {
        let stack = example.start_with(Sluicegate::with_policy(&policy("")), &[], move_to_entry_point);
        assert_eq!([(); 4].map(|()| stack.request("POST", "/login").body("").send().status), [200, 200, 200, 429]);
    }
}
