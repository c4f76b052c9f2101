//! Measures every figure of `docs/benchmarks.md` beside its peer, and prints that page's tables.
//! Arguments pick parts and sizes by name, as in `cargo bench -- status forecast usual`.

mod coordination;
mod dashboard;
mod measure;
mod merge;
#[path = "../../tests/cli/support/needs.rs"]
mod needs;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/places.rs"]
mod places;
mod remote;
mod repository;
mod sandbox;
mod sessions;
mod table;

use repository::{Bench, Size};
use table::Table;

const USUAL: Size = Size { files: 2_000, sessions: 20, commits: 10_000, events: 10_000 };
const SIZES: [(&str, Size); 4] = [
    ("usual", USUAL),
    ("files", Size { files: 20_000, ..USUAL }),
    ("sessions", Size { sessions: 200, ..USUAL }),
    ("history", Size { commits: 100_000, events: 100_000, ..USUAL }),
];

type SizedPart = fn(&Bench, &mut Table);
type SinglePart = fn(&mut Table);

/// They share each size's repository, so those that leave something in it come last.
const AT_EACH_SIZE: [(&str, SizedPart); 10] = [
    ("status", sessions::status),
    ("forecast", coordination::forecast),
    ("mcp", coordination::mcp),
    ("stats", sessions::stats),
    ("dashboard", dashboard::idle),
    ("new", sessions::new),
    ("run", sandbox::whole_run),
    ("commit", coordination::commit),
    ("hook", sessions::hook),
    ("claims", coordination::claims),
];

const ONCE: [(&str, SinglePart); 11] = [
    ("merge", merge::long_files),
    ("corpus", merge::corpus),
    ("quiet-runs", dashboard::quiet_runs),
    ("history-pack", sandbox::history_pack),
    ("stream", sandbox::stream),
    ("large", sandbox::large),
    ("batch", sandbox::batch),
    ("setup", sandbox::setup),
    ("demo", sandbox::demo),
    ("remote", remote::whole_run),
    ("remote-large", remote::large),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let sizes = SIZES.map(|size| size.0);
    let parts = [&AT_EACH_SIZE.map(|it| it.0)[..], &ONCE.map(|it| it.0)].concat();
    for word in words.iter().map(String::as_str) {
        let is_known = sizes.contains(&word) || parts.contains(&word);
        assert!(is_known, "{word} is none of the sizes {sizes:?} or the parts {parts:?}");
    }
    let is_named = |name: &str| words.iter().any(|word| word == name);
    let is_wanted = |name, all: &[&str]| is_named(name) || !all.iter().any(|it| is_named(it));

    let mut sized = Table::default();
    let mut single = Table::default();
    let wanted: Vec<_> = AT_EACH_SIZE.iter().filter(|it| is_wanted(it.0, &parts)).collect();
    for (name, size) in SIZES.iter().filter(|it| !wanted.is_empty() && is_wanted(it.0, &sizes)) {
        let bench = Bench::in_use(*size);
        sized.begin_column(name);
        for (_, part) in &wanted {
            bench.settle();
            part(&bench, &mut sized);
        }
    }
    single.begin_column("measured");
    ONCE.iter().filter(|it| is_wanted(it.0, &parts)).for_each(|(_, part)| part(&mut single));
    println!("{sized}\n{single}");
}
