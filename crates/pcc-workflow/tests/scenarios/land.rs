use std::fs;

use pcc_repo::state::blocked::Blocked;
use pcc_workflow::land::Outcome;

use crate::fixture::{commit, git, read, scenario};

#[test]
fn a_session_lands_on_a_target_that_has_moved() {
    scenario(|repo| {
        let worktree = repo.session_with("a", "a.txt", "one\n");
        commit(&worktree, "a.txt", "two\n");
        commit(&repo.root, "main.txt", "main\n");
        let session_tip = repo.tip("pcc/a");

        let report = repo.land(&["a"]);

        assert_eq!(report.sessions[0].outcome, Outcome::Landed);
        assert_eq!(git(&repo.root, &["show", "main~1:a.txt"]), "one");
        assert_eq!(read(&repo.root, "a.txt"), "two\n");
        assert_eq!(read(&repo.root, "main.txt"), "main\n");
        assert_eq!(repo.tip("pcc/a"), session_tip);
    });
}

#[test]
fn each_landed_commit_keeps_what_the_target_changed_in_the_same_file() {
    scenario(|repo| {
        commit(&repo.root, "list.txt", "1\n2\n3\n4\n5\n");
        let worktree = repo.session_with("a", "list.txt", "one\n2\n3\n4\n5\n");
        commit(&worktree, "list.txt", "1\n2\n3\n4\n5\n");
        commit(&worktree, "a.txt", "a\n");
        commit(&repo.root, "list.txt", "1\n2\n3\n4\nfive\n");

        repo.land(&["a"]);

        assert_eq!(git(&repo.root, &["show", "main~2:list.txt"]), "one\n2\n3\n4\nfive");
        assert_eq!(read(&repo.root, "list.txt"), "1\n2\n3\n4\nfive\n");
    });
}

#[test]
fn a_conflict_leaves_the_target_where_it_is() {
    scenario(|repo| {
        repo.session_with("a", "README.md", "session\n");
        commit(&repo.root, "README.md", "main\n");
        let before = repo.tip("main");

        let report = repo.land(&["a"]);

        assert_eq!(report.sessions[0].outcome, Outcome::Conflict);
        assert_eq!(repo.tip("main"), before);
    });
}

#[test]
fn an_uncommitted_file_in_the_target_blocks_a_landing_until_someone_acts() {
    scenario(|repo| {
        repo.session_with("a", "README.md", "session\n");
        fs::write(repo.root.join("README.md"), "mine\n").unwrap();

        let blocked = repo.land(&["a"]).sessions[0].blocked.unwrap();

        assert_eq!(blocked, Blocked::TargetDirty);
        assert!(!blocked.is_temporary());
        assert_eq!(read(&repo.root, "README.md"), "mine\n");
    });
}

#[test]
fn a_stacked_session_waits_for_its_parent() {
    scenario(|repo| {
        repo.session_with("lower", "lower.txt", "lower\n");
        commit(&repo.session_on("upper", Some("pcc/lower")), "upper.txt", "upper\n");

        let blocked = repo.land(&["upper"]).sessions[0].blocked.unwrap();

        assert_eq!(blocked, Blocked::ParentNotLanded);
        assert!(blocked.is_temporary());
    });
}

#[test]
fn a_whole_stack_lands_in_one_command() {
    scenario(|repo| {
        repo.session_with("lower", "lower.txt", "lower\n");
        commit(&repo.session_on("upper", Some("pcc/lower")), "upper.txt", "upper\n");
        commit(&repo.root, "main.txt", "main\n");

        assert!(repo.land(&[]).is_good());

        let subjects = git(&repo.root, &["log", "--format=%s", "main"]);
        assert_eq!(
            subjects,
            "Change upper.txt\nChange lower.txt\nChange main.txt\nChange README.md"
        );
    });
}

#[test]
fn an_idle_session_is_rebased_once_after_the_last_landing() {
    scenario(|repo| {
        for name in ["a", "b", "c", "idle"] {
            repo.session_with(name, &format!("{name}.txt"), name);
        }

        repo.land(&["a", "b", "c"]);

        let reflog = git(&repo.root, &["reflog", "--format=%gs", "pcc/idle"]);
        assert_eq!(reflog.matches("git-pcc: rebase").count(), 1, "{reflog}");
        assert_eq!(repo.tip("pcc/idle~1"), repo.tip("main"));
    });
}
