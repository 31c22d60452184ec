//! The scripts, put together from the files in `lua/`.
//!
//! A file's sections start at lines such as `--- read`, and a line such as `--> read` is a place for one. Each algorithm
//! is written once, in sections that every script uses:
//!
//! | Section | Has | Must |
//! |---|---|---|
//! | `pass` | `cursor` and `replied`, in a batch | Move them past any further arguments and keys of its own |
//! | `read` | `key`, `place`, `amount`, `window`, `capacity`, `calendar` | Declare `used`, and `state` for the reply |
//! | `report` | Also `cost`, the `added` to be charged, and `overflows` if a request may not fit | Declare `state`, if `read` could not |
//! | `detail` | Also `reach`, what a line costs up to this request | Add to `state` what Rust needs to foresee its turn |
//! | `charge` | Also `added`, above 0 | Write it, and set `reset` to the wait until nothing is used |
//! | `refund` | Also `refunded` and `until_ms` | Write it |
//! | `helpers` | | Define what the others call |

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::algorithm::Algorithm;

const START: &str = include_str!("../lua/start.lua");
const BATCH: &str = include_str!("../lua/batch.lua");
const GENERAL: &str = include_str!("../lua/general.lua");
const HOLDS: &str = include_str!("../lua/holds.lua");
const LINE: &str = include_str!("../lua/line.lua");
const METER: &str = include_str!("../lua/meter.lua");
const METER_TURN: &str = include_str!("../lua/meter_turn.lua");
const METER_CHANGES: &str = include_str!("../lua/meter_changes.lua");
const STRINGS: &str = include_str!("../lua/strings.lua");
const WIDE: &str = include_str!("../lua/wide.lua");

/// Each algorithm with its source, and the shared files whose helpers it needs. The meter's row is the last.
const SOURCES: [(Algorithm, &str, &[&str]); 5] = [
    (Algorithm::SlidingLog, include_str!("../lua/sliding_log.lua"), &[]),
    (Algorithm::SlidingWindow, include_str!("../lua/sliding_window.lua"), &[STRINGS, WIDE]),
    (Algorithm::TokenBucket, include_str!("../lua/token_bucket.lua"), &[STRINGS, WIDE]),
    (Algorithm::FixedWindow, include_str!("../lua/fixed_window.lua"), &[STRINGS]),
    (Algorithm::FixedWindow, METER, &[STRINGS]),
];

/// The number of a fixed window that has a meter.
const METERED: u8 = SOURCES.len() as u8;

/// Each level of a batch script has some 25 local variables, and Lua allows a function 200. A meter's counts twice.
pub(super) const MAX_LEVELS: usize = 6;

/// Which script a job needs. Only jobs of one shape can share a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Shape {
    General,
    /// The general script with meters, which make it several times as long to send.
    Metered,
    /// The [number](number_of) of each level's algorithm, from the outermost in, and then zeros.
    Batch([u8; MAX_LEVELS]),
}

pub(super) struct Script {
    pub(super) text: String,
    pub(super) sha: String,
}

/// An algorithm's place in [`SOURCES`], counted from 1 as Lua does. Concurrency has no counter, and is 0.
pub(super) fn number_of(algorithm: Algorithm, is_metered: bool) -> u8 {
    let plain = || SOURCES.iter().position(|(own, ..)| *own == algorithm).map_or(0, |place| place as u8 + 1);
    debug_assert_eq!(plain() == 0, algorithm == Algorithm::Concurrency, "{algorithm:?} needs a row in SOURCES");
    if is_metered { METERED } else { plain() }
}

impl Shape {
    /// It is written when it is first needed. A policy's requests have only a few shapes.
    pub(super) fn script(self) -> Arc<Script> {
        static WRITTEN: LazyLock<Mutex<HashMap<Shape, Arc<Script>>>> = LazyLock::new(Mutex::default);
        let write = || {
            let text = self.write();
            Arc::new(Script { sha: sha1_smol::Sha1::from(&text).digest().to_string(), text })
        };
        WRITTEN.lock().entry(self).or_insert_with(write).clone()
    }

    fn write(self) -> String {
        let sources: Vec<_> = match self {
            Self::General => SOURCES.iter().take(usize::from(METERED) - 1).collect(),
            Self::Metered => SOURCES.iter().collect(),
            Self::Batch(numbers) => {
                numbers.iter().filter_map(|n| SOURCES.get(usize::from(*n).checked_sub(1)?)).collect()
            }
        };
        let mut files = if let Self::Batch(_) = self { Vec::new() } else { vec![HOLDS, LINE] };
        for file in sources.iter().flat_map(|(_, source, shared)| shared.iter().chain([source])) {
            if !files.contains(file) {
                files.push(file);
            }
        }
        let helpers: String = files.into_iter().map(|file| section(file, "helpers").to_owned() + "\n").collect();
        let sources = sources.into_iter().map(|(_, source, _)| *source);
        let work = match self {
            Self::General | Self::Metered => {
                let counters: String =
                    sources.map(|source| with_algorithm(section(GENERAL, "counter"), source)).collect();
                let changes = if self == Self::Metered { section(METER_CHANGES, "amend_meter") } else { "" };
                let work = fill(section(GENERAL, "work"), "amend_meter", &with_algorithm(changes, METER));
                let work = fill(&work, "meter_number", &format!("local METER = {METERED}"));
                fill(&work, "counters", &counters)
            }
            Self::Batch(_) => {
                let levels = sources.map(|source| with_algorithm(section(BATCH, "level"), source));
                let nested = levels.rfold(String::new(), |inner, level| fill(&level, "level", &inner));
                fill(section(BATCH, "work"), "level", &nested)
            }
        };
        fill(&fill(START, "helpers", &helpers), "work", &work)
    }
}

fn with_algorithm(template: &str, source: &str) -> String {
    let own = ["pass", "read", "report", "detail", "charge", "refund"].map(|name| (name, source));
    let of_meters = [("turn", METER_TURN), ("spend", METER), ("add_run", METER), ("save", METER), ("balance", METER)];
    let sections = own.into_iter().chain(of_meters).chain([("get", STRINGS), ("put", STRINGS)]);
    sections.fold(template.into(), |text, (name, file)| fill(&text, name, section(file, name)))
}

/// It is empty if the file has none of that name.
fn section<'a>(file: &'a str, name: &str) -> &'a str {
    file.split("\n--- ").find_map(|section| section.strip_prefix(name)?.strip_prefix('\n')).unwrap_or_default()
}

fn fill(template: &str, name: &str, text: &str) -> String {
    template.replace(&format!("--> {name}\n"), &format!("{text}\n"))
}
