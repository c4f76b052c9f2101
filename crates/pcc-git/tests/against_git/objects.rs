//! Reading and writing objects while git works on the same files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use pcc_core::{BranchName, Oid};
use pcc_git::{GITLINK, SYMLINK, TreeEntry};

use crate::fixture::Fixture;

fn loose_file(fixture: &Fixture, id: &Oid) -> PathBuf {
    let (folder, name) = id.as_str().split_at(2);
    fixture.root().join(".git/objects").join(folder).join(name)
}

#[test]
fn edits_give_the_tree_that_gits_index_gives() {
    const PATHS: [&str; 8] = ["a", "a.b", "a/b", "a/c/d", "a/c", "dir", "dir/b", "dir/c"];
    for init_options in ["", "--object-format=sha256"] {
        let fixture = Fixture::new(init_options);
        let repo = fixture.open();
        let blob = repo.write_blob(b"text\n".to_vec()).unwrap();
        let mut random = Rng::with_seed(1);
        let mut tree = repo.empty_tree().unwrap();
        for _ in 0..60 {
            let mut edits = Vec::new();
            let mut records = String::new();
            for _ in 0..random.usize(1..5) {
                let mode = [0, 0, 0o100644, 0o100755, SYMLINK, GITLINK][random.usize(..6)];
                let path = PATHS[random.usize(..PATHS.len())];
                records += &format!("{mode:o} {blob}\t{path}\n");
                edits.push(TreeEntry { mode, id: blob.clone(), path: path.into() });
            }
            let edited = fixture.without_git(|| repo.tree_with_entries(&tree, &edits).unwrap());
            // Git would write the trees that are missing, so it first has to read ours.
            fixture.shell(&format!("git ls-tree -r {edited}"));
            let script =
                format!("git read-tree {tree}; git update-index --index-info; git write-tree");
            assert_eq!(
                edited.as_str(),
                fixture.shell_with_input(&script, records.as_bytes()),
                "{records}"
            );
            tree = edited;
        }
    }
}

#[test]
fn a_file_is_found_by_its_path() {
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    let head = fixture.id("HEAD");
    let file_at = |path: &str| fixture.without_git(|| repo.file_at(&head, Path::new(path)));
    assert_eq!(file_at("dir/b").unwrap(), b"dir/b\n");
    assert_eq!(["dir", "a/b", "absent"].map(file_at), [None, None, None]);
}

#[test]
fn objects_are_found_after_git_has_added_and_repacked_them() {
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    for round in 0..3 {
        fixture.shell(&format!("echo {round} > a; git commit -qam Again; git gc -q --prune=now"));
        let head = fixture.id("HEAD");
        let text = fixture.without_git(|| repo.file_at(&head, Path::new("a")));
        assert_eq!(text.unwrap(), format!("{round}\n").as_bytes());
    }
}

#[test]
fn an_object_that_was_pruned_with_its_pack_is_gone_and_is_written_again() {
    let fixture = Fixture::with_files();
    fixture.shell("echo dropped > a; git commit -qam Dropped; git gc -q");
    let commit = fixture.id("HEAD");
    let repo = fixture.open();
    assert_eq!(repo.resolve(commit.as_str()).unwrap().as_ref(), Some(&commit));

    fixture.shell(
        "git reset -q --hard HEAD^; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    assert_eq!(repo.resolve(commit.as_str()).unwrap(), None);
    let blob = repo.write_blob(b"dropped\n".to_vec()).unwrap();
    assert_eq!(fixture.shell(&format!("git cat-file blob {blob}")), "dropped");
}

#[test]
fn writing_an_old_unreachable_object_keeps_it_from_being_pruned() {
    let packings = [
        "true",
        "echo $id | git pack-objects -q .git/objects/pack/pack; git prune-packed",
        "git gc -q --cruft --prune=never",
    ];
    for packing in packings {
        let fixture = Fixture::with_files();
        fixture.shell(&format!(
            "id=$(echo old | git hash-object -w --stdin)
            make_old() {{ find .git/objects -type f -exec touch -t 202001010000 {{}} +; }}
            make_old; {packing}; make_old"
        ));
        let blob = fixture.open().write_blob(b"old\n".to_vec()).unwrap();
        fixture.shell(&format!("git gc -q --prune=1.day.ago; git cat-file -e {blob}"));
    }
}

#[test]
fn a_shared_repository_gets_objects_with_its_permissions() {
    let fixture = Fixture::new("--shared=0660");
    let blob = fixture.open().write_blob(b"shared\n".to_vec()).unwrap();
    let file = loose_file(&fixture, &blob);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&file), 0o440);
    assert_eq!(mode(file.parent().unwrap()), 0o770);
}

