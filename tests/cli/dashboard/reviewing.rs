//! Reviewing work, answering agents and steering them.

use serde_json::{Value, json};

use super::Dashboard;
use crate::backlog::{scripted_world, task, wait_for};
use crate::support::http::Server;
use crate::support::model::{Turn, bash, user_texts};
use crate::support::{World, assert_has, eventually};

const COMMIT: &str = "echo first > work.txt; git add .; git commit -qm Work";

fn review(world: &World, name: &str) -> Value {
    world.pcc(&["review", name, "--json"]).exits(0).json()
}

/// Returns all that the user has said in the model's last request.
fn last_heard(server: &Server) -> String {
    server.requests().last().map(user_texts).unwrap_or_default().join("\n")
}

#[test]
fn work_that_waits_rings_and_is_approved_riskiest_first_and_only_that_lands() {
    let world = or_leave_out!(scripted_world());
    let mut screen = Dashboard::open(&world, &["--bell"]);
    let hook = "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml";
    world.pcc(&["task", "add", "--name", "plain", "seq 20 > numbers"]).exits(0);
    world.pcc(&["task", "add", "--name", "risky", hook]).exits(0);
    let work = ["work", "--land", "--review", "--check", "true"];
    let scheduler = world.spawn(&work);
    screen.wait_for("2 to review");
    screen.wait_for("plain needs you it waits for your review");
    assert!(screen.0.raw().contains('\x07'));

    screen.press("w", "risky not approved");
    screen.wait_for("- .github/workflows/ci.yml:");
    screen.wait_for("Check passed");
    screen.press("w", "plain not approved");
    screen.press("A", "Approve plain at");
    screen.press("n", "c comment");
    assert_eq!(review(&world, "plain")["approved"], false);
    screen.confirm("A", "Approve plain at", "✓ Approved plain");
    screen.wait_for("plain approved");
    screen.press("w", "risky not approved");
    screen.press("w", "Nothing else waits for a review");
    screen.press("q", "n new");
    screen.quit();

    crate::backlog::kill(&world, scheduler, rustix::process::Signal::TERM);
    let scheduler = world.spawn(&work);
    wait_for(&world, "plain", "landed");
    crate::backlog::kill(&world, scheduler, rustix::process::Signal::TERM);
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "README.md\nnumbers");
    assert_eq!(task(&world, "risky")["awaits_review"], true);
}

#[test]
fn a_commit_after_the_look_is_neither_shown_unasked_nor_approved() {
    let world = World::new();
    let folder = world.session("feature", COMMIT);
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("feature");
    screen.press("v", "1 +first");
    world.shell(&folder, "echo second >> work.txt; git commit -qam More");
    screen.wait_for("Its branch has moved since you opened this");
    assert!(!screen.lines().concat().contains("second"));

    // The refresh has not counted as a look, so the command line refuses too.
    world.pcc(&["review", "feature", "--approve"]).refuses("has changed since you looked");
    screen.confirm("A", "Approve feature at", "✗ error: feature has changed since you looked");
    screen.press("v", "Changed since your last look");
    screen.wait_for("2 +second");
    screen.confirm("A", "Approve feature at", "✓ Approved feature");
    assert_eq!(review(&world, "feature")["approved"], true);
}

#[test]
fn line_comments_reach_the_agent_in_a_run_that_outlives_the_dashboard() {
    let mut world = or_leave_out!(World::on("native"));
    let turns = vec![
        bash("printf 'alpha\\nbeta\\n' > README.md"),
        Turn::Say("Done, but I could not test on Windows."),
        bash("echo gamma >> README.md"),
        Turn::Say("Addressed."),
    ];
    let server = or_leave_out!(world.agent(turns));
    let removed = world.show("main:README.md");
    world.pcc(&["sandbox", "--name", "job", "--prompt", "Rewrite the README"]).exits(0);
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("job");
    screen.press("v", "job not approved");
    screen.wait_for("I could not test on Windows");
    screen.press("Gc", "Comment on line 2 of README.md");
    screen.press("Why beta\r", "you ┃ Why beta");
    screen.press("c and not $(b)?\r", "you ┃ Why beta and not $(b)?");
    screen.press("kcA slip\r", "2 unsent comments");
    screen.confirm("d", "Delete your comment on line 1", "1 unsent comment");
    screen.press("kcKeep this\rCAdd gamma\r", "3 unsent comments");
    screen.press("s", "✓ Sent to job");
    screen.wait_for("job changes requested");
    screen.press("q", "n new");
    screen.quit();

    eventually("the run ends", || world.show("pcc/job:README.md").contains("gamma"));
    let heard = last_heard(&server);
    assert_has(&heard, "Rewrite the README");
    assert_has(&heard, "\nAdd gamma\n");
    assert_has(&heard, "On README.md:2, which reads:\n> beta\nWhy beta and not $(b)?");
    let on_removed = format!(
        "On README.md:1 of the file as it was before your change, which reads:\n> {removed}\nKeep this"
    );
    assert_has(&heard, &on_removed);
    assert!(!heard.contains("A slip"), "{heard}");
    world.wait_for_state("job", "ended");
}

