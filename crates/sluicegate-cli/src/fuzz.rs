//! What `scripts/fuzz` runs under libFuzzer, in place of the binary's `main`.
//!
//! A target gives any bytes to some parsers, and panics only if they do, or if two readings that must agree do not.

#![allow(clippy::unwrap_used, reason = "a target fails as a test does")]

mod files;
mod http;

use std::path::PathBuf;

use futures_util::FutureExt;

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 7] = [
    ("policy", files::policy),
    ("values", files::values),
    ("accounts", files::accounts),
    ("lines", files::lines),
    ("log", files::log),
    ("request", http::request),
    ("reply", http::reply),
];

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static CHOSEN: std::sync::LazyLock<Target> = std::sync::LazyLock::new(|| {
        let wanted = std::env::var("SLUICEGATE_FUZZ").unwrap_or_default();
        TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("SLUICEGATE_FUZZ must name a target").1
    });
    CHOSEN(bytes);
});

/// The memory store never makes a future wait.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().unwrap()
}

/// A file of this process's own, in the temporary folder.
fn scratch(name: &str) -> PathBuf {
    std::env::temp_dir().join(format!("sluicegate-fuzz-{}-{name}", std::process::id()))
}

/// Each folder has the target's first inputs, and those that once made it fail.
#[test]
fn every_target_takes_the_inputs_that_are_kept_for_it() {
    for (name, target) in TARGETS {
        let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz").join(name);
        for file in std::fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            println!("{}", path.display());
            target(&std::fs::read(path).unwrap());
        }
    }
}
