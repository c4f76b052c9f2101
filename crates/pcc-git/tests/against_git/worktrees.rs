//! The shortcuts that read an index in this process give git's answers, and never pass over an edit.

use std::path::PathBuf;

use pcc_git::CheckoutTrees;

use crate::fixture::Fixture;

#[test]
fn a_snapshot_has_the_index_that_git_would_write() {
    let steps = [
        "true",
        "echo staged > a; chmod +x a; ln -s a link; git add .; git rm -q dir/c",
        "git update-index --index-version 4; echo staged > dir/b; git add .",
        "git update-index --split-index; echo staged > dir/b; git rm -q a; echo new > new; git add .",
        "git sparse-checkout set --sparse-index other; echo staged > a; git add a",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module; mkdir module",
    ];
    for step in steps {
        let fixture = Fixture::with_files();
        fixture.shell(step);
        let snapshot = fixture.open().snapshot(&fixture.main_checkout(), None).unwrap().snapshot;
        assert_eq!(snapshot.index.as_str(), fixture.shell("git write-tree"), "{step}");
        assert_eq!(snapshot.files, snapshot.index, "{step}");
    }
}

#[test]
fn a_snapshot_has_our_side_of_a_conflict_and_the_edits_that_git_overlooks() {
    let fixture = Fixture::with_files();
    fixture.shell(
        "git switch -qc other; echo theirs > a; git commit -qam Theirs
        git switch -q main; echo ours > a; git commit -qam Ours; git merge -q other || true
        git update-index --assume-unchanged dir/b; echo hidden > dir/b; rm dir/c; echo new > new",
    );
    let repo = fixture.open();
    let contents = repo.snapshot(&fixture.main_checkout(), None).unwrap();

    assert_eq!(contents.snapshot.index, fixture.id("HEAD^{tree}"));
    assert_eq!(contents.dirty, ["a", "dir/b", "dir/c", "new"].map(PathBuf::from));
    let saved =
        repo.snapshot_objects().unwrap().file_at(&contents.snapshot.files, "dir/b".as_ref());
    assert_eq!(saved.unwrap(), b"hidden\n");
}

#[test]
fn a_snapshot_of_a_clean_checkout_takes_one_process() {
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    let checkout = fixture.main_checkout();
    let (_, calls) = fixture.watching_git(|| {
        let snapshot = repo.snapshot(&checkout, None).unwrap().snapshot;
        repo.commit_snapshot(&snapshot, &[], "Snapshot\n").unwrap()
    });
    assert_eq!(calls.len(), 1, "{calls:?}");
}

/// Returns a repository whose branch `next` changes `dir/b` and adds `new/file`.
fn with_a_next_commit() -> Fixture {
    let fixture = Fixture::with_files();
    fixture.shell(
        "git switch -qc next; echo next > dir/b; mkdir new; echo new > new/file; git add .; git commit -qm Next
        git switch -q main; echo new >> .git/info/exclude",
    );
    fixture.refresh_index();
    fixture
}

#[test]
fn a_clean_checkout_is_switched_with_one_process() {
    let fixture = with_a_next_commit();
    let repo = fixture.open();
    let checkout = fixture.main_checkout();
    let next = fixture.id("next^{tree}");
    let (_, calls) = fixture.watching_git(|| {
        let now = repo.tracked_trees(&checkout).unwrap();
        repo.check_switch(&checkout, &now, &next).unwrap();
        repo.switch_trees(&checkout, &now, &CheckoutTrees::of_commit(&next)).unwrap();
    });
    assert_eq!(calls.len(), 1, "{calls:?}");
    assert_eq!(fixture.shell("git diff next; git diff --cached next; cat dir/b"), "next");
}

