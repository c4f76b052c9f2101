//! Tests the way of tasks to their target.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::{assert_main_was_always_green, reason, scripted_world, states, task_file, work};
use crate::support::referee::Referee;
use crate::support::{assert_has, eventually, rows};

#[test]
fn each_task_starts_from_what_has_landed_and_leaves_nothing_behind() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(
        &world,
        &[
            "cat a b > c (name: c) (after: a, b)",
            "echo $PCC_TASK $PCC_RUN_REASON > a (name: a)",
            "git show main:a > b (name: b) (after: a)",
        ],
    );
    work(&world, &[file, "--land", "--check", "true"]).exits(0);
    assert_eq!(world.read("c"), "a task\na task\n");
    assert_eq!(
        (world.names(), world.git(&["branch", "--list", "pcc/*"])),
        (vec!["main".to_owned()], String::new())
    );
    world.assert_no_sandbox();
    world.pcc(&["task", "report"]).exits(0).says("3 landed");

    // One `undo` takes back the last landing, and brings back its session.
    let undone = world.pcc(&["undo"]).exits(0).says("Restored c");
    assert!(!undone.all().contains("on no branch"));
    assert!(!world.repo.join("c").exists());
    assert_eq!(reason(&world, "c"), "its landing was undone");
    work(&world, &[]).exits(1);
    assert!(!world.repo.join("c").exists());
}

#[test]
fn without_permission_tasks_stack_and_land_only_once_it_is_given() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(
        &world,
        &[
            "echo 1 > a (name: a)",
            "cp a b (name: b) (after: a)",
            "cp b c (name: c) (after: a, b)",
            "touch d (name: d)",
            "cat c d > e (name: e) (after: c, d)",
        ],
    );
    let before = world.git(&["rev-parse", "main"]);
    work(&world, &[file]).exits(1);
    assert_eq!(states(&world), ["a ready 1", "b ready 1", "c ready 1", "d ready 1", "e waiting 0"]);
    assert_has(&reason(&world, "e"), "has not landed");
    world.assert_row("c", json!({ "target": "pcc/b", "ahead": 1 }));
    assert_eq!(world.git(&["rev-parse", "main"]), before);

    work(&world, &["--land"]).exits(0);
    assert_eq!(
        states(&world),
        ["a landed 1", "b landed 1", "c landed 1", "d landed 1", "e landed 1"]
    );
    assert_eq!(world.read("e"), "1\n");
}

#[test]
fn tasks_that_touch_the_same_file_take_turns_while_others_run_at_once() {
    let world = or_leave_out!(scripted_world());
    world.commit("count", "0\n");
    let arrived = Arc::new(AtomicUsize::new(0));
    let meeting = Referee::start(&world, move |_| {
        arrived.fetch_add(1, SeqCst);
        eventually("two run together", || arrived.load(SeqCst) >= 2);
        true
    });
    let increment = "echo $(($(cat count) + 1)) > count";
    let file = task_file(
        &world,
        &[
            format!("{}; {increment} (name: one) (touches: count)", meeting.ask("one")),
            format!("{increment} (name: two) (touches: count)"),
            format!("{increment} (name: three) (touches: c*)"),
            format!("{}; touch other (name: other) (touches: other)", meeting.ask("other")),
        ],
    );
    work(&world, &[file, "--land", "--check", "true"]).exits(0);
    assert_eq!(
        states(&world),
        ["one landed 1", "two landed 1", "three landed 1", "other landed 1"]
    );
    assert_eq!(world.read("count"), "3\n");
}

#[test]
fn a_claim_holds_a_task_until_it_is_released() {
    let world = or_leave_out!(scripted_world());
    let folder = world.session("mine", "true");
    world.pcc_in(&folder, &["claim", "--exclusive", "README.md"]).exits(0);
    world
        .pcc(&["task", "add", "echo 2 > README.md", "--name=t", "--touches", "README.md"])
        .exits(0);
    work(&world, &[]).exits(1).says("mine has claimed README.md");
    world.pcc_in(&folder, &["release", "README.md"]).exits(0);
    work(&world, &[]).exits(0);
}

