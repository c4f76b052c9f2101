//! Measures the commands for local sessions. `status` needs worktrunk's `wt` on PATH.

use serde_json::json;

use crate::measure::in_turns;
use crate::repository::{Bench, source};
use crate::table::Table;

pub const REV_PARSE: &str = "git rev-parse HEAD";

pub fn hook(bench: &Bench, table: &mut Table) {
    let event = json!({
        "hook_event_name": "PostToolUse", "tool_name": "Write",
        "tool_input": { "file_path": bench.repo.join("new.rs"), "content": String::from_utf8(source(1)).unwrap() },
    });
    let [alone, installed, git] = in_turns(501, |which, _| match which {
        2 => bench.time(REV_PARSE),
        _ => bench.hook(which == 1, event.clone()).0,
    });
    assert!(bench.output("git pcc status").contains("working"));
    table.add_ratio("PostToolUse hook, as installed", "`git rev-parse HEAD`", installed, git);
    table.add_ratio("the same without its `sh`", "`git rev-parse HEAD`", alone, git);
}

pub fn status(bench: &Bench, table: &mut Table) {
    let lines = ["wt list", "git pcc status"];
    let [peer_first, first] = lines.map(|line| bench.time(line));
    let [peer, ours] = in_turns(21, |which, _| bench.time(lines[which]));
    table.add_ratio("`status`", "`wt list`", ours, peer);
    table.add_ratio("its first call", "the first `wt list`", first, peer_first);
}

pub fn stats(bench: &Bench, table: &mut Table) {
    let lines = ["git log --oneline", "git pcc stats"];
    let [git, ours] = in_turns(11, |which, _| bench.time(lines[which]));
    table.add_ratio("`stats`", "`git log --oneline`", ours, git);
}

pub fn new(bench: &Bench, table: &mut Table) {
    let [git, ours] = in_turns(21, |which, round| {
        let lines = [plain_worktree("new", round), format!("git pcc new n{round}")];
        bench.settle();
        bench.time(&lines[which])
    });
    remove_added(bench);
    table.add_ratio("`new`", "`git worktree add`", ours, git);
}

pub fn plain_worktree(part: &str, round: usize) -> String {
    format!("git worktree add -q -b {part}{round} ../plain/{part}{round}")
}

/// Removes every worktree but the sessions that the repository began with.
pub fn remove_added(bench: &Bench) {
    let listing = bench.output("git worktree list --porcelain");
    for folder in listing.lines().filter_map(|line| line.strip_prefix("worktree ")).skip(1) {
        if folder.rsplit_once("/s").is_none_or(|(_, number)| number.parse::<usize>().is_err()) {
            bench.run(&format!("git worktree remove --force {folder}"));
        }
    }
}
