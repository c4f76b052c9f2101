use std::fs;

use crate::fixture::{commit, read, scenario};
use crate::rebase::rebase;

#[test]
fn a_landing_is_taken_off_its_target() {
    scenario(|repo| {
        let before = repo.tip("main");
        repo.session_with("a", "a.txt", "a\n");
        repo.land(&["a"]);

        repo.undo().unwrap();

        assert_eq!(repo.tip("main"), before);
        assert!(!repo.root.join("a.txt").exists());
    });
}

#[test]
fn a_landing_stays_if_the_target_has_later_commits() {
    scenario(|repo| {
        repo.session_with("a", "a.txt", "a\n");
        repo.land(&["a"]);
        commit(&repo.root, "later.txt", "later\n");
        let later = repo.tip("main");

        let error = repo.undo().err().unwrap();

        assert!(error.message.contains("other commits on top"), "{error}");
        assert_eq!(repo.tip("main"), later);
    });
}

#[test]
fn a_rebase_is_undone_without_losing_later_edits() {
    scenario(|repo| {
        let worktree = repo.session_with("a", "a.txt", "a\n");
        let before = repo.tip("pcc/a");
        commit(&repo.root, "main.txt", "main\n");
        rebase(repo, "a");
        fs::write(worktree.join("a.txt"), "later\n").unwrap();

        repo.undo().unwrap();

        assert_eq!(repo.tip("pcc/a"), before);
        assert_eq!(read(&worktree, "a.txt"), "later\n");
    });
}

#[test]
fn a_forced_removal_is_undone_with_its_uncommitted_files() {
    scenario(|repo| {
        let worktree = repo.session_with("a", "a.txt", "a\n");
        fs::write(worktree.join("notes.txt"), "notes\n").unwrap();
        let before = repo.tip("pcc/a");
        repo.remove("a", true);

        repo.undo().unwrap();

        assert_eq!(repo.tip("pcc/a"), before);
        assert_eq!(read(&worktree, "notes.txt"), "notes\n");
    });
}