/// Returns a task that sets the first line of `version` to its own name, and does so again after a conflict.
pub fn contested_task(name: &str, more: &str) -> String {
    format!(
        "if [ $PCC_RUN_REASON = task ]; then echo $PCC_TASK > version; {more} else \
         for f in $(git diff --name-only --diff-filter=U); do sed -i '/^[<=>|]\\{{7\\}}/d' $f; done; \
         echo $PCC_TASK > version; git add -A; git rebase --continue; fi (name: {name})"
    )
}

#[test]
fn fifty_tasks_that_share_files_land_in_few_runs() {
    let world = or_leave_out!(scripted_world());
    world.commit("CHANGELOG.md", "# Changelog\n\n- Start\n");
    world.commit("requirements.txt", "flask==3.0\n");
    world.commit("version", "start\n");
    world.commit(
        "check.sh",
        "! grep -q '^[<>]\\{7\\}' CHANGELOG.md requirements.txt && [ $(wc -l < version) = 1 ]\n",
    );
    let shared = "echo \"- $PCC_TASK\" >> CHANGELOG.md; echo $PCC_TASK==1.0 >> requirements.txt; touch $PCC_TASK.py;";
    let task_of = |number| match number {
        ..=10 => contested_task(&format!("t{number}"), shared),
        _ => format!("{shared} true (name: t{number})"),
    };
    let tasks: Vec<_> = (1..=50).map(task_of).collect();
    let flags =
        [task_file(&world, &tasks), "--land", "--check", "sh check.sh", "--max-concurrent=16"];
    let report = work(&world, &flags).exits(0).json();

    assert_eq!(rows(&report["tasks"], &["state"]), ["landed"; 50]);
    let runs: u64 =
        report["tasks"].as_array().unwrap().iter().map(|task| task["runs"].as_u64().unwrap()).sum();
    println!("{runs} agent runs");
    assert!(runs <= 75, "{runs} runs");
    for file in ["CHANGELOG.md", "requirements.txt"] {
        let text = world.read(file);
        let has_once = |number| {
            text.split([' ', '\n', '=']).filter(|word| *word == format!("t{number}")).count() == 1
        };
        assert!((1..=50).all(has_once), "{text}");
    }
    assert_main_was_always_green(&world);
    assert_eq!(world.names(), ["main"]);
}

#[test]
fn work_that_passes_alone_and_fails_together_goes_back_to_its_agent() {
    let world = or_leave_out!(scripted_world());
    world.commit("check.sh", "! [ -e uses ] || [ -e $(cat uses) ]\n");
    world.commit("old", "");
    let has_landed = Referee::start(&world, {
        let repo = world.repo.clone();
        move |_| repo.join("new").exists()
    });
    let caller = format!(
        "until {}; do sleep 0.1; done; ls old new 2> /dev/null > uses || true",
        has_landed.ask("new")
    );
    let file = task_file(
        &world,
        &[format!("{caller} (name: caller)"), "mv old new (name: rename)".to_owned()],
    );
    work(&world, &[file, "--land", "--check", "sh check.sh"]).exits(0);
    assert_eq!(states(&world), ["caller landed 2", "rename landed 1"]);
    assert_eq!(world.read("uses"), "new\n");
    assert_main_was_always_green(&world);
}

#[test]
fn a_conflict_that_its_agent_cannot_repair_ends_with_the_user_and_keeps_the_work() {
    let world = or_leave_out!(scripted_world());
    let script = "if [ -e mine ] || git grep -q yours main; then exit 1; fi; echo mine > README.md; touch mine";
    world.pcc(&["task", "add", script, "--name=t"]).exits(0);
    work(&world, &[]).exits(0);
    world.commit("README.md", "yours\n");
    work(&world, &["--land"]).exits(1).says("could neither repair it");
    assert_eq!(states(&world), ["t needs_you 4"]);
    assert_eq!([world.show("pcc/t:README.md"), world.show("main:README.md")], ["mine", "yours"]);
}

