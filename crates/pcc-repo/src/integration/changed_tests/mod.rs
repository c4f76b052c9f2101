//! Finds the existing tests that a session's work deleted or changed, and can make a copy of its commit with the
//! earlier version of those tests. It writes git objects, and changes nothing else.

pub mod invariants;
mod paths;
mod scripts;
mod text;

use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_core::{ChangedTest, Oid, TestChange, lossy_path};
use pcc_git::{Change, Repo, TreeEntry};

pub(crate) use paths::{is_runner_setting, is_test};
pub(crate) use text::inline_tests;

/// Returns the tests of `base` that `tip` has deleted, changed or switched off. A test file that was only added to,
/// or was moved whole, is not among them. `commands` are the check's command lines.
pub fn find(repo: &Repo, base: &Oid, tip: &Oid, commands: &[String]) -> Result<Vec<ChangedTest>> {
    let changes = repo.changes(base, tip)?;
    let may_hold_tests = |change: &&Change| {
        change.old_mode != 0
            && change.old_id != change.new_id
            && (paths::is_test(&change.path, commands)
                || text::may_have_inline_tests(&change.path)
                || scripts::may_have_scripts(&change.path))
    };
    let candidates: Vec<_> = changes.iter().filter(may_hold_tests).collect();
    let are_kept = in_parallel(&candidates, |change| keeps_its_tests(repo, change, commands));
    let mut found = Vec::new();
    for (change, is_kept) in candidates.into_iter().zip(are_kept) {
        let is_deleted = change.new_mode == 0;
        if is_kept || is_deleted && was_moved(change, &changes, commands) {
            continue;
        }
        found.push(ChangedTest {
            path: lossy_path(&change.path),
            change: if is_deleted { TestChange::Deleted } else { TestChange::Changed },
        });
    }
    Ok(found)
}

/// Whether a changed file still has all of its tests. A file that is too large to read, or that is a link or a
/// submodule, counts as changed.
fn keeps_its_tests(repo: &Repo, change: &Change, commands: &[String]) -> bool {
    if !change.is_regular_file_change() {
        return false;
    }
    let Ok([old, new]) = old_and_new_text(repo, change) else { return false };
    if paths::is_test(&change.path, commands) {
        return text::is_only_added_to(&old, &new);
    }
    if scripts::may_have_scripts(&change.path) {
        return scripts::with_earlier_scripts(&change.path, &old, &new).is_none();
    }
    let [old, new] =
        [old, new].map(|version| text::split_code_and_tests(&change.path, &version).tests);
    old.is_empty() || text::is_only_added_to(&old, &new)
}

/// Returns a file's text before and after a change. A text is empty where the file does not exist.
fn old_and_new_text(repo: &Repo, change: &Change) -> Result<[Vec<u8>; 2]> {
    let ids = [&change.old_id, &change.new_id];
    let mut texts = repo.read_blobs(ids.into_iter().filter(|id| !id.is_null()))?.into_iter();
    Ok(ids.map(|id| if id.is_null() { Vec::new() } else { texts.next().unwrap_or_default() }))
}

/// Whether a deleted file has been added again at a path where a test runner would still find it.
fn was_moved(deleted: &Change, changes: &[Change], commands: &[String]) -> bool {
    let kind = |change: &Change| {
        (paths::is_test(&change.path, commands), paths::has_test_name(&change.path))
    };
    changes.iter().any(|added| {
        added.old_mode == 0
            && added.new_id == deleted.old_id
            && added.path.extension() == deleted.path.extension()
            && kind(added) == kind(deleted)
    })
}

/// Makes a commit with the code of `tip` and the tests of `base`. Returns `None` if `tip` has left the existing
/// tests alone. Tests that were only added to are restored too, since an added line can also make a test pass.
pub fn with_earlier_tests(
    repo: &Repo,
    base: &Oid,
    tip: &Oid,
    commands: &[String],
) -> Result<Option<Oid>> {
    let mut restored_entries = Vec::new();
    let mut restored_texts = Vec::new();
    let mut touches_existing_tests = false;
    for change in repo.changes(base, tip)? {
        let is_new = change.old_mode == 0;
        let earlier = TreeEntry {
            mode: change.old_mode,
            id: change.old_id.clone(),
            path: change.path.clone(),
        };
        if paths::is_test(&change.path, commands) {
            touches_existing_tests |= !is_new || paths::is_runner_setting(&change.path);
            // New tests are removed, since they may need the new version of a helper. Those that the check names stay.
            if !is_new || !paths::is_named_in(&change.path, commands) {
                restored_entries.push(earlier);
            }
        } else if scripts::may_have_scripts(&change.path)
            && change.is_regular_file_change()
            && !is_new
        {
            let [old, new] = old_and_new_text(repo, &change)?;
            if let Some(restored) = scripts::with_earlier_scripts(&change.path, &old, &new) {
                touches_existing_tests = true;
                restored_texts.push((earlier, restored));
            }
        } else if text::may_have_inline_tests(&change.path)
            && change.is_regular_file_change()
            && change.new_mode != 0
        {
            let [old, new] = old_and_new_text(repo, &change)?
                .map(|version| text::split_code_and_tests(&change.path, &version));
            if old.tests != new.tests {
                touches_existing_tests |= !old.tests.is_empty();
                let entry = TreeEntry { mode: change.new_mode, ..earlier };
                restored_texts.push((entry, [new.code, old.tests].join(&b'\n')));
            }
        }
    }
    if !touches_existing_tests {
        return Ok(None);
    }
    let tree =
        repo.tree_with_contents(&repo.tree_with_entries(tip, &restored_entries)?, &restored_texts)?;
    repo.commit_as_git_pcc(&tree, &[tip], "git-pcc: with the target's tests\n").map(Some)
}
