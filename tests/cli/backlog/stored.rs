//! Tests how tasks are stored, shown and changed while nothing runs.

use serde_json::json;

use super::{reason, scripted_world, states, task, task_file, work};
use crate::support::{assert_has, rows};

#[test]
fn adding_starts_nothing_and_the_tasks_outlive_the_state_folder() {
    let world = or_leave_out!(scripted_world());
    world.pcc(&["task", "add", "echo 1 > a", "--name", "a", "--touches", "a", "docs/"]).exits(0);
    world
        .pcc(&["task", "add", "cp a b", "--name", "b", "--after", "a", "--check", "test -s b"])
        .exits(0);
    assert_eq!(world.names(), ["main"]);
    world.pcc(&["status"]).exits(0).says("it comes after a");

    world.shell(&world.repo, "rm -rf .git/pcc");
    assert_eq!(states(&world), ["a queued 0", "b queued 0"]);
    work(&world, &["--land"]).exits(0);
    world.shell(&world.repo, "rm -rf .git/pcc");
    assert_eq!(states(&world), ["a landed 1", "b landed 1"]);
    assert_eq!(task(&world, "b")["commit"], world.git(&["rev-parse", "main"]));
    world
        .pcc(&["task", "show", "b"])
        .exits(0)
        .says("cp a b")
        .says("passed its check")
        .says("landed as");
}

#[test]
fn a_running_task_has_no_second_checkout_until_its_path_is_asked_for() {
    let world = or_leave_out!(scripted_world());
    let waits = "echo paused; until [ -e /tmp/go ]; do sleep 0.05; done; echo new > $PCC_TASK";
    let file = task_file(&world, &["seen", "unseen"].map(|name| format!("{waits} (name: {name})")));
    let scheduler = world.spawn(&["work", file, "--max-concurrent=2"]);
    for name in ["seen", "unseen"] {
        world.wait_for_log(name, "paused\n");
        assert!(!world.worktree(name).join("README.md").exists());
        world.assert_row(name, json!({ "dirty": false }));
    }

    assert_eq!(world.shell(&world.worktree("unseen"), "git status --short"), "");
    world.pcc(&["path", "seen"]).exits(0);
    assert_eq!(world.shell(&world.worktree("seen"), "ls; git status --short"), "README.md");
    for name in ["seen", "unseen"] {
        world.pcc(&["sandbox", "shell", name, "--", "touch", "/tmp/go"]);
    }
    world.wait(scheduler).exits(0);
    for name in ["seen", "unseen"] {
        let script = format!("cat README.md {name}; git status --short");
        assert_eq!(world.shell(&world.worktree(name), &script), "hello\nnew");
    }
}

#[test]
fn a_file_that_is_given_again_adds_only_what_is_new() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(&world, &["echo 1 >> log", "echo 1 >> log (after: 1)"]);
    work(&world, &[file, "--land"]).exits(0);
    work(&world, &[file, "--land"]).exits(0).says("in the backlog already");
    assert_eq!(world.read("log"), "1\n1\n");

    let saved_on_windows = "\u{feff}# Tonight\r\n\r\n- [ ] echo 2 > new\r\n- [x] echo 1 >> log\r\n- [ ] echo 1 >> log\r\n";
    world.write("../TODO.md", saved_on_windows);
    work(&world, &[file, "--land"]).exits(0);
    assert_eq!([world.read("log"), world.read("new")], ["1\n1\n", "2\n"]);
    assert_eq!(states(&world).len(), 3);
}

#[test]
fn an_edited_task_gets_its_new_text_and_a_ticked_one_is_cancelled() {
    let world = or_leave_out!(scripted_world());
    task_file(&world, &["echo 1 > a (name: a)", "echo 1 > b (name: b)", "echo 1 > c (name: c)"]);
    world.pcc(&["task", "add", "--file", "../TODO.md"]).exits(0);
    world.write("../TODO.md", "- [ ] echo 2 > a (name: a)\n- [x] echo 1 > b (name: b)\n");
    work(&world, &["--task-file=../TODO.md", "--land"]).exits(0).says("no longer has c");
    assert_eq!(states(&world), ["a landed 1", "b cancelled 0", "c landed 1"]);
    assert_eq!(world.read("a"), "2\n");
}

#[test]
fn a_mistake_stores_nothing() {
    let world = or_leave_out!(scripted_world());
    for (tasks, cause) in [
        (&["Work", "y (after: nobody)"][..], "line 2 of the task file"),
        (&["Work (name: a) (after: b)", "y (name: b) (after: a)"], "would wait for itself"),
        (&["Work (name: a)", "y (name: a)"], "several tasks are named a"),
        (&["Work (touches: /etc/passwd)"], "outside"),
    ] {
        work(&world, &[task_file(&world, tasks)]).refuses(cause);
    }
    world.pcc(&["task", "add", " "]).refuses("empty");
    world.pcc(&["task", "add", "Work", "--check", " "]).refuses("the check is empty");
    world.pcc(&["task", "add", "Work", "--agent", "nobody"]).refuses("nobody");
    world.pcc(&["task", "cancel", "Work"]).refuses("no task is named");
    assert!(states(&world).is_empty());
    work(&world, &[]).exits(0);
}

