//! Tests the second agent that reads a task's work.

use super::{add, listening_world, review};
use crate::backlog::{reason, states, task, work};
use crate::support::model::{Turn, assert_cost, bash, serve_by};
use crate::support::{World, assert_has};

#[test]
fn findings_go_to_the_author_once_and_the_reviewers_edits_are_discarded() {
    let world = or_leave_out!(listening_world());
    add(
        &world,
        "bad",
        "touch b # reviewer: touch mark; git add .; git commit -qm Mark; echo b is empty",
    );
    add(&world, "good", "touch c # reviewer: [ -e c ] && echo No findings.");
    work(&world, &["--reviewer", "--review", "--land"]).exits(1);

    assert_eq!(states(&world), ["bad needs_you 2", "good needs_you 1"]);
    assert_has(&world.show("pcc/bad:told"), "not the user's");
    assert_has(&world.show("pcc/bad:told"), "> b is empty");
    assert_eq!(world.git(&["log", "--all", "--oneline", "--", "mark"]), "");
    assert_eq!(world.names(), ["main", "bad", "good"]);
    world.pcc(&["review", "bad"]).says("which the agent was given").says("b is empty");
    world.pcc(&["review", "good"]).says("The reviewer found nothing");
    world.assert_no_sandbox();
}

#[test]
fn a_reviewer_that_fails_is_not_taken_for_one_that_found_nothing() {
    let world = or_leave_out!(listening_world());
    add(&world, "job", "touch b # reviewer: exit 3");
    work(&world, &["--reviewer", "--land"]).exits(1);
    assert_has(&reason(&world, "job"), "its reviewer failed");
    world.pcc(&["review", "job", "--reviewer"]).refuses("the reviewer failed");

    for (name, line) in [("mute", "true"), ("stuck", "echo I could not finish: no tools.")] {
        let task = format!("touch {name} # reviewer: {line}");
        world.pcc(&["sandbox", "--name", name, "--prompt", &task]).exits(0);
        world.pcc(&["review", name, "--reviewer"]).refuses("the reviewer failed");
    }

    work(&world, &["--no-reviewer"]).exits(1);
    world.pcc(&["task", "retry", "job"]).exits(0);
    work(&world, &[]).exits(0);
}

#[test]
fn claude_code_reads_the_diff_against_the_task_and_its_cost_counts() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent_on(serve_by(|prompt, position| {
        match (prompt.starts_with("Review another"), position) {
            (true, _) => Turn::Say("greeting:1 lacks a name."),
            (false, 0) => bash("echo hello > greeting"),
            (false, _) => Turn::Say("Done."),
        }
    })));
    add(&world, "job", "Greet the user");
    work(&world, &["--reviewer"]).exits(0);

    let requests = server.requests();
    assert_eq!(requests.len(), 4);
    assert_has(&requests[2].body, "> Greet the user");
    assert_has(&requests[2].body, "> +hello");
    assert_has(&requests[3].body, "> greeting:1 lacks a name.");
    assert_cost(&task(&world, "job")["cost_usd"], 4);

    world.pcc(&["review", "job", "--reviewer"]).exits(0).says("lacks a name");
    assert_eq!(review(&world, "job")["reviewer"]["went_to_the_author"], false);
    assert_eq!(states(&world), ["job ready 2"]);
}
