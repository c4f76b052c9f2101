//! Tests that an agent's question is shown, and that its answer continues the conversation.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::backlog::{kill, states, task, task_file, wait_for, work};
use crate::support::Terminal;
use crate::support::model::{Turn, bash, serve_by, user_texts};
use crate::support::{World, assert_has, eventually};

fn which_column() -> Value {
    let options = ["email", "id"].map(|label| json!({ "label": label, "description": label }));
    json!({ "questions": [{ "question": "Which column?", "header": "Column", "multiSelect": false, "options": options }] })
}

#[test]
fn a_question_frees_its_slot_and_its_answer_lands_across_a_restart() {
    let mut world = or_leave_out!(World::on("native"));
    let server =
        or_leave_out!(world.agent_on(serve_by(|prompt, position| match (prompt, position) {
            ("Index", 0) =>
                Turn::Tool("mcp__pcc__ask_user", json!({ "question": "Which column?" })),
            ("Index", 2) => bash("touch index"),
            ("Slow", 0) => bash("echo waiting; sleep 600"),
            ("Slow", 1) => bash("touch slow"),
            _ => Turn::Say("That is all."),
        })));
    world.git(&["config", "pcc.notify.command", "/bin/cat >> ../events"]);
    let scheduler = world.spawn(&[
        "work",
        task_file(&world, &["Index", "Slow"]),
        "--land",
        "--max-concurrent=1",
    ]);
    wait_for(&world, "index", "needs_you");
    world.wait_for_log("slow", "echo waiting");
    assert_has(&server.requests()[1].body, "End your turn now");
    assert_eq!(task(&world, "index")["question"], "Which column?");
    world.assert_row("index", json!({ "phase": "needs_you", "question": "Which column?" }));
    world.pcc(&["status"]).says("index asks: Which column?").says("git pcc answer index TEXT");
    eventually("the user is notified", || {
        world.home.join("events").exists() && world.read("../events").contains("Which column?")
    });
    world.pcc(&["answer", "slow", "Yes"]).refuses("no open question");

    kill(&world, scheduler, Signal::KILL);
    world.pcc(&["answer", "index", "The", "email"]).exits(0).says("git pcc work");
    world.assert_row("index", json!({ "question": null }));
    work(&world, &[]).exits(0);

    assert_eq!(states(&world), ["index landed 2", "slow landed 2"]);
    let mut conversations = server.requests().iter().map(user_texts).collect::<Vec<_>>();
    conversations.retain(|said| said.contains(&"Index".to_owned()));
    assert_has(
        conversations[2].last().unwrap(),
        "You asked: Which column?\n\nMy answer: The email",
    );
}

#[test]
fn a_single_run_is_answered_at_once_however_it_has_asked() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![
        Turn::Tool("AskUserQuestion", which_column()),
        Turn::Say("I wait."),
        Turn::Say("Unique?"),
        bash("touch index"),
        Turn::Say("Done."),
    ]));
    world
        .pcc(&["sandbox", "--name=job", "--prompt=Index"])
        .says("Which column? (email / id)")
        .says("git pcc answer job");
    world.pcc(&["answer", "job", "email"]).exits(0);
    world.assert_row("job", json!({ "phase": "needs_you", "question": "Unique?" }));
    world.pcc(&["answer", "job", "Yes"]).exits(0).says("1 commit");
    world.assert_row("job", json!({ "phase": "done", "question": null }));
}

#[test]
fn the_question_of_an_agent_at_a_sandboxs_terminal_is_shown_until_it_is_answered() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(
        world.agent(vec![Turn::Tool("AskUserQuestion", which_column()), Turn::Say("Thank you")])
    );
    let mut terminal =
        Terminal::run(world.command("git").args(["pcc", "start", "--sandbox", "job"]), 30, 100);
    terminal.wait_for("bypass permissions on");
    terminal.enter("Index");
    terminal.wait_for("Which column?");
    world.assert_row(
        "job",
        json!({ "phase": "needs_you", "question": "Which column? (email / id)" }),
    );
    world.pcc(&["answer", "job", "email"]).refuses("at its own terminal");

    // The dialog ignores keys for a moment after it has opened.
    eventually("it is answered", || {
        terminal.press("\r");
        terminal.shows("Thank you")
    });
    world.assert_row("job", json!({ "phase": "running", "question": null }));
    terminal.enter("/exit");
    assert_eq!(terminal.finish(), 0);
}

#[test]
fn a_local_agents_question_or_request_is_shown_until_it_goes_on() {
    let world = World::new();
    let folder = world.session("job", "true");
    world.hook(&folder, "PreToolUse", "AskUserQuestion", which_column());
    world.event(&folder, "Notification");
    world
        .pcc(&["status"])
        .says("job asks: Which column? (email / id)")
        .says("answer at its terminal");

    world.hook(&folder, "PermissionRequest", "Bash", json!({ "command": "rm -r build" }));
    world.assert_row(
        "job",
        json!({ "state": "needs_you", "question": "May it use Bash for `rm -r build`?" }),
    );
    world.told(&folder);
    world.assert_row("job", json!({ "state": "working", "question": null }));
}