#[test]
fn comments_outlast_a_run_that_cannot_start_and_are_only_lost_on_a_yes() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    world.pcc(&["sandbox", "--name", "job", "--prompt", COMMIT]).exits(0);
    world.git(&["config", "--unset", "pcc.agent.script.command"]);
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("job");
    screen.press("v", "1 +first");
    screen.press("GcToo short\x03", "Discard what you typed?");
    screen.press("n\r", "you ┃ Too short");
    screen.press("s", "✗ error:");
    screen.press("q", "keeps your 1 unsent comment");
    screen.press("q", "Quit, and lose your comments?");
    screen.press("n", "n new");
    screen.press("v", "you ┃ Too short");
    screen.press("\x03", "The review of job has 1 unsent comment");
    screen.0.press("y");
    screen.assert_gone(0);
}

#[test]
fn a_tasks_question_is_shown_and_its_answer_continues_the_conversation() {
    let mut world = or_leave_out!(World::on("native"));
    let turns = vec![
        Turn::Say("Should the prices be in euros or in dollars?"),
        bash("echo EUR > currency"),
        Turn::Say("Done."),
    ];
    let server = or_leave_out!(world.agent(turns));
    world.pcc(&["task", "add", "--name", "prices", "Add prices"]).exits(0);
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("prices");
    screen.press("mRound to cents\r", "✓ Sent to prices");
    world.pcc(&["work"]);
    assert_has(&last_heard(&server), "Round to cents");

    screen.wait_for("▸prices needs you asks: Should the prices be");
    screen.press("5", "asks Should the prices be in euros or in dollars?");
    screen.press("a", "│ Should the prices be in euros or in dollars?");
    screen.press("Euros, please\r6", "✓ git pcc answer prices");
    screen.quit();
    world.pcc(&["work"]).exits(0);
    assert_has(&last_heard(&server), "My answer: Euros, please");
    assert_eq!(world.show("pcc/prices:currency"), "EUR");
}

#[test]
fn an_agent_at_its_own_terminal_shows_its_question_and_cannot_be_answered() {
    let world = World::new();
    let folder = world.session("local", "");
    world.event(&folder, "UserPromptSubmit");
    let question = json!({ "questions": [{ "question": "Tabs or spaces?" }] });
    world.hook(&folder, "PermissionRequest", "AskUserQuestion", question);
    let mut screen = Dashboard::open(&world, &[]);
    screen.wait_for("▸local needs you asks: Tabs or spaces?");
    screen.press("a", "Answer local at its agent's own terminal");
    screen.quit();
}

#[test]
fn a_message_interrupts_a_command_that_would_never_end() {
    let mut world = or_leave_out!(World::on("native"));
    let turns = vec![bash("tail -f /dev/null"), Turn::Say("Stopped waiting.")];
    let server = or_leave_out!(world.agent(turns));
    world.pcc(&["sandbox", "--name", "job", "--detach", "--prompt", "Wait"]).exits(0);
    let mut screen = Dashboard::open(&world, &[]);
    screen.wait_for("▸job running Bash tail");
    screen.press("iStop waiting\r", "✓ Sent to job*is interrupted");
    screen.wait_for("▸job done");
    assert_has(&last_heard(&server), "Stop waiting");
    screen.quit();
}
