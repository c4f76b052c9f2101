//! Commits that are not a session's own do not land as its, however they came onto its branch.

use super::{add, files, land, publish};
use crate::support::World;

#[test]
fn a_commit_that_the_target_dropped_or_never_had_stops_the_session() {
    let release = format!(
        "git switch -qc release\n{}git switch -q main; git pcc new one --base release~0",
        add("foreign")
    );
    let in_one = "git -C ../repo.pcc/one";
    for (before, after) in [
        (
            add("foreign") + &add("kept") + "git pcc new one",
            "git rebase -q --onto HEAD~2 HEAD~".to_owned(),
        ),
        (
            "git pcc new one".to_owned(),
            format!(
                "{}{in_one} merge -q --no-edit main; git reset -q --hard HEAD~",
                add("foreign")
            ),
        ),
        (
            "git pcc new one".to_owned(),
            format!("{}{in_one} rebase -q main; git reset -q --hard HEAD~", add("foreign")),
        ),
        (release, format!("{}{in_one} rebase -q main", add("later"))),
        (
            format!(
                "git pcc new one; git switch -qc theirs\n{}git switch -q main; {in_one} switch -q theirs",
                add("foreign")
            ),
            String::new(),
        ),
    ] {
        let mut world = World::new();
        let _github = world.github();
        world.shell(&world.repo, &before);
        world.shell(&world.worktree("one"), &add("own"));
        world.shell(&world.repo, &format!("{after}\ngit push -q origin main"));
        world.pcc(&["land", "--all"]).exits(1).says("is not its own work");
        world.pcc(&["pr", "one"]).exits(1).says("is not its own work");
        assert!(!files(&world, "main").contains("foreign"), "{before}; {after}");
    }
}

#[test]
fn a_side_branch_that_the_session_merged_is_its_own_work() {
    let world = World::new();
    let script = format!(
        "git switch -qc side\n{}git switch -q -\n{}git merge -q --no-edit side",
        add("a"),
        add("b")
    );
    world.session("one", &script);
    land(&world, "one", &[]);
    assert_eq!(files(&world, "main"), "a b");
}

#[test]
fn merging_a_sandboxs_branch_does_not_get_its_work_past_the_stops() {
    for (script, status, stop) in [
        ("touch half; exit 1", 1, "it holds commits of job, whose task failed"),
        ("mkdir .claude; touch .claude/settings.json", 0, "git pcc diff one"),
    ] {
        let world = or_leave_out!(World::on("native"));
        world.sh(&[], script).exits(status);
        world.session("one", &format!("git merge -q pcc/job\n{}", add("own")));
        world.pcc(&["land", "--all"]).exits(1).says(stop);
        assert_eq!(files(&world, "main"), "");
    }
}

#[test]
fn a_failed_task_stays_failed_in_a_new_worktree_for_its_branch() {
    let world = or_leave_out!(World::on("native"));
    world.sh(&[], "touch half; exit 1").exits(1);
    world.shell(&world.repo, "rm -r ../repo.pcc/job; git pcc cleanup; git pcc new job");
    world.pcc(&["land", "--all"]).exits(1).says("its last run failed");
}

#[test]
fn a_landing_is_still_known_after_the_targets_commits_are_squashed_together() {
    let world = World::new();
    world.session("one", &(add("a") + &add("b")));
    world.commit("other", "1");
    land(&world, "one", &[]);
    world.shell(
        &world.repo,
        "git reset -q --soft HEAD~3; git commit -qm Tidy; git rm -q a; git commit -qm Delete",
    );
    world.pcc(&["land", "one"]).exits(0).says("has nothing that main lacks");
}

#[test]
fn push_does_not_put_back_what_was_taken_off_the_remote() {
    let world = World::new();
    world.commit("leak", "1");
    let mate = publish(&world, "origin");
    world.session("one", &add("own"));
    world.shell(&mate, "git push -qf origin HEAD~:main");
    world.pcc(&["land", "one", "--push"]).exits(1).says("which was taken off origin/main");
    assert_eq!(files(&world, "origin/main"), "");
}

#[test]
fn pr_does_not_overwrite_a_teammates_commit_that_the_session_once_had() {
    let mut world = World::new();
    let github = world.github();
    let session = world.session("one", &add("own"));
    world.pcc(&["pr", "one"]).exits(0);
    let review = ["commit-tree", "-p", "pcc/one", "-m", "Review", "pcc/one^{tree}"];
    let theirs = world.git_in(&github.remote, &review);
    world.git_in(&github.remote, &["update-ref", "refs/heads/pcc/one", &theirs]);
    world.shell(
        &session,
        &format!("git pull -q origin pcc/one; git reset -q --hard HEAD~\n{}", add("more")),
    );
    world.pcc(&["pr", "one"]).exits(1).says("commits on it that git-pcc did not push");
    assert_eq!(world.git_in(&github.remote, &["rev-parse", "pcc/one"]), theirs);
}
