//! An `undo` without a number keeps the work that came after the operation, or refuses.

use super::{BEFORE_THE_REBASE, SHARED_BEFORE, behind_main, rebased_world, subjects};
use crate::support::{World, tree};

#[test]
fn later_edits_stay() {
    let (world, folder) = rebased_world();
    let edits = "echo staged >> notes; git add notes; echo mine >> shared; echo new > new; rm work";
    world.shell(&folder, edits);
    world.pcc(&["undo"]).exits(0).says("Later edits stay: new, notes, shared, work");
    assert_eq!(subjects(&world, "pcc/job"), BEFORE_THE_REBASE);
    assert_eq!(world.git_in(&folder, &["status", "-s"]), "M  notes\n M shared\n D work\n?? new");
    assert_eq!(world.read(folder.join("shared")), format!("{SHARED_BEFORE}mine\n"));
}

#[test]
fn edits_from_before_and_after_the_operation_stay_with_their_line_ends() {
    let world = World::new();
    world.git(&["config", "core.autocrlf", "true"]);
    let folder = behind_main(&world);
    world.shell(&folder, "sed -i s/5/early/ shared");
    world.pcc(&["rebase", "job"]).exits(0);
    world.shell(&folder, "sed -i s/9/late/ shared");
    world.pcc(&["undo"]).exits(0);
    let wanted = SHARED_BEFORE.replace('5', "early").replace('9', "late").replace('\n', "\r\n");
    assert_eq!(world.read(folder.join("shared")), wanted);
}

#[test]
fn uncommitted_work_that_the_rebase_merged_by_structure_is_no_later_edit() {
    let world = World::new();
    world.commit("f.py", "s = {1, 2}\n");
    let folder = world.session("job", "echo 's = {1, 4}' > f.py");
    world.commit("f.py", "s = {3, 2}\n");
    world.pcc(&["rebase", "job"]).exits(0);
    assert_eq!(world.read(folder.join("f.py")), "s = {3, 4}\n");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.read(folder.join("f.py")), "s = {1, 4}\n");
}

#[test]
fn an_edit_to_what_the_operation_brought_is_a_reason_to_refuse() {
    for (edit, path) in [("sed -i s/main/mine/ shared", "shared"), ("echo mine >> added", "added")]
    {
        let (world, folder) = rebased_world();
        world.shell(&folder, edit);
        let before = tree(&folder, false);
        let cause = format!("job has later edits to {path}");
        world.pcc(&["undo"]).refuses(&cause).says("`git pcc undo 1` saves the session");
        assert_eq!(tree(&folder, false), before);
    }
}

#[test]
fn a_later_commit_is_a_reason_to_refuse_and_the_number_saves_it_first() {
    let (world, folder) = rebased_world();
    world.shell(&folder, "echo more > more; git add more; git commit -qm More; echo x > draft");
    let tip = world.git(&["rev-parse", "pcc/job"]);
    let files = tree(&folder, false);
    world.pcc(&["undo"]).refuses("job has 1 later commit");
    world.pcc(&["undo", "1", "--keep"]).refuses("job has 1 later commit");

    world.pcc(&["undo", "1"]).exits(0).says("takes 1 later commit off");
    assert_eq!(subjects(&world, "pcc/job"), BEFORE_THE_REBASE);
    world.collect_garbage();
    world.pcc(&["undo", "2"]).exits(0);
    assert_eq!((world.git(&["rev-parse", "pcc/job"]), tree(&folder, false)), (tip, files));
}

#[test]
fn if_one_session_refuses_no_other_moves() {
    let world = World::new();
    world.session("early", "");
    let folder = behind_main(&world);
    world.pcc(&["rebase", "early", "job"]).exits(0);
    world.shell(&folder, "git commit -q --amend -m Reworded");
    let branches = world.git(&["for-each-ref", "refs/heads"]);
    world.pcc(&["undo"]).refuses("job has 1 later commit");
    assert_eq!(world.git(&["for-each-ref", "refs/heads"]), branches);
}

#[test]
fn a_merge_that_was_started_later_is_a_reason_to_refuse() {
    let (world, folder) = rebased_world();
    world.commit("newer", "newer\n");
    world.shell(&folder, "git merge -q --no-commit main");
    world.pcc(&["undo"]).refuses("job has a later merge in progress");
}

#[test]
fn work_after_going_back_to_a_snapshot_stays_when_that_is_undone() {
    let world = World::new();
    let folder = world.session("job", "echo first > a");
    let turn = world.end_turn(&folder);
    world.shell(&folder, "echo second > a");
    world.pcc(&["undo", &turn]).exits(0);
    world.shell(&folder, "echo later > b");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.shell(&folder, "cat a b"), "second\nlater");
}

