use std::fs;
use std::time::Duration;

use pcc_repo::session::remove::Obstacle;
use pcc_repo::session::sweep;

use crate::fixture::{git, scenario};

#[test]
fn a_landed_session_is_removed_with_its_branch() {
    scenario(|repo| {
        let worktree = repo.session_with("a", "a.txt", "a\n");
        repo.land(&["a"]);

        repo.remove("a", false);

        assert!(!worktree.exists());
        assert_eq!(git(&repo.root, &["branch", "--list", "pcc/*"]), "");
    });
}

#[test]
fn unmerged_commits_keep_a_session() {
    scenario(|repo| {
        repo.session_with("a", "a.txt", "a\n");

        let report = repo.remove("a", false);

        assert!(matches!(report.refused[0].obstacles[..], [Obstacle::Unmerged { count: 1, .. }]));
        assert!(repo.has_session("a"));
    });
}

#[test]
fn an_untracked_file_keeps_a_session() {
    scenario(|repo| {
        let notes = repo.session_on("a", None).join("notes.txt");
        fs::write(&notes, "notes\n").unwrap();

        let report = repo.remove("a", false);

        assert!(matches!(report.refused[0].obstacles[..], [Obstacle::Dirty { count: 1, .. }]));
        assert!(notes.exists());
    });
}

#[test]
fn cleanup_removes_an_empty_session_only_after_a_day() {
    scenario(|repo| {
        let clean_up = || sweep::sweep(&repo.project(), false, &mut Vec::new()).unwrap();
        repo.session_on("a", None);

        clean_up();
        assert!(repo.has_session("a"));

        repo.clock.advance(Duration::from_secs(25 * 3600));
        clean_up();
        assert!(!repo.has_session("a"));
    });
}
