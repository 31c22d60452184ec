//! The examples, grown into configs such as people already have: passwords, an auth service, a cache, error pages, HSTS.
//!
//! A file in `hosts/` holds the additions for one gateway. Each starts with `@@ after: LINE` or `@@ before: LINE`,
//! which names a line of the example.

use std::fs;

use crate::stack::Example::{self, *};
use crate::stack::{Stack, policy, test_file};
use crate::support::Sluicegate;

/// The host's config with Sluicegate in it, under the examples' policy and `more`.
pub(crate) fn with_sluicegate(example: Example, more: &str) -> Stack {
    example.start_with(Sluicegate::with_policy(&policy(more)), &[], |config| with_additions(example, &config))
}

/// The host's config as it was before.
pub(crate) fn without_sluicegate(example: Example) -> Stack {
    // This policy would refuse any request that was still checked.
    let launch = Sluicegate::with_policy(&policy("[limits.none]\nrate = '0/s'"));
    example.start_with(launch, &[], |config| remove_check(example, &with_additions(example, &config)))
}

fn with_additions(example: Example, config: &str) -> String {
    let file = match example {
        Nginx | ReleasedNginx => "hosts/nginx.txt",
        Caddy => "hosts/caddy.txt",
        Traefik | TraefikFailOpen => "hosts/traefik.txt",
        EnvoyExtAuthz | EnvoyRateLimit => "hosts/envoy.txt",
    };
    let additions = fs::read_to_string(test_file(file)).unwrap().replace("HOSTS", test_file("hosts").to_str().unwrap());
    let added = |side: &str, line: &str| {
        let heading = format!("{side}: {}\n", line.trim());
        additions.split("@@ ").find_map(|addition| addition.strip_prefix(&heading)).unwrap_or_default()
    };
    config.lines().flat_map(|line| [added("before", line), line, "\n", added("after", line)]).collect()
}

fn remove_check(example: Example, config: &str) -> String {
    match example {
        Nginx | ReleasedNginx => {
            // The site gets the public port back.
            let (front, site) = ("listen 127.0.0.1:8000", "listen 127.0.0.1:8001");
            let swapped: Vec<_> = config.split(site).map(|part| part.replace(front, site)).collect();
            let config = if swapped.len() > 1 { swapped.join(front) } else { config.to_owned() };
            config.replace("include sluicegate", "# ")
        }
        Caddy => config.replace("import sluicegate\n", "\n"),
        Traefik | TraefikFailOpen => {
            config.replace(", sluicegate", "").replace("[sluicegate]\n      service", "[]\n      service")
        }
        EnvoyExtAuthz | EnvoyRateLimit => {
            let (start, rest) = config.split_once("http_filters:\n").unwrap();
            let hosts_own = rest.find("                  - name: basic").unwrap();
            format!("{start}http_filters:\n{}", &rest[hosts_own..])
        }
    }
}
