//! Tests `git pcc pr` on both forges.

use serde_json::json;

use super::{ADD_CART, with_pull_request};
use crate::support::forge::{ForgeKind, RequestState};
use crate::support::{World, assert_has};

on_each_forge!(
    a_draft_is_updated_and_then_made_ready,
    a_refresh_names_the_failed_jobs_and_sees_a_merge,
    a_fork_gets_a_request_of_its_own,
    related_requests_link_to_each_other,
    what_is_posted_closes_nothing_and_commands_nothing,
);

fn a_draft_is_updated_and_then_made_ready(kind: ForgeKind) {
    let mut world = World::new();
    let forge = world.forge(kind);
    world.session("one", ADD_CART);
    forge.rate_limit_next(1);
    world.pcc(&["pr", "one"]).exits(0).says("limits the rate").says("one opened #1 draft");

    // The list is empty, as it is when another client opens the request a moment later.
    forge.answer("GET /pulls", 1, 200, json!([]));
    forge.answer("GET /merge_requests", 1, 200, json!([]));
    world.pcc(&["pr", "one", "--title", "Carts"]).exits(0).says("one has #1 draft");
    world.pcc(&["pr", "one", "--ready"]).exits(0).says("one has #1 open");
    world.pcc(&["pr", "one"]).exits(0).says("one has #1 open");
    let [request] = &forge.requests()[..] else { panic!("not one request") };
    assert_eq!([&request.title, &request.head, &request.base], ["Carts", "pcc/one", "main"]);
    assert!(!request.is_draft);

    forge.close(1);
    world.pcc(&["pr", "--refresh"]).exits(0).says("#1 closed");
}

fn a_refresh_names_the_failed_jobs_and_sees_a_merge(kind: ForgeKind) {
    let (world, forge) = with_pull_request(kind);
    forge.fail_job("pcc/one", "test", "");
    forge.fail_job("pcc/one", "lint", "");
    forge.pass_job("pcc/one", "docs");
    world.pcc(&["pr", "--refresh"]).exits(0).says("#1 open, failing: lint, test  http");
    assert_eq!(world.row("one")["pull_request"]["failed_jobs"], json!(["lint", "test"]));

    forge.merge(1);
    world.pcc(&["pr", "--refresh"]).exits(0).says("#1 merged  http");
    world.pcc(&["merges", "--check", "one"]).exits(0);
}

fn a_fork_gets_a_request_of_its_own(kind: ForgeKind) {
    let (world, forge) = with_pull_request(kind);
    let fork = forge.fork(&world);
    world.shell(&world.worktree("one"), "git commit -q --allow-empty -m More");
    world.pcc(&["pr", "one"]).exits(0).says("opened #2");
    world.pcc(&["pr", "one"]).exits(0).says("has #2");
    let request = forge.request(2);
    assert!(request.is_from_fork && !forge.request(1).body.contains("More"));
    assert_eq!(request.head_commit, world.git_in(&fork, &["rev-parse", "pcc/one"]));
    assert_ne!(request.head_commit, world.git_in(&forge.remote, &["rev-parse", "pcc/one"]));
}

fn related_requests_link_to_each_other(kind: ForgeKind) {
    let mut world = or_leave_out!(World::on("native"));
    let forge = world.forge(kind);
    world.run_tasks_as_scripts();
    world.pcc(&["sandbox", "--pr", "--task=touch a", "--task=touch b"]).exits(0);
    let sign = if kind == ForgeKind::GitHub { '#' } else { '!' };
    assert_has(&forge.request(1).body, &format!("\n- {sign}2\n"));
    assert_has(&forge.request(2).body, &format!("\n- {sign}1\n"));
    assert!(forge.requests().iter().all(|request| request.is_draft));
}

fn what_is_posted_closes_nothing_and_commands_nothing(kind: ForgeKind) {
    let mut world = World::new();
    let forge = world.forge(kind);
    let issue = forge.open_issue("Stays open", "", &[]);
    let message = "Draft: fixes #1\n\nImplements #1, closes issue #1, for @all.\n/merge\n/close";
    world.session("one", &format!("touch a; git add a; git commit -qm '{message}'"));
    world.pcc(&["pr", "one", "--ready"]).exits(0);
    let request = forge.requests().remove(0);
    assert!(!request.is_draft && request.state == RequestState::Open);
    assert!(!request.body.contains("@all"));
    if kind == ForgeKind::GitLab {
        assert_eq!(request.title, "\"Draft:\" fixes ticket #1");
        assert!(request.body.lines().all(|line| !line.trim_start().starts_with('/')));
    }
    forge.merge(request.number);
    assert!(forge.issue(issue).is_open);
}

#[test]
fn an_unknown_kind_of_forge_is_refused() {
    let (world, _forge) = with_pull_request(ForgeKind::GitLab);
    world.git(&["config", "pcc.forge.kind", "gitea"]);
    world.pcc(&["pr", "one"]).refuses("no known forge");
}
