//! Finding nginx, Traefik, Caddy and Envoy.

use std::env;
use std::path::PathBuf;

/// A gateway's program, from where `scripts/gateways` installs it or else from the `PATH`.
#[track_caller]
pub fn gateway(name: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = cache.map(|cache| cache.join("sluicegate/gateways/bin")).into_iter().chain(env::split_paths(&path));
    let found = folders.chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed: run scripts/gateways, or pass `-- --skip through_{name}`"))
}