#[test]
fn views_read_the_repository_and_write_elsewhere() {
    for init_options in ["", "--object-format=sha256"] {
        let fixture = Fixture::new(init_options);
        fixture.shell("echo a > a; git add a; git commit -qm A");
        let repo = fixture.open();
        let head = fixture.id("HEAD");
        let views = [
            repo.scratch().unwrap().repo,
            repo.snapshot_objects().unwrap(),
            repo.with_extra_object_dirs(&[]).unwrap(),
            repo.with_new_objects_in(&fixture.root().join("../objects")).unwrap(),
        ];
        for (number, view) in views.iter().enumerate() {
            let entry =
                fixture.without_git(|| view.tree_entries(&head, |_| true).unwrap().remove(0));
            let tree =
                view.tree_with_contents(&head, &[(entry, format!("{number}\n").into())]).unwrap();
            let commit = view.commit_as_git_pcc(&tree, &[&head], "Edit\n").unwrap();
            assert_eq!(view.merge_trees(None, &[(&head, &commit)]).unwrap()[0].tree, tree);
            assert_eq!(repo.resolve(commit.as_str()).unwrap(), None);
        }
    }
}

#[test]
fn nested_trees_that_name_a_billion_paths_are_refused() {
    let fixture = Fixture::new("");
    let script = r"tree=$(git mktree < /dev/null)
        for level in 1 2 3 4 5 6 7 8 9; do
            tree=$(for name in 0 1 2 3 4 5 6 7 8 9; do printf '040000 tree %s\t%0200d\n' $tree $name; done | git mktree)
        done
        echo $tree";
    let tree = fixture.ids(script).remove(0);
    let repo = fixture.open();
    let error = repo.changes(&repo.empty_tree().unwrap(), &tree).unwrap_err();
    assert!(error.message.contains("over the limit"), "{error}");
}

#[test]
fn a_saved_commit_survives_the_pruning_of_all_that_it_builds_on() {
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    let store = repo.snapshot_store().unwrap();
    let base = fixture.id("HEAD");
    let mut commits = Vec::new();
    for round in 0..3 {
        fixture.shell(&format!("echo {round} > dir/b; git commit -qam Work"));
        // The folders of the objects must be old enough for the store to remember them as linked.
        std::thread::sleep(Duration::from_millis(60));
        let commit = fixture.id("HEAD");
        let save = || {
            store.save_since(
                &format!("refs/pcc/{round}"),
                &commit,
                None,
                std::slice::from_ref(&base),
            )
        };
        let (saved, calls) = fixture.watching_git(save);
        saved.unwrap();
        assert_eq!(calls.len(), 1, "{calls:?}");
        commits.push(commit);
    }

    fixture.shell(&format!(
        "git reset -q --hard {base}; git reflog expire --expire=now --all; git gc -q --prune=now"
    ));
    let last = &commits[2];
    assert_eq!(repo.resolve(last.as_str()).unwrap(), None);
    #[expect(clippy::disallowed_methods, reason = "this crate lies below transactions")]
    let move_branch =
        || repo.move_branch(&BranchName::from_short("main"), Some(&base), last, "back");
    repo.with_commits_from_store_since(
        std::slice::from_ref(last),
        std::slice::from_ref(&base),
        move_branch,
    )
    .unwrap();
    assert_eq!(fixture.shell("git fsck --no-dangling; git show main~2:dir/b main:dir/b"), "0\n2");
}

#[test]
fn a_commit_that_has_lost_a_file_is_not_saved() {
    let fixture = Fixture::with_files();
    let base = fixture.id("HEAD");
    fixture.shell("echo lost > dir/b; git commit -qam Work");
    let commit = fixture.id("HEAD");
    fs::remove_file(loose_file(&fixture, &fixture.id("HEAD:dir/b"))).unwrap();
    fixture.shell("git reset -q HEAD^");

    let store = fixture.open().snapshot_store().unwrap();
    let error = store.save_since("refs/pcc/one", &commit, None, &[base]).unwrap_err();
    assert!(error.message.contains("part of a new commit is gone"), "{error}");
}

#[test]
fn the_snapshot_store_knows_where_history_stops_after_the_repository_has_forgotten() {
    let fixture = Fixture::with_files();
    fixture.shell("git commit -q --allow-empty -m Two");
    let fixture = fixture.into_clone("--depth=1");
    let head = fixture.id("HEAD");
    let repo = fixture.open();
    repo.snapshot_store().unwrap().save("refs/pcc/one", &head, None).unwrap();

    fixture.shell("rm .git/shallow");
    assert_eq!(repo.snapshot_objects().unwrap().count_commits(&head, &[]).unwrap(), 1);
}

#[test]
fn a_merge_that_prefers_our_side_has_the_tree_of_gits_own() {
    let fixture = Fixture::with_files();
    fixture.shell(
        "seq 9 > a; git commit -qam Lines; git switch -qc other
        { echo theirs; seq 2 8; echo end; } > a; git commit -qam Theirs
        git switch -q main; { echo ours; seq 2 9; } > a; git commit -qam Ours",
    );
    let repo = fixture.open();
    let merge = repo
        .merge_preferring_ours(
            &fixture.id("main"),
            &fixture.id("other"),
            pcc_merge::line_merge_preferring_ours,
        )
        .unwrap();

    fixture.shell("git merge -q -X ours other");
    assert_eq!(repo.tree_of(&merge).unwrap(), fixture.id("main^{tree}"));
}
