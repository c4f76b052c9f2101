//! Tests sessions that revert, rewrite or rebase their work after it has landed.

use super::{add, files, land};
use crate::support::World;

/// Ways to land the commits of the session `one` in another form. Those by plain git leave no record.
const LANDINGS: [&str; 4] = [
    "git pcc land one",
    "git pcc land one --squash",
    "git cherry-pick main..pcc/one",
    "git merge -q --squash pcc/one; git commit -qm Squash",
];

/// Makes a world in which the session `one` has added `first` and then `second`, which have landed
/// on a `main` that had moved.
fn landed_by(landing: &str) -> World {
    let world = World::new();
    world.session("one", &(add("first") + &add("second")));
    world.commit("other", "1");
    world.shell(&world.repo, landing);
    world
}

#[test]
fn a_commit_that_only_takes_landed_work_back_lands() {
    for landing in LANDINGS {
        for (script, expected) in [
            ("git revert --no-edit HEAD".to_owned(), "first other"),
            ("git revert --no-edit HEAD~".to_owned(), "other second"),
            ("git revert --no-edit HEAD HEAD~".to_owned(), "other"),
            (format!("git revert --no-edit HEAD\n{}", add("third")), "first other third"),
        ] {
            let world = landed_by(landing);
            world.shell(&world.worktree("one"), &script);
            world.pcc(&["cleanup"]).exits(0);
            // Only its content says that a squash by hand is this session's, so the user may have to confirm that.
            land(&world, "one", if landing == LANDINGS[3] { &["--onto", "main"] } else { &[] });
            world.pcc(&["land", "--all"]).exits(0);
            assert_eq!(files(&world, "main"), expected, "{landing}; {script}");
        }
    }
}

#[test]
fn a_deletion_or_a_rename_that_is_folded_into_landed_commits_stops_the_session() {
    let fixup = "git commit -qa --fixup HEAD~; GIT_EDITOR=true git rebase -qi --autosquash HEAD~3";
    let reset = "git reset -q --soft HEAD~2; git commit -qm Tidy";
    for landing in LANDINGS {
        for (script, expected) in [
            (format!("git rm -q first; {reset}"), "other second"),
            (format!("git mv first renamed; {fixup}"), "other renamed second"),
            (format!("git mv first one; git mv second two; {reset}"), "one other two"),
        ] {
            let world = landed_by(landing);
            world.shell(&world.worktree("one"), &script);
            world.pcc(&["cleanup"]).exits(0);
            world.pcc(&["land", "one"]).exits(1).says("it has rewritten commits that have landed");
            land(&world, "one", &["--onto", "main"]);
            assert_eq!(files(&world, "main"), expected, "{landing}; {script}");
        }
    }
}

#[test]
fn what_the_target_has_deleted_does_not_come_back_after_a_reset_or_gits_own_rebase() {
    for landing in LANDINGS {
        for script in ["git reset -q --hard HEAD~", "git rebase -q main"] {
            let world = landed_by(&format!("{landing}; git rm -q first; git commit -qm Delete"));
            world.shell(&world.worktree("one"), script);
            world.pcc(&["land", "--all"]);
            assert_eq!(files(&world, "main"), "other second", "{landing}; {script}");
        }
    }
}

#[test]
fn a_change_that_it_gave_up_and_another_session_landed_is_not_taken_back() {
    let world = World::new();
    world.commit("numbers", "1\n2\n3\n4\n5\n");
    let one = world.session("one", "sed -i s/1/fixed/ numbers; git commit -qam Fix");
    world.session("two", "git cherry-pick -x pcc/one");
    world.shell(&one, "git reset -q --hard main; sed -i s/5/own/ numbers; git commit -qam Own");
    land(&world, "two", &["--squash"]);
    land(&world, "one", &[]);
    assert_eq!(world.read("numbers"), "fixed\n2\n3\n4\nown\n");
}

#[test]
fn a_session_that_has_rewritten_its_landed_commits_lands_only_the_difference_and_only_when_asked() {
    let world = World::new();
    let session = world.session("one", &(add("moved") + &add("debug")));
    land(&world, "one", &["--squash"]);
    world.shell(&world.repo, "git rm -q moved; git commit -qm Move");
    world.shell(
        &session,
        "git reset -q --soft HEAD~2; git rm -qf debug; touch new; git add .; git commit -qm Tidy",
    );
    world.pcc(&["land", "one"]).exits(1).says("it has rewritten commits that have landed");
    land(&world, "one", &["--onto", "main"]);
    assert_eq!(files(&world, "main"), "new");
}

#[test]
fn a_session_that_starts_afresh_after_its_landing_takes_nothing_back() {
    let world = World::new();
    let session = world.session("one", &add("first"));
    land(&world, "one", &["--squash"]);
    world.shell(&session, &format!("git reset -q --hard HEAD~\n{}", add("second")));
    land(&world, "one", &[]);
    assert_eq!(files(&world, "main"), "first second");
}

#[test]
fn a_rewrite_that_only_takes_something_out_of_landed_commits_is_not_dropped() {
    let fixup =
        "git commit -qa --fixup :/Feature; git rebase -qi --autosquash $(git merge-base HEAD main)";
    let amend = "git commit -qa --amend --no-edit";
    for (second_commit, landing, rewrite, stops) in [
        (add("tests"), "git pcc land one", fixup.to_owned(), true),
        (add("tests"), "git pcc land one", format!("{fixup}; {amend} --date=@1000000000"), true),
        (String::new(), "git pcc land one", fixup.to_owned(), true),
        (String::new(), "git pcc land one", amend.to_owned(), false),
        (String::new(), "git cherry-pick pcc/one", amend.to_owned(), true),
        (
            String::new(),
            "git merge -q --squash pcc/one; git commit -qm Squash",
            amend.to_owned(),
            true,
        ),
    ] {
        for removal in ["git rm -q junk", "sed -i /DEBUG/d numbers"] {
            let case = format!("{landing}; {removal}; {rewrite}");
            let world = World::new();
            world.commit("numbers", "1\n2\n3\n4\n5\n6\n");
            let feature = "sed -i -e '1a DEBUG' -e '5a feature' numbers; touch junk; git add .; git commit -qm Feature";
            let session = world.session("one", &format!("{feature}\n{second_commit}"));
            world.commit("other", "1");
            world.shell(&world.repo, landing);
            world.shell(&session, &format!("export GIT_EDITOR=true; {removal}; {rewrite}"));
            world.pcc(&["cleanup"]).exits(0);
            if stops {
                world.pcc(&["land", "one"]).exits(1).says("git pcc land one --onto main");
                world.pcc(&["rebase", "one"]).says("it has rewritten commits that have landed");
            }
            land(&world, "one", if stops { &["--onto", "main"] } else { &[] });
            assert_eq!(world.git(&["diff", "--name-only", "pcc/one", "main"]), "other", "{case}");
            world.pcc(&["cleanup"]).exits(0);
            assert_eq!(world.names(), ["main"], "{case}");
        }
    }
}
