//! Tests the structural merge inside a sandbox, and what else an agent finds there for catching up with its target.

use serde_json::json;

use crate::support::model::{Turn, bash};
use crate::support::{World, assert_has};

on_each_provider!(plain_git_gets_the_safe_resolutions_without_a_network);

/// Two imports at one place, which git's line merge leaves in conflict.
pub const IMPORTS: [&str; 3] = ["import os\n", "import os\nimport sys\n", "import os\nimport re\n"];
/// The same, followed by a line that both sides have changed.
const IMPORTS_AND_A_CLASH: [&str; 3] = [
    "import os\n\n\ndef one():\n    pass\n\n\nLIMIT = 1\n",
    "import os\nimport sys\n\n\ndef one():\n    pass\n\n\nLIMIT = 2\n",
    "import os\nimport re\n\n\ndef one():\n    pass\n\n\nLIMIT = 3\n",
];

/// Makes the session `job`, whose version of each file is the third, while `main` moves on to the second.
pub fn diverge_job(world: &World, files: &[(&str, [&str; 3])]) {
    world.diverge(files);
    world.git(&["branch", "-m", "side", "pcc/job"]);
}

/// Rebases `job` in a sandbox and aborts. Returns the files that were unmerged, followed by the output of `look`.
fn try_rebase(world: &World, look: &str) -> String {
    let script = format!(
        "git rebase main >&2 || true; git diff --name-only --diff-filter=U; {look}; git rebase --abort"
    );
    world.sh(&[], &script).exits(0).stdout
}

fn plain_git_gets_the_safe_resolutions_without_a_network(world: World) {
    diverge_job(&world, &[("it's here/m.py", IMPORTS)]);
    let script = "start=$(git rev-parse HEAD)
        for command in 'merge main' 'cherry-pick main' 'rebase main'; do
            git reset -q --hard $start; git $command >&2; sort */m.py | tr '\\n' ,; echo
        done";
    let done = world.sh(&["--network", "none"], script).exits(0);
    assert_eq!(done.stdout, "import os,import re,import sys,\n".repeat(3));
    assert_has(&done.stderr, "git-pcc: it's here/m.py: resolved its conflicts");
    assert_eq!(world.git(&["rev-parse", "pcc/job~"]), world.git(&["rev-parse", "main"]));
}

#[test]
fn what_is_left_is_narrowed_and_marked_in_the_users_style() {
    let world = or_leave_out!(World::on("native"));
    diverge_job(&world, &[("m.py", IMPORTS_AND_A_CLASH), ("notes", ["1\n", "2\n", "3\n"])]);
    let markers = "grep -ho '^[<|]\\{7\\}' m.py notes | xargs";
    assert_eq!(try_rebase(&world, markers), "m.py\nnotes\n<<<<<<< <<<<<<<\n");
    for style in ["diff3", "zdiff3"] {
        world.git(&["config", "merge.conflictStyle", style]);
        assert_eq!(try_rebase(&world, markers), "m.py\nnotes\n<<<<<<< ||||||| <<<<<<< |||||||\n");
    }
}

#[test]
fn the_users_attributes_and_settings_decide_which_files_are_merged_by_structure() {
    let world = or_leave_out!(World::on("native"));
    let rules =
        "text.py merge=text\nother.py merge=other\nmarked.py binary\nunion.py merge=union\n";
    world.commit(".gitattributes", rules);
    world.write(".git/info/attributes", "private.py merge=text\n");
    let names = ["free.py", "marked.py", "other.py", "private.py", "text.py", "union.py"];
    let mut files = names.map(|name| (name, IMPORTS)).to_vec();
    files.push(("binary.py", ["\0base\n", "\0main\n", "\0job\n"]));
    diverge_job(&world, &files);

    let left = "marked.py\nother.py\nprivate.py\ntext.py\n";
    assert_eq!(try_rebase(&world, "cat binary.py"), format!("binary.py\n{left}\0main\n"));
    world.git(&["config", "pcc.merge.structural", "false"]);
    assert_eq!(try_rebase(&world, "true"), format!("binary.py\nfree.py\n{left}"));
}

#[test]
fn a_file_that_the_host_declines_is_merged_by_lines() {
    let world = or_leave_out!(World::on("native"));
    let filler = "\n".repeat(200_001);
    let apart = ["a = 1\n{}b = 1\n", "a = 2\n{}b = 1\n", "a = 1\n{}b = 2\n"];
    let apart = apart.map(|text| text.replace("{}", &filler));
    let touching = IMPORTS.map(|text| format!("{text}{filler}"));
    diverge_job(
        &world,
        &[
            ("apart.py", apart.each_ref().map(String::as_str)),
            ("touching.py", touching.each_ref().map(String::as_str)),
        ],
    );
    let seen = try_rebase(&world, "grep -h . apart.py touching.py | xargs");
    let marked = "<<<<<<< ours import sys ======= import re >>>>>>> theirs";
    assert_eq!(seen, format!("touching.py\na = 2 b = 2 import os {marked}\n"));
}

#[test]
fn an_agent_is_told_its_task_and_why_it_runs_and_finds_a_renamed_target() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["config", "pcc.agent.mine.command", "echo $PCC_TASK $PCC_RUN_REASON >> runs"]);
    let options = ["--check=grep -q check runs", "--retries=1", "--task=Work (name: job)"];
    world.pcc(&[&["sandbox", "--agent=mine"], &options[..]].concat()).exits(0);
    assert_eq!(world.show("pcc/job:runs"), "job task\njob check");

    world.git(&["branch", "-m", "main", "trunk"]);
    world.commit("later", "1\n");
    assert_eq!(world.sh(&[], "git show trunk:later").exits(0).stdout, "1\n");
}

#[test]
fn claude_code_is_told_of_no_command_that_its_sandbox_lacks() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![
        bash("echo $PCC_RUN_REASON >> runs"),
        Turn::Say("Done."),
        bash("echo $PCC_RUN_REASON >> runs"),
        Turn::Tool("mcp__pcc__send_message", json!({ "to": "nobody-at-all", "text": "Hello" })),
        Turn::Say("Done."),
    ]));
    world.pcc(&["sandbox", "--name=job", "--prompt=Work"]).exits(0);
    world.session("early", "echo 1 > early; git add early; git commit -qm Early");
    world.git(&["merge", "-q", "pcc/early"]);
    world.pcc(&["merges"]).exits(0).says("early");

    world.pcc(&["sandbox", "resume", "job", "--prompt=More"]).exits(0);
    assert_eq!(world.show("pcc/job:runs"), "task\ncontinue");
    let heard = server.requests().pop().unwrap().body;
    assert_has(&heard, "catch up with `git rebase main`");
    assert_has(&heard, "see the get_parallel_status tool");
    assert!(!heard.contains("git pcc"), "{heard}");
}