#[test]
fn permission_to_land_is_no_trust() {
    let world = or_leave_out!(scripted_world());
    world
        .pcc(&["task", "add", "mkdir .claude; echo {} > .claude/settings.json", "--name=t"])
        .exits(0);
    work(&world, &["--land"]).exits(1).says("--trust");
    assert_eq!(states(&world), ["t needs_you 1"]);
    world.pcc(&["land", "t", "--trust"]).exits(0);
    assert_eq!(states(&world), ["t landed 1"]);
}

#[test]
fn an_edit_in_the_main_checkout_holds_only_the_task_that_would_overwrite_it() {
    let world = or_leave_out!(scripted_world());
    world.write("README.md", "unsaved thoughts\n");
    let file = task_file(&world, &["echo 2 > README.md (name: same)", "touch b (name: other)"]);
    work(&world, &[file, "--land"]).exits(1);
    assert_eq!(states(&world), ["same needs_you 1", "other landed 1"]);
    assert_eq!(world.read("README.md"), "unsaved thoughts\n");
    world.git(&["checkout", "README.md"]);
    work(&world, &[]).exits(0);
}

#[test]
fn a_task_that_is_cancelled_during_its_landings_check_does_not_land() {
    let world = or_leave_out!(scripted_world());
    let release = world.root.join("release");
    let gate = Referee::start(&world, {
        let release = release.clone();
        move |_| {
            eventually("the check is released", || release.exists());
            true
        }
    });
    world.pcc(&["task", "add", "touch a", "--name=a"]).exits(0);
    work(&world, &[]).exits(0);
    let scheduler = world.spawn(&[
        "work",
        "--land",
        "--check",
        &format!("! [ -e a ] || {}", gate.ask("check")),
    ]);
    eventually("its landing is checked", || !gate.paths().is_empty());
    world.pcc(&["task", "cancel", "a"]).exits(0);
    world.write(release, "");
    world.wait(scheduler).exits(0);
    assert!(states(&world) == ["a cancelled 1"] && !world.repo.join("a").exists());
    world.pcc(&["land", "--all"]).exits(1).says("its task was cancelled");
}

#[test]
fn landings_are_pushed_if_asked() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["touch a"]), "--land", "--push"]).refuses("no upstream");
    world.shell(&world.repo, "git init -q --bare -b main ../up.git; git remote add origin ../up.git; git push -qu origin main");
    work(&world, &[task_file(&world, &["touch a", "touch b"]), "--land", "--push"]).exits(0);
    assert_eq!(
        world.git(&["-C", "../up.git", "ls-tree", "--name-only", "main"]),
        "README.md\na\nb"
    );
}

#[test]
fn a_stored_warning_does_not_claim_that_the_target_is_still_diverged() {
    let world = or_leave_out!(scripted_world());
    world.shell(
        &world.repo,
        "git init -q --bare ../origin.git; git remote add origin ../origin.git
        git commit -q --allow-empty -m Theirs; git push -q -u origin main; git reset -q HEAD~",
    );
    world.commit("mine", "1");
    work(&world, &[task_file(&world, &["touch a (name: a)"]), "--land"]).exits(0);
    world.git(&["pull", "-q", "--no-rebase", "--no-edit"]);

    let report = world.pcc(&["task", "report"]).exits(0).says("had diverged at the time");
    assert!(!report.all().contains("have diverged"));
}

#[test]
fn a_cache_that_is_deleted_with_a_landed_session_is_named() {
    let world = or_leave_out!(scripted_world());
    world.commit(".gitignore", "node_modules\n");
    work(&world, &[task_file(&world, &["touch a (name: job)"])]).exits(0);
    world.shell(
        &world.worktree("job"),
        "mkdir node_modules; head -c 11000000 /dev/zero > node_modules/a",
    );
    world.pcc(&["work", "--land"]).exits(0).says("deleted with its session: node_modules");
}