#[test]
fn whatever_is_in_the_way_of_a_switch_is_found() {
    let obstacles = [
        ("echo other > a", None),
        ("echo dir/B > dir/b", Some("dir/b")),
        ("echo staged > dir/b; git add dir/b", Some("dir/b")),
        ("chmod +x dir/b", Some("dir/b")),
        ("mv dir moved; ln -s moved dir", Some("dir/b")),
        ("mkdir new; echo ignored > new/file", Some("new/file")),
        ("echo ignored > new", Some("new")),
    ];
    for (step, in_the_way) in obstacles {
        let fixture = with_a_next_commit();
        fixture.shell(step);
        let repo = fixture.open();
        let changes = repo.changes(&fixture.id("main"), &fixture.id("next")).unwrap();

        assert_eq!(repo.is_clean_at(&fixture.root(), &changes), in_the_way.is_none(), "{step}");
        let found = repo.uncommitted_in_the_way(&fixture.root(), &changes).unwrap();
        assert_eq!(found, in_the_way.map(PathBuf::from), "{step}");
    }
}

#[test]
fn tracked_trees_and_wip_commits_have_what_git_would_commit() {
    let steps = [
        "echo A > a",
        "rm dir/c; chmod +x a",
        "rm a; ln -s dir a",
        r"git config core.autocrlf input; printf 'x\r\n' > a",
        "rm a; mkdir a; echo inner > a/inner; git add a/inner; echo edited > a/inner",
    ];
    for step in steps {
        let fixture = Fixture::with_files();
        fixture.refresh_index();
        fixture.shell(step);
        let repo = fixture.open();
        let checkout = fixture.main_checkout();
        let tracked = repo.tracked_trees(&checkout).unwrap();
        let scratch = repo.scratch().unwrap();
        let wip = repo.wip_commit(&checkout, &scratch).unwrap().unwrap();
        let wip_commit = scratch.repo.write_wip_commits(&[&wip]).unwrap().remove(0);

        let expected = fixture.ids("git add -A; git write-tree").remove(0);
        assert_eq!(tracked.files, expected, "{step}");
        assert_eq!(scratch.repo.tree_of(&wip_commit).unwrap(), expected, "{step}");
    }
}

#[test]
fn an_interrupted_switch_is_rolled_back_around_a_later_edit() {
    let fixture = with_a_next_commit();
    fixture.shell("git read-tree -m -u main next; echo mine > dir/b");
    let trees = ["main", "next"].map(|branch| CheckoutTrees::of_commit(&fixture.id(branch)));

    fixture
        .open()
        .roll_back_switch(&fixture.main_checkout(), trees.each_ref(), &[].into())
        .unwrap();
    assert_eq!(fixture.shell("git status -s --ignored; cat dir/b"), " M dir/b\nmine");
}

#[test]
fn a_diff_shows_untracked_files_and_leaves_the_index_alone() {
    let fixture = Fixture::with_files();
    fixture.shell("echo edited > a; echo new > new");
    let head = fixture.id("HEAD");

    let diff =
        fixture.open().diff(&fixture.main_checkout(), Some(&head), &[], [&["--name-status"]]);
    assert_eq!(diff.unwrap(), [b"M\ta\nA\tnew\n"]);
    assert_eq!(fixture.shell("git status -s"), " M a\n?? new");
}

#[test]
fn an_index_is_only_dated_later_if_no_racy_file_has_changed() {
    for (content, status) in [("one", ""), ("two", "M racy")] {
        let fixture = Fixture::with_files();
        // With these settings and times, git can only tell the two contents apart by reading the file.
        fixture.shell(&format!(
            "git config core.trustCtime false; git worktree add -q linked; cd linked
            echo one > racy; touch -t 202001010000 racy; git add racy; git commit -qm Racy
            echo {content} > racy; touch -t 202001010000 racy ../.git/worktrees/linked/index"
        ));
        let index = fixture.root().join(".git/worktrees/linked/index");
        let modified = || index.metadata().unwrap().modified().unwrap();
        let before = modified();

        fixture.open().limit_rereading(&fixture.root().join("linked")).unwrap();
        assert_eq!(modified() > before, status.is_empty());
        assert_eq!(fixture.shell("git -C linked status --short").trim(), status);
    }
}
