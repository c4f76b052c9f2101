//! Tests what a pull request makes public, and what it keeps back unless it is asked.

use crate::support::forge::Forge;
use crate::support::model::{Turn, bash};
use crate::support::{World, assert_has};

const PROMPT: &str = "Add a form for @alice, but do not fix #41\n\nLog in with PLANTED-PASSWORD.\n```\nCloses #42, says @bob.";

fn commit(name: &str) -> String {
    format!("echo {name} > {name}; git add {name}; git commit -qm 'Add {name}'\n")
}

fn remote_log(world: &World, github: &Forge) -> String {
    world.git_in(&github.remote, &["log", "--all", "--format=%B%D"])
}

#[test]
fn the_prompt_is_published_only_on_request_and_then_as_inert_text() {
    let mut world = or_leave_out!(World::on("native"));
    let github = world.github();
    let work = "touch form; git add form; git commit -qm 'Add a form' -m 'For @alice <b>. It does not fix #41.'";
    let _model = or_leave_out!(world.agent(vec![bash(work), Turn::Say("Done.")]));
    world.pcc(&["sandbox", "--pr", "--name=form", "--prompt", PROMPT]).exits(0);
    assert_eq!(github.request(1).title, "Add a form");
    let body = github.request(1).body;
    assert_has(&body, "- Add a form\n\n  For @&#8203;alice &lt;b>. It does not fix ticket #41.");
    assert!(!body.contains("PLANTED") && !body.contains("Add a form for"), "{body}");

    world.pcc(&["pr", "form", "--include-prompt"]).exits(0);
    assert_has(
        &github.request(1).body,
        "````text\nAdd a form for @alice, but do not fix ticket #41\n\nLog in with PLANTED-PASSWORD.\n```\nCloses ticket #42, says @bob.\n````",
    );
    world.pcc(&["pr", "form"]).exits(0);
    assert_eq!(github.request(1).body, body);
}

#[test]
fn the_commit_of_uncommitted_work_closes_no_issue_and_mentions_nobody() {
    let mut world = or_leave_out!(World::on("native"));
    let github = world.github();
    world.git(&["config", "pcc.agent.toucher.command", "touch form"]);
    world.pcc(&["sandbox", "--pr", "--agent=toucher", "--prompt", PROMPT]).exits(0);
    let subject = "Add a form for `@alice`, but do not fix ticket #41";
    assert_eq!(github.request(1).title, subject);
    let published = remote_log(&world, &github) + &github.request(1).body;
    assert_eq!(published.matches(subject).count(), 2, "{published}");
    assert!(["PLANTED", "fix #41", " @alice"].iter().all(|text| !published.contains(text)));
}

#[test]
fn unpushed_commits_of_the_base_are_published_only_on_request() {
    let private =
        "git switch -q main; echo 1 > notes; git add notes; git commit -qm 'Private notes'";
    let in_one = "cd \"$(git pcc path one)\"";
    for script in [
        format!("{private}; git pcc new one; {in_one}; {}", commit("a")),
        format!("git pcc new one; {private}; {in_one}; {}git merge -q --no-edit main", commit("a")),
        format!("git pcc new one; {private}; {in_one}; {}git rebase -q main", commit("a")),
        format!("{private}; git switch -qc topic; git pcc new one; {in_one}; {}", commit("a")),
        format!("{private}; git branch -q -m trunk; git pcc new one; {in_one}; {}", commit("a")),
    ] {
        let mut world = World::new();
        let github = world.github();
        world.shell(&world.repo, &script);
        world.pcc(&["pr", "one"]).exits(1).says("--include-unpushed");
        world.pcc(&["pr", "one", "--base=main"]).exits(1).says("--include-unpushed");
        assert!(!remote_log(&world, &github).contains("Private notes"), "{script}");

        // A forge opens no pull request into a branch that it does not have.
        let published = world.pcc(&["pr", "one", "--include-unpushed"]);
        if world.git(&["branch", "--show-current"]) == "main" {
            published.exits(0);
        } else {
            published.exits(1).says("the base branch does not exist");
        }
        assert_has(&remote_log(&world, &github), "Private notes");
    }
}

#[test]
fn an_update_publishes_no_new_commit_of_the_base_and_needs_no_flag_for_the_old() {
    let mut world = World::new();
    let github = world.github();
    world.commit("first", "1");
    let folder = world.session("one", &commit("a"));
    world.pcc(&["pr", "one"]).exits(1).says("Write first");
    world.pcc(&["pr", "one", "--include-unpushed"]).exits(0).says("also shows 1 commit of main");
    world.commit("second", "2");
    world.shell(&folder, "git rebase -q main");
    world.pcc(&["pr", "one"]).exits(0).says("one was rebased");
    assert!(!remote_log(&world, &github).contains("Write second"));

    world.shell(&folder, "git rebase -q main");
    world.pcc(&["pr", "one", "--include-unpushed"]).exits(0).says("also shows 2 commits of main");
}

#[test]
fn a_batch_keeps_its_work_when_its_base_has_not_been_pushed() {
    let mut world = or_leave_out!(World::on("native"));
    let github = world.github();
    world.run_tasks_as_scripts();
    world.commit("notes", "1");
    world.pcc(&["sandbox", "--pr", "--task=touch a (name: a)"]).exits(1).says("--include-unpushed");
    assert!(!remote_log(&world, &github).contains("Write notes"));
    world.show("pcc/a:a");
    world
        .pcc(&["sandbox", "--pr", "--include-unpushed", "--task=touch b"])
        .exits(0)
        .says("opened #1");
}
