//! Tests what a review shows.

use super::{add, listening_world, review};
use crate::backlog::work;
use crate::support::Terminal;
use crate::support::{World, assert_has, rows};

#[test]
fn a_review_has_the_task_the_words_the_verdict_the_flags_and_the_diff() {
    let world = or_leave_out!(listening_world());
    world.commit("tests/test_a.py", "def test_a():\n    assert 1\n");
    world.commit(".gitignore", "*.log\n");
    let line = "sed -i s/two/2/ a.txt; echo pass > tests/test_a.py; touch .envrc out.log; printf 'Not tested on \\033[2JWindows.'";
    add(&world, "risky", line);
    work(&world, &["--check", "echo the output; ! [ -e .envrc ]", "--retries=0"]).exits(1);

    let shown = review(&world, "risky");
    assert_eq!([&shown["task"], &shown["summary"]], [line, "Not tested on Windows."]);
    assert_eq!((&shown["check"]["passed"], &shown["approved"]), (&false.into(), &false.into()));
    let kinds = [
        "sensitive_file .envrc",
        "changed_test tests/test_a.py",
        "failed_check null",
        "kept_work null",
    ];
    assert_eq!(rows(&shown["flags"], &["kind", "path"]), kinds);

    let text = world.pcc(&["review", "risky"]).exits(0).stdout;
    for part in
        ["Not tested on Windows.", "Check failed", "    the output", "out.log", "2 -two", "2 +2"]
    {
        assert_has(&text, part);
    }
}

#[test]
fn without_a_name_all_finished_work_is_listed_riskiest_first() {
    let world = or_leave_out!(listening_world());
    world.pcc(&["review"]).exits(0).says("Nothing waits");
    for (name, line) in [
        ("small", "echo 1 > b"),
        ("large", "seq 50 > c"),
        ("hook", "touch .envrc"),
        ("seen", "touch d"),
    ] {
        add(&world, name, line);
    }
    work(&world, &["--check=true"]).exits(0);
    world.pcc(&["review", "seen", "--approve"]).exits(0).says("git pcc land seen");
    add(&world, "later", "touch e");

    let listed = world.pcc(&["review", "--json"]).exits(0).json();
    assert_eq!(rows(&listed["reviews"], &["name"]), ["hook", "large", "small"]);
    world.pcc(&["review", "later"]).refuses("has no work yet");
    world.pcc(&["review", "--approve"]).exits(2);

    let mut terminal = Terminal::run(world.command("git").args(["pcc", "review"]), 24, 80);
    for (name, key) in [("hook (1 of 3)", "s"), ("large (2 of 3)", "a"), ("small (3 of 3)", "q")] {
        terminal.wait_for(name);
        terminal.press(&format!("{key}\n"));
    }
    assert_eq!(terminal.finish(), 0);
    assert_eq!(
        ["hook", "large"].map(|name| review(&world, name)["approved"] == true),
        [false, true]
    );
}

#[test]
fn the_closing_words_of_every_run_outlast_the_landing() {
    let world = or_leave_out!(listening_world());
    add(&world, "job", "touch b; echo I could not test on Windows.");
    work(&world, &["--land", "--check", "! [ -e b ] || [ -e told ]"]).exits(0);
    let shown = review(&world, "job");
    assert_eq!(shown["summary"], "I could not test on Windows.\n\nChanged.");
    assert_eq!(shown["landed_as"], world.git(&["rev-parse", "main"]));
    world.pcc(&["review", "job", "--approve"]).refuses("has landed already");
}

#[test]
fn resolutions_by_rule_are_flagged_before_and_after_a_rebase() {
    let world = World::new();
    world.commit("a.py", "import os\n");
    world.session("job", "echo 'import re' >> a.py; git commit -qam Re; touch notes");
    world.commit("a.py", "import os\nimport json\n");
    world
        .pcc(&["review", "job"])
        .says("a.py: a conflict with main will be resolved by rule")
        .says("uncommitted");
    world.pcc(&["rebase", "job"]).exits(0);
    let text =
        world.pcc(&["review", "job"]).says("a.py: a rebase resolved a conflict by rule").stdout;
    assert!(!text.contains("since your last look"), "{text}");
}