/// Makes a world in which a merge has stopped on `a.py`, which can be resolved by structure.
fn merging() -> World {
    let world = World::new();
    let rest = "a = 1\nb = 2\nc = 3\n";
    let texts = ["s = {1, 2}", "s = {3, 2}", "s = {1, 4}"].map(|call| format!("{call}\n{rest}"));
    world.diverge(&[("a.py", texts.each_ref().map(String::as_str))]);
    world.git_until_conflict("merge side");
    world
}

#[test]
fn an_edit_to_a_resolved_file_stays_when_its_conflict_comes_back() {
    let world = merging();
    let conflicted = world.read("a.py");
    world.pcc(&["conflicts", "--apply"]).exits(0);
    world.shell(&world.repo, "echo 'd = 4' >> a.py");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.read("a.py"), conflicted + "d = 4\n");
    assert_eq!(world.git(&["status", "-s"]), "UU a.py");
}

#[test]
fn a_merge_that_the_user_has_committed_is_later_work() {
    let world = merging();
    world.pcc(&["conflicts", "--apply"]).exits(0);
    world.git(&["commit", "-qm", "Merged"]);
    world.pcc(&["undo"]).refuses("main has 1 later commit");
}

#[test]
fn edits_after_a_resolution_has_ended_the_merge_stay() {
    let world = merging();
    world.pcc(&["conflicts", "--apply", "--continue"]).exits(0);
    world.shell(&world.repo, "echo mine >> README.md; echo new > new");
    world.collect_garbage();
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.git(&["status", "-s"]), " M README.md\nUU a.py\n?? new");
}

#[test]
fn a_conflict_that_was_resolved_by_hand_is_later_work() {
    let world = World::new();
    let folder = world.session("job", "echo job > README.md; git commit -qam Job");
    world.commit("README.md", "main\n");
    world.pcc_in(&folder, &["rebase"]).exits(1).says("has stopped");
    world.shell(&folder, "echo both > README.md");
    world.pcc(&["undo"]).refuses("job has later edits to README.md");
    assert_eq!(world.read(folder.join("README.md")), "both\n");
}

#[test]
fn an_operation_that_was_killed_is_only_undone_by_its_number() {
    let world = merging();
    let conflicted = world.read("a.py");
    world.after_git("update-index --add --remove", "kill -9 $PPID");
    world.pcc_directly(&["conflicts", "--apply"]).exits(-1);
    assert_ne!(world.read("a.py"), conflicted);
    world.pcc(&["undo"]).refuses("the log does not say how operation 1 left main");
    world.pcc(&["undo", "1"]).exits(0);
    assert_eq!(world.read("a.py"), conflicted);
}

/// The session `one` has a partly staged file, and a commit that conflicts with `main`.
fn with_a_conflict_and_uncommitted_work() -> (World, std::path::PathBuf) {
    let world = World::new();
    world.shell(&world.repo, "touch both partly hidden; git add .; git commit -qm Files");
    let session = world.session(
        "one",
        "echo one > both; git commit -qam One; echo staged > partly; git add partly; echo unstaged > partly",
    );
    world.commit("both", "main\n");
    (world, session)
}

#[test]
fn undo_brings_back_what_gits_own_abort_has_reset() {
    let (world, session) = with_a_conflict_and_uncommitted_work();
    world.shell(&session, "! git pcc rebase; git rebase --abort; echo later > new; git pcc undo");
    assert_eq!(world.git_in(&session, &["show", ":partly"]), "staged");
    let read = |name| std::fs::read_to_string(session.join(name)).unwrap();
    assert_eq!(["partly", "new"].map(read), ["unstaged\n", "later\n"]);
}

#[test]
fn work_that_waits_for_a_rebase_survives_gc() {
    let (world, session) = with_a_conflict_and_uncommitted_work();
    world.shell(
        &session,
        "! git pcc rebase; git gc -q --prune=now; echo resolved > both; git add both; git pcc conflicts --continue",
    );
    assert_eq!(world.git_in(&session, &["show", ":partly"]), "staged");
    assert_eq!(std::fs::read_to_string(session.join("partly")).unwrap(), "unstaged\n");
}

#[test]
fn a_rebase_that_would_stop_does_not_reset_an_edit_that_git_status_hides() {
    for flag in ["assume-unchanged", "skip-worktree"] {
        let (world, session) = with_a_conflict_and_uncommitted_work();
        world.shell(
            &session,
            &format!("git update-index --{flag} hidden; echo mine > hidden; ! git pcc rebase"),
        );
        let has_stopped = world.git_in(&session, &["status"]).contains("rebase in progress");
        assert_eq!(has_stopped, flag == "skip-worktree");
        if has_stopped {
            world.shell(
                &session,
                "echo resolved > both; git add both; git pcc conflicts --continue",
            );
        }
        assert_eq!(std::fs::read_to_string(session.join("hidden")).unwrap(), "mine\n", "{flag}");
    }
}
