//! The exit status and the JSON of every command. These two tests keep the tours complete.

mod host;
mod runs;

use std::collections::BTreeSet;
use std::fs;

use super::record;

/// They print no report: they draw, serve, pass on another program's output, or only hold other commands.
const WITHOUT_JSON: [&str; 9] = [
    "complete-words",
    "completions",
    "config",
    "dashboard",
    "hook",
    "mcp",
    "pcc",
    "sandbox shell",
    "templates",
];

fn facts(prefix: &str) -> BTreeSet<String> {
    let files = fs::read_dir(record::folder()).unwrap().map(Result::unwrap);
    let wanted = files.filter(|it| it.file_name().to_str().unwrap().starts_with(prefix));
    let text: String = wanted.map(|it| fs::read_to_string(it.path()).unwrap()).collect();
    text.lines().map(str::to_owned).collect()
}

#[test]
fn every_command_is_on_a_tour() {
    let [all, toured] = ["flags", "json-"].map(|prefix| {
        facts(prefix)
            .iter()
            .map(|it| it.split_once(':').unwrap().0.to_owned())
            .collect::<BTreeSet<_>>()
    });
    assert_eq!(Vec::from_iter(all.difference(&toured)), WITHOUT_JSON, "call it in a tour");
}

#[test]
fn every_list_has_been_seen_with_an_item() {
    let all = facts("json-");
    // Most of these take a fault to fill. `status` stands for them.
    assert!(all.contains("status: .warnings[] text"));
    let is_empty = |list: &&str| {
        !list.ends_with(".warnings") && !all.iter().any(|it| it.starts_with(&format!("{list}[] ")))
    };
    let empty: Vec<_> =
        all.iter().filter_map(|it| it.strip_suffix(" list")).filter(is_empty).collect();
    assert_eq!(empty, [""; 0], "fill it in a tour, so that its items are recorded");
}
