use std::fs;

use pcc_repo::integration::rebase::{self, Outcome, SessionReport};
use pcc_repo::state::blocked::Blocked;

use crate::fixture::{Fixture, commit, git, read, scenario};

pub fn rebase(repo: &Fixture, name: &str) -> SessionReport {
    let request = rebase::Request { names: vec![name.to_owned()], ..Default::default() };
    rebase::rebase(&repo.project(), &request).unwrap().sessions.remove(0)
}

#[test]
fn uncommitted_work_moves_with_the_branch() {
    scenario(|repo| {
        let worktree = repo.session_with("a", "a.txt", "committed\n");
        fs::write(worktree.join("a.txt"), "edited\n").unwrap();
        commit(&repo.root, "main.txt", "main\n");

        assert_eq!(rebase(repo, "a").outcome, Outcome::Rebased);

        assert_eq!(repo.tip("pcc/a~1"), repo.tip("main"));
        assert_eq!(read(&worktree, "a.txt"), "edited\n");
        assert_eq!(git(&worktree, &["status", "--porcelain"]), " M a.txt");
    });
}

#[test]
fn a_conflict_leaves_the_session_as_it_was() {
    scenario(|repo| {
        let worktree = repo.session_with("a", "README.md", "session\n");
        commit(&repo.root, "README.md", "main\n");
        let before = repo.tip("pcc/a");

        assert_eq!(rebase(repo, "a").outcome, Outcome::Conflict);

        assert_eq!(repo.tip("pcc/a"), before);
        assert_eq!(read(&worktree, "README.md"), "session\n");
    });
}

#[test]
fn a_session_in_which_git_is_running_is_busy() {
    scenario(|repo| {
        repo.session_with("a", "a.txt", "a\n");
        commit(&repo.root, "main.txt", "main\n");
        fs::write(repo.root.join(".git/worktrees/a/index.lock"), "").unwrap();

        assert_eq!(rebase(repo, "a").blocked, Some(Blocked::Busy));
    });
}
