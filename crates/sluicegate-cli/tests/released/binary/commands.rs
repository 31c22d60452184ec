//! Written against release 0.1.0, and never edited to pass: if it fails, mend the binary.
//!
//! Commands, flags and variables, as `--help` lists them.

use super::{Facts, assert_kept, printed};
use crate::support::binary;

#[test]
fn every_released_command_flag_and_variable_is_there() {
    let mut facts = Facts::new();
    read_help("sluicegate", &mut facts);
    assert_kept("commands.txt", &facts);
}

fn read_help(command: &str, facts: &mut Facts) {
    facts.insert(command.into());
    let help = printed(binary().args(command.split(' ').skip(1)).arg("-h"));

    let subcommands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in subcommands.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        read_help(&format!("{command} {name}"), facts);
    }

    // A long entry goes on in lines that are indented further than any flag is.
    let entries = help.replace("\n        ", " ");
    for entry in entries.lines().map(str::trim).filter(|line| line.starts_with(['-', '<', '['])) {
        read_entry(command, entry, facts);
    }
}

/// Reads a line such as `-c, --config <FILE>  The policy [env: SLUICEGATE_CONFIG=]`.
fn read_entry(command: &str, entry: &str, facts: &mut Facts) {
    let (usage, about) = entry.split_once("  ").unwrap_or((entry, ""));
    let flags: Vec<_> = usage.split([',', ' ']).filter(|word| word.starts_with('-')).collect();
    let name = flags.last().unwrap_or(&"ARGUMENT");
    let value = if usage.contains('<') { " VALUE" } else { "" };
    facts.extend(flags.iter().map(|flag| format!("{command} {flag}{value}")));

    for note in about.split('[').filter_map(|rest| Some(rest.split_once(']')?.0)) {
        let Some((kind @ ("env" | "default" | "possible values"), values)) = note.split_once(": ") else { continue };
        // A default that is a phrase is wording, and not a value.
        if kind != "default" || !values.contains(' ') {
            let values = values.trim_end_matches('=').split(", ");
            facts.extend(values.map(|value| format!("{command} {name}, {kind}: {value}")));
        }
    }
}
