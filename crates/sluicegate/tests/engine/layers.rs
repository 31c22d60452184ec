//! Imports point one way: a module of the library may use only those below it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// From the top down.
#[rustfmt::skip]
const ORDER: &[&str] = &[
    // Front doors, and what they show of the limiter.
    "control", "http", "metrics", "advice",
    "limiter", "recorder", "decision", "ticket",
    "events", "accounts",
    "store", "policy", "request",
    "algorithm",
    // Leaves.
    "rate", "units", "cost", "decimal", "fingerprint", "histogram", "tally", "https",
    "clock", "random", "shown", "error", "bounds",
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name after each `crate::`, or every name if a list follows. Comments and unit tests are left out.
fn names_used(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code: String = code.filter(|line| !line.trim_start().starts_with("//")).collect();
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => words(list.split(';').next().unwrap()).take(usize::MAX),
        None => words(rest).take(1),
    });
    paths.map(String::from).collect()
}

fn visit(path: &Path, check: &mut impl FnMut(&Path)) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| visit(&entry.unwrap().path(), check)),
        Err(_) if path.extension().is_some_and(|own| own == "rs") && !path.ends_with("tests.rs") => check(path),
        Err(_) => {}
    }
}

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut ranks: BTreeMap<_, _> = ORDER.iter().enumerate().map(|(rank, name)| (name.to_string(), rank)).collect();
    // What the crate's root exports ranks as the module that it comes from.
    for export in fs::read_to_string(root.join("lib.rs")).unwrap().split("pub use self::").skip(1) {
        let mut names = words(export.split(';').next().unwrap());
        let rank = ranks[names.next().unwrap()];
        ranks.extend(names.map(|name| (name.to_owned(), rank)));
    }

    let (mut upward, mut downward) = (Vec::new(), 0);
    visit(&root, &mut |path| {
        let relative = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let module = words(relative).next().unwrap();
        if module == "lib" {
            return;
        }
        let own = ranks.get(module).unwrap_or_else(|| panic!("give `{module}` its place in ORDER"));
        for name in names_used(&fs::read_to_string(path).unwrap()) {
            match ranks.get(&name) {
                Some(rank) if rank < own => upward.push(format!("{relative} uses {name}")),
                _ => downward += 1,
            }
        }
    });
    assert!(upward.is_empty(), "{upward:#?}");
    assert!(downward > 300, "only {downward} imports were read");
}
