//! Compares the exit status and the JSON of every command with their record. The tours are in
//! `backlog`, `host` and `runs`, and the two tests here check that they are complete.

mod backlog;
mod environment;
mod host;
mod review;
mod runs;

use std::collections::BTreeSet;
use std::fs;

use super::record;

/// The commands that print no report: they draw, serve, pass on another program's output, or only
/// hold subcommands.
const WITHOUT_JSON: [&str; 10] = [
    "complete-words",
    "completions",
    "config",
    "dashboard",
    "hook",
    "mcp",
    "pcc",
    "sandbox shell",
    "task",
    "templates",
];

/// Returns the recorded facts of all files whose names start with `prefix`.
fn facts(prefix: &str) -> BTreeSet<String> {
    let files = fs::read_dir(record::folder()).unwrap().map(Result::unwrap);
    let wanted = files.filter(|file| file.file_name().to_str().unwrap().starts_with(prefix));
    let text: String = wanted.map(|file| fs::read_to_string(file.path()).unwrap()).collect();
    text.lines().map(str::to_owned).collect()
}

#[test]
fn every_command_is_on_a_tour() {
    let [all, toured] = ["flags", "json-"].map(|prefix| {
        facts(prefix)
            .iter()
            .map(|fact| fact.split_once(':').unwrap().0.to_owned())
            .collect::<BTreeSet<_>>()
    });
    assert_eq!(all.difference(&toured).collect::<Vec<_>>(), WITHOUT_JSON, "call it in a tour");
}

#[test]
fn every_list_has_been_seen_with_an_item() {
    let all = facts("json-");
    // Most lists of warnings are filled only by a fault, so that of `status` represents them all.
    assert!(all.contains("status: .warnings[] text"));
    let is_empty = |list: &&str| {
        !list.ends_with(".warnings")
            && !all.iter().any(|fact| fact.starts_with(&format!("{list}[] ")))
    };
    let empty: Vec<_> =
        all.iter().filter_map(|fact| fact.strip_suffix(" list")).filter(is_empty).collect();
    assert_eq!(empty, [""; 0], "fill it in a tour, so that its items are recorded");
}
