//! Kills and edits at exact steps of a command, which random timing seldom hits.

use crate::support::{World, tree};

/// Starts a landing, and kills git-pcc and its git while that git holds the lock on `main`.
fn kill_a_landing(world: &World) {
    let kill = "/bin/rm $0; kill -9 $(/bin/ps -o ppid= $PPID) $PPID";
    let hook = format!("if grep -q refs/heads/main; then {kill}; fi");
    world.write_script(".git/hooks/reference-transaction", &hook);
    world.wait(world.spawn(&["land", "--all"])).exits(-1);
    assert!(world.repo.join(".git/refs/heads/main.lock").exists());
}

#[test]
fn a_file_in_a_folder_that_never_became_a_session_is_kept_and_frees_the_name() {
    let world = World::new();
    world.after_git("worktree add", "echo mine > ~/repo.pcc/job/notes; kill -9 $PPID");
    world.pcc_directly(&["new", "job"]).exits(-1);
    world.pcc(&["new", "job"]).exits(0);
    assert_eq!(world.read("../repo.pcc/job.edited/notes"), "mine\n");
}

#[test]
fn a_file_that_is_written_during_a_removal_is_kept() {
    let world = World::new();
    let folder = world.session("job", "echo early > early");
    world.after_git("update-ref refs/pcc/ops/", "echo late > ~/repo.pcc/job/late");
    let remove = || world.pcc_directly(&["remove", "--force", "job"]);
    remove().exits(2).says("late has just changed");
    remove().exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.shell(&folder, "cat early late"), "early\nlate");
}

#[test]
fn a_killed_landing_is_taken_back_around_a_later_edit() {
    let world = World::new();
    world.session("job", "echo a > a; echo b > b; git add .; git commit -qm Work");
    kill_a_landing(&world);
    world.write("a", "a\nmine\n");

    world.pcc(&["status"]).exits(0);
    assert_eq!(world.git(&["status", "--porcelain"]), "?? a");
    assert_eq!(world.read("a"), "a\nmine\n");
    world.shell(&world.repo, "mv a mine");
    world.pcc(&["land", "job"]).exits(0);
    assert_eq!(world.git(&["status", "--porcelain"]), "?? mine");
}

#[test]
fn the_locks_of_a_backlog_and_of_other_tools_outlast_the_recovery_from_a_killed_git() {
    let world = World::new();
    world.session("job", "touch job; git add .; git commit -qm Work");
    kill_a_landing(&world);
    let locks = [".git/pcc-backlog/scheduler.lock", ".git/other-tool/state.lock"];
    for lock in locks {
        world.write(lock, "");
    }
    world.pcc(&["status"]).exits(0);
    assert!(!world.repo.join(".git/refs/heads/main.lock").exists());
    assert!(locks.iter().all(|lock| world.repo.join(lock).exists()));
}

#[test]
fn a_killed_batch_lands_none_of_its_sessions_and_then_all_of_them() {
    let world = World::new();
    for name in ["job", "other"] {
        world.session(name, &format!("touch {name}; git add .; git commit -qm Work"));
    }
    kill_a_landing(&world);
    assert!(world.sessions().iter().all(|session| session["merged"] != true));
    assert_eq!(world.shell(&world.repo, "ls; git status --porcelain"), "README.md");
    world.pcc(&["undo"]).exits(1).says("nothing to undo");

    world.pcc(&["land", "--all"]).exits(0);
    assert_eq!(world.git(&["ls-files"]), "README.md\njob\nother");
}

#[test]
fn a_lock_that_no_git_of_ours_has_left_stays() {
    let world = World::new();
    world.session("job", "echo a > a; git add .; git commit -qm Work");
    world.shell(&world.repo, "touch -t 202001010000 .git/refs/heads/theirs.lock");
    kill_a_landing(&world);
    world.pcc(&["status"]).exits(0);
    assert_eq!(
        world.shell(&world.repo, "find .git/refs -name '*.lock'"),
        ".git/refs/heads/theirs.lock"
    );
}

#[test]
fn a_killed_undo_of_a_removal_keeps_the_files_that_were_set_aside() {
    let world = World::new();
    world.commit(".gitignore", "data/\n");
    let folder = world.session("job", "mkdir data; echo labels > data/labels");
    world.pcc(&["remove", "job"]).exits(0);
    world.after_git("--refresh", "kill -9 $PPID");
    world.pcc_directly(&["undo"]).exits(-1);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.read(folder.join("data/labels")), "labels\n");
}

#[test]
fn a_killed_undo_of_a_rebase_is_taken_back_and_leaves_no_folder_behind() {
    let world = World::new();
    let folder = world.session("job", "echo work > work; git add work; git commit -qm Work");
    world.commit("other", "other\n");
    world.commit("README.md", "changed\n");
    world.pcc(&["rebase", "job"]).exits(0);
    world.write(folder.join("later"), "later\n");
    let before = tree(&folder, false);
    world.after_git("--refresh", "kill -9 $PPID");
    world.pcc_directly(&["undo"]).exits(-1);
    assert_ne!(tree(&folder, false), before);

    world.pcc(&["status"]).exits(0);
    assert_eq!(tree(&folder, false), before);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.shell(&folder, "git status -s; ls"), "?? later\nREADME.md\nlater\nwork");
}
