//! Measures every figure of `docs/benchmarks.md` beside its peer, and prints that page's tables.
//! Arguments pick parts and sizes by name, as in `cargo bench -- status forecast usual`.
//! `PCC_BENCH_BINARY` names another `git-pcc` to measure than the one that cargo has built.

mod backlog;
mod changelog;
mod coordination;
mod dashboard;
mod landing;
mod measure;
mod merge;
#[path = "../../tests/cli/support/needs.rs"]
mod needs;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/places.rs"]
mod places;
mod recheck;
mod remote;
mod repository;
mod sandbox;
mod sessions;
mod table;

use repository::{Bench, FILES, Size};
use table::Table;

const USUAL: Size = Size { files: FILES, sessions: 20, commits: 10_000, events: 10_000 };
const SIZES: [(&str, Size); 4] = [
    ("usual", USUAL),
    ("files", Size { files: 20_000, ..USUAL }),
    ("sessions", Size { sessions: 200, ..USUAL }),
    ("history", Size { commits: 100_000, events: 100_000, ..USUAL }),
];

type SizedPart = fn(&Bench, &mut Table);
type SinglePart = fn(&mut Table);

/// These parts share each size's repository, so those that leave something in it come last.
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

const ONCE: [(&str, SinglePart); 19] = [
    ("work", backlog::tasks_that_edit_files),
    ("work-growing", backlog::tasks_that_add_files),
    ("land", landing::land_all),
    ("land-more", landing::land_more),
    ("land-slots", landing::land_in_slots),
    ("rebase", landing::rebase),
    ("cold-forecast", changelog::cold_forecast),
    ("merge", merge::long_files),
    ("corpus", merge::corpus),
    ("quiet-runs", dashboard::quiet_runs),
    ("history-pack", sandbox::history_pack),
    ("stream", sandbox::stream),
    ("large", sandbox::large),
    ("batch", sandbox::batch),
    ("setup", sandbox::setup),
    ("recheck", recheck::recheck),
    ("demo", sandbox::demo),
    ("remote", remote::whole_run),
    ("remote-large", remote::large),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let sizes = SIZES.map(|(name, _)| name);
    let parts = [&AT_EACH_SIZE.map(|(name, _)| name)[..], &ONCE.map(|(name, _)| name)].concat();
    for word in words.iter().map(String::as_str) {
        let is_known = sizes.contains(&word) || parts.contains(&word);
        assert!(is_known, "{word} is none of the sizes {sizes:?} or the parts {parts:?}");
    }
    // Naming no size asks for all sizes, and naming no part for all parts.
    let is_named = |name: &str| words.iter().any(|word| word == name);
    let is_wanted = |name, all: &[&str]| is_named(name) || !all.iter().any(|other| is_named(other));

    let mut sized = Table::default();
    let sized_parts: Vec<_> =
        AT_EACH_SIZE.iter().filter(|(name, _)| is_wanted(name, &parts)).collect();
    for (name, size) in SIZES {
        if sized_parts.is_empty() || !is_wanted(name, &sizes) {
            continue;
        }
        let bench = Bench::in_use(size);
        sized.begin_column(name);
        for (_, part) in &sized_parts {
            bench.settle();
            part(&bench, &mut sized);
        }
    }

    let mut single = Table::default();
    single.begin_column("measured");
    for (name, part) in ONCE {
        if is_wanted(name, &parts) {
            part(&mut single);
        }
    }
    println!("{sized}\n{single}");
}