#[test]
fn a_line_that_a_power_cut_has_torn_is_left_out() {
    let world = or_leave_out!(scripted_world());
    world.pcc(&["task", "add", "touch a", "--name=a"]).exits(0);
    world.shell(&world.repo, r#"printf '[{"spec":[2,{"na' >> .git/pcc-backlog/tasks.jsonl"#);
    world.pcc(&["task", "add", "touch b", "--name=b"]).exits(0);
    assert_eq!(states(&world), ["a queued 0", "b queued 0"]);
}

#[test]
fn many_processes_add_at_once() {
    let world = or_leave_out!(scripted_world());
    world.shell(
        &world.repo,
        "for n in $(seq 12); do git pcc task add 'touch same' > /dev/null & done; wait",
    );
    let mut names = states(&world);
    names.sort();
    names.dedup();
    assert_eq!(names.len(), 12);
}

#[test]
fn paused_and_cancelled_tasks_wait_for_the_user_and_so_does_what_builds_on_them() {
    let world = or_leave_out!(scripted_world());
    task_file(
        &world,
        &[
            "touch a (name: a)",
            "touch b (name: b) (after: a)",
            "touch c (name: c)",
            "touch d (name: d)",
        ],
    );
    world.pcc(&["task", "add", "--file", "../TODO.md"]).exits(0);
    world.pcc(&["task", "pause"]).exits(0);
    work(&world, &["--land"]).exits(1).says("you paused the backlog");
    world.pcc(&["task", "resume"]).exits(0);

    world.pcc(&["stop", "a"]).exits(0).says("Cancelled the task a");
    world.pcc(&["task", "pause", "c"]).exits(0);
    work(&world, &[]).exits(1);
    assert_eq!(states(&world), ["a cancelled 0", "b waiting 0", "c waiting 0", "d landed 1"]);
    assert_has(&reason(&world, "b"), "it builds on a, which was cancelled");
    world.pcc(&["task", "list"]).exits(0).says("Next: git pcc task retry a");

    world.pcc(&["task", "retry", "a"]).exits(0);
    world.pcc(&["remove", "c"]).exits(0).says("Cancelled the task c");
    world.pcc(&["task", "retry", "d"]).refuses("has landed");
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["a landed 1", "b landed 1", "c cancelled 0", "d landed 1"]);
}

#[test]
fn a_proposal_waits_for_the_user() {
    let mut world = or_leave_out!(scripted_world());
    let folder = world.session("one", "echo 1 > one; git add one; git commit -qm One");
    let calls = [
        (
            "propose_task",
            json!({ "task": "touch later", "name": "later" }),
            "/tasks/0/state",
            json!("needs_you"),
        ),
        ("list_tasks", json!({}), "/tasks/0/proposed_by", json!("one")),
        ("get_parallel_status", json!({}), "/tasks/0/target", json!("main")),
    ];
    or_leave_out!(crate::mcp::call(&world, &folder, &calls));
    work(&world, &["--land"]).exits(0);
    assert_eq!(states(&world), ["later needs_you 0"]);

    world.set("CLAUDE_CODE_SESSION_ID", "1");
    world.pcc_in(&folder, &["task", "resume", "later"]).refuses("only the user can accept");
    world
        .pcc_in(&folder, &["task", "add", "touch more", "--name=more"])
        .exits(0)
        .says("Proposed 1 task");
    world.set("CLAUDE_CODE_SESSION_ID", "");
    world.pcc(&["task", "resume", "later"]).exits(0);
    work(&world, &["--land"]).exits(0);
    assert_eq!(states(&world), ["later landed 1", "more needs_you 0"]);
}

#[test]
fn a_secret_reaches_the_agent_and_is_never_stored() {
    let mut world = or_leave_out!(scripted_world());
    world.set("TOKEN", "made-up-token-4711");
    let script = "test $TOKEN = made-up-token-4711 && touch ok";
    let check = "test $TOKEN = made-up-token-4711";
    world.pcc(&["task", "add", script, "--secret", "TOKEN", "--check", check]).exits(0);
    let done = work(&world, &[]).exits(0);
    assert_eq!(rows(&done.json()["tasks"], &["state"]), ["ready"]);
    assert!(!world.has_on_disk("made-up-token-4711") && !done.all().contains("token-4711"));
}

#[test]
fn a_users_text_stays_text() {
    let world = or_leave_out!(scripted_world());
    world
        .pcc(&["task", "add", "red \x1b[31m \x1b]0;title\x07 $(touch owned)", "--name=odd"])
        .exits(0);
    for command in [&["task", "list"][..], &["task", "show", "odd"], &["status"]] {
        assert!(!world.pcc(command).exits(0).all().contains(['\x1b', '\x07']));
    }
    assert!(!world.repo.join("owned").exists());
}
