//! A rebase that stops at a conflict keeps uncommitted work, and can be saved, restored and continued.

use std::slice;

use pcc_git::Operation;

use crate::fixture::Fixture;

/// Starts a rebase of `main` that stops at a conflict in `a`. A file was staged, and then edited again.
fn stopped_rebase() -> Fixture {
    let fixture = Fixture::with_files();
    fixture.shell(
        "git switch -qc base; echo base > a; git commit -qam Base
        git switch -q main; echo main > a; git commit -qam Main -m '# Heading'
        echo staged > dir/b; git add dir/b; echo unstaged > dir/b",
    );
    let base = fixture.id("base");
    let printed = fixture.open().start_rebase(&fixture.main_checkout(), &base, &base).unwrap();
    assert!(printed.unwrap().contains("CONFLICT"));
    fixture
}

#[test]
fn a_stopped_rebase_names_its_commits_and_branches() {
    let fixture = stopped_rebase();
    let repo = fixture.open();
    let checkout = fixture.main_checkout();
    let stopped = repo.in_progress_op(&checkout, &repo.unmerged(&checkout).unwrap()).unwrap();

    assert_eq!(stopped.operation, Operation::Rebase);
    assert_eq!(
        repo.base_and_theirs(&checkout, &stopped),
        Some((fixture.id("main^"), fixture.id("main")))
    );
    assert_eq!(
        repo.conflict_branch_names(&checkout, &stopped, None),
        ["base", "main"].map(|name| Some(name.to_owned()))
    );
    assert_eq!(repo.was_committed(&checkout, &stopped), Some(false));
}

#[test]
fn continuing_keeps_the_message_and_brings_back_uncommitted_work() {
    let fixture = stopped_rebase();
    let repo = fixture.open();
    let checkout = fixture.main_checkout();
    fixture.shell("echo both > a");
    repo.stage(&checkout, &["a".as_ref()]).unwrap();

    assert_eq!(repo.continue_operation(&checkout, "rebase", false).unwrap(), None);
    assert_eq!(fixture.shell("git log -1 --format=%B main"), "Main\n\n# Heading");
    assert_eq!(
        fixture.shell("git stash list; git show main:a :dir/b; cat dir/b"),
        "both\nstaged\nunstaged"
    );
}

#[test]
fn an_aborted_rebase_is_brought_back_as_it_was() {
    let fixture = stopped_rebase();
    fixture.shell("echo draft > draft; chmod 600 draft");
    let describe =
        || fixture.shell("git status; git ls-files --stage; cat a draft; ls -l draft | cut -c-10");
    let before = describe();
    let repo = fixture.open();
    let saved = repo.snapshot(&fixture.main_checkout(), None).unwrap().snapshot;
    let state = repo.save_sequencer_state(&fixture.main_checkout()).unwrap();

    fixture.shell("git rebase --abort; rm draft");
    let checkout = fixture.main_checkout();
    let now = repo.snapshot(&checkout, None).unwrap().snapshot;
    let bring_back = || {
        repo.set_head(&checkout.path, None, saved.head.as_ref().unwrap())?;
        repo.restore_snapshot(&checkout, &now, &saved, |_| panic!("no file was edited meanwhile"))?;
        repo.restore_sequencer_state(&checkout, &state)
    };
    repo.with_commits_from_store(slice::from_ref(&state.commit), bring_back).unwrap();
    assert_eq!(describe(), before);
}
