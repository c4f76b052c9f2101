//! What each key really does.

use serde_json::json;

use super::Dashboard;
use crate::support::model::{Turn, bash, user_texts};
use crate::support::{World, assert_has, eventually};

const COMMIT: &str = "echo work > work.txt; git add .; git commit -qm Work";

#[test]
fn rebase_land_remove_and_undo_ask_first_and_then_act() {
    let world = World::new();
    let folder = world.session("feature", COMMIT);
    world.commit("later.txt", "later\n");
    let main = world.git(&["rev-parse", "main"]);
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("feature");
    screen.press("u", "There is nothing to undo");
    screen.press("n", "n new");

    let before = world.git(&["for-each-ref"]);
    for (key, preview) in [("r", "would be rebased"), ("l", "would land"), ("d", "Would remove")] {
        screen.press(key, preview);
        screen.press("\r", "n new");
    }
    screen.press("6", "Nothing has been done yet");
    assert_eq!(world.git(&["for-each-ref"]), before);

    screen.confirm("r", "would be rebased", "✓ feature was rebased");
    assert_eq!(world.git(&["rev-parse", "pcc/feature^"]), main);
    screen.confirm("l", "would land", "✓ feature landed");
    assert_eq!(world.read("work.txt"), "work\n");
    screen.wait_for("▸feature merged");
    screen.confirm("u", "Would move main", "✓ Moved main");
    assert_eq!(world.git(&["rev-parse", "main"]), main);

    world.write(folder.join("notes.txt"), "unsaved\n");
    screen.confirm("d", "1 uncommitted file*notes.txt", "✓ Removed feature");
    assert!(!folder.exists());
    screen.wait_for("1 session ");
    screen.confirm("u", "Would restore feature", "✓ Restored feature");
    assert_eq!(world.read(folder.join("notes.txt")), "unsaved\n");
    screen.quit();
}

#[test]
fn undo_takes_back_what_it_showed_whatever_has_happened_since() {
    let world = World::new();
    world.session("first", "");
    world.session("second", "");
    world.pcc(&["remove", "first"]).exits(0);
    let mut screen = Dashboard::open(&world, &[]);
    screen.press("u", "Would restore first");
    world.pcc(&["remove", "second"]).exits(0);
    screen.press("y", "✓ Restored first");
    assert_eq!(world.names(), ["main", "first"]);
    screen.quit();
}

#[test]
fn a_refusal_and_an_error_are_shown_and_the_typed_text_is_kept() {
    let world = World::new();
    world.session("rival", "echo theirs > README.md; git commit -qam Theirs");
    world.commit("README.md", "ours\n");
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("rival");
    screen.press("l", "Not run: git pcc land rival");
    screen.wait_for("README.md");
    screen.press("y", "n new");
    assert_eq!(world.show("main:README.md"), "ours");

    // This world has neither an agent nor a key.
    screen.press("nTidy up\r", "✗ error:");
    screen.press("6", "hint:");
    screen.press("n", "│ Tidy up");
    screen.press(" more\x03", "n new");
    screen.press("n", "│ Tidy up more");
    screen.press("\x03", "n new");
    screen.quit();
}

#[test]
fn a_task_is_started_and_followed_up_in_one_conversation() {
    let mut world = or_leave_out!(World::on("native"));
    let turns = vec![
        bash("echo 1 > one"),
        Turn::Say("Made one."),
        bash("echo 2 > two"),
        Turn::Say("Made two."),
    ];
    let server = or_leave_out!(world.agent(turns));
    let mut screen = Dashboard::open(&world, &["--bell"]);
    let task = "--count $(up); `now`\nq: to two";
    screen.press(&format!("n\x1b[200~{task}\x1b[201~\r"), "done Made one.*$0.02*+1 -0");
    let name = world.names().pop().unwrap();
    assert_eq!(world.show(&format!("pcc/{name}:one")), "1");
    assert_eq!(screen.0.raw().matches('\x07').count(), 1);

    screen.select(&name[..name.len().min(18)]);
    screen.wait_for("Bash echo 1 > one");
    screen.press("f", "resumes its conversation");
    screen.press("And again\r", "done Made two.*+2 -0");
    assert_eq!(world.show(&format!("pcc/{name}:two")), "2");
    let said = user_texts(server.requests().last().unwrap());
    assert!(
        said.iter().any(|it| it == task) && said.iter().any(|it| it == "And again"),
        "{said:?}"
    );
    screen.quit();
}

#[test]
fn a_follow_up_starts_an_agent_where_there_is_none_and_writes_to_one_that_is_there() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    world.session("empty", "");
    let busy = world.session("busy", "");
    world.event(&busy, "UserPromptSubmit");
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("busy");
    screen.press("f--use the pool\r", "✓ Sent to busy");
    assert_has(&world.told(&busy), "--use the pool");
    screen.select("empty");
    screen.press("fecho made > file\r", "▸empty done");
    assert_eq!(world.show("pcc/empty:file"), "made");
    screen.quit();
}

#[test]
fn a_running_sandbox_has_a_diff_and_a_shell_and_is_killed_with_its_work_kept() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    world.start_paused(&[], "echo early > early.txt", "");
    let mut screen = Dashboard::open(&world, &[]);
    screen.wait_for("▸job running paused*+1 -0");
    screen.press("2", "+early");
    screen.press("d", "Not run: git pcc remove job");
    screen.press("n", "n new");
    screen.press("s", "A shell in the sandbox of job");
    screen.press("echo $((6 * 7))inside | tee shell.txt\r", "42inside");
    screen.press("exit\r", "▸job running");
    screen.wait_for("+42inside");

    screen.press("x", "y confirm");
    screen.press("n", "n new");
    world.assert_row("job", json!({ "state": "sandbox" }));
    screen.confirm("x", "git pcc stop job?", "▸job stopped");
    assert_eq!(world.show("pcc/job:shell.txt"), "42inside");
    screen.quit();
    world.assert_no_sandbox();
}

#[test]
fn a_shell_opens_in_the_worktree_and_may_die_badly() {
    let world = World::new();
    let folder = world.session("feature", "");
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("feature");
    screen.press("s", "A shell in the worktree of feature");
    screen.press("echo typed > here; kill -9 $$\r", "▸feature*+1 -0");
    assert_eq!(world.read(folder.join("here")), "typed\n");
    screen.quit();
}

#[test]
fn a_slow_action_blocks_nothing_and_outlives_the_dashboard() {
    let world = World::new();
    let folder = world.session("feature", COMMIT);
    world.commit("later.txt", "later\n");
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("feature");
    screen.press("r", "y confirm");
    let turn = std::fs::File::create(world.repo.join(".git/pcc/lock")).unwrap();
    turn.lock().unwrap();
    screen.press("y", "… git pcc rebase feature");
    screen.press("2", "+work");
    screen.quit();
    screen.wait_for("`git pcc rebase feature` goes on in the background");
    drop(screen);
    assert!(!folder.join("later.txt").exists());
    drop(turn);
    eventually("the rebase ends", || folder.join("later.txt").exists());
    world.pcc(&["undo", "--dry-run"]).exits(0).says("feature");
}

#[test]
fn the_session_that_it_was_opened_in_can_be_removed() {
    let mut world = World::new();
    let folder = world.session("here", "");
    let main = std::mem::replace(&mut world.repo, folder);
    let mut screen = Dashboard::open(&world, &[]);
    world.repo = main;
    screen.select("here");
    screen.confirm("d", "Run git pcc remove here?", "✓ Removed here");
    screen.wait_for("1 session ");
    screen.confirm("u", "Would restore here", "2 sessions");
    screen.quit();
}
