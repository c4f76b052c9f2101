//! The trash keeps, for `undo`, the parts of a removed session that git's objects cannot hold: the worktree's own git
//! directory, ignored files, large untracked files, inner repositories, and the agent's conversation.
//!
//! A removal that the log already holds goes through these steps. Each may be done twice, so a removal that was killed
//! halfway can be finished.
//!
//! 1. The worktree is renamed to `.pcc-removed-ID`, beside its old place.
//! 2. Its git directory, and then the files to keep, move to `pcc/removed/NUMBER-SESSION/`.
//! 3. The rest is renamed to `.pcc-removed-ID.spent`, and deleted. If some file could not be moved, the folder is
//!    renamed to `.pcc-kept-ID` instead, and all but the files to keep are deleted from it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::config;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::{self, create_private_dir};
use pcc_git::Checkout;

use super::Transaction;
use crate::oplog::Entry;
use crate::project::Project;

// These three are the folders in a removal's trash directory.
const GIT_DIR: &str = "git";
const FILES: &str = "files";
const CONVERSATION: &str = "conversation";

/// The files of a removed worktree's git directory that are not copied into a new one.
const GIT_FILES_NOT_COPIED: [&str; 4] = ["gitdir", "commondir", "index", "HEAD"];

/// Returns the folder that holds the trash of one removal.
fn trash_dir(project: &Project, entry: &Entry) -> PathBuf {
    project.state.join("removed").join(format!("{}-{}", entry.number, entry.record.session))
}

/// Returns the folder in the trash that has the conversation of the session's agent.
pub fn conversation_dir(project: &Project, entry: &Entry) -> PathBuf {
    trash_dir(project, entry).join(CONVERSATION)
}

/// Returns the name that the worktree has while it is being removed. That is beside its old place, so that one rename
/// takes it away.
fn renamed_worktree(entry: &Entry) -> PathBuf {
    sibling_of_worktree(entry, ".pcc-removed-")
}

/// Returns the name that the worktree has once nothing in it is to be kept.
fn worktree_to_delete(entry: &Entry) -> PathBuf {
    renamed_worktree(entry).with_extension("spent")
}

/// Returns the folder for kept files that could not be moved to the trash directory, as when that is on another file
/// system.
fn fallback_trash_dir(entry: &Entry) -> PathBuf {
    sibling_of_worktree(entry, ".pcc-kept-")
}

fn sibling_of_worktree(entry: &Entry, prefix: &str) -> PathBuf {
    entry.record.worktree.with_file_name(format!("{prefix}{}", &entry.commit.as_str()[..12]))
}

/// Returns the paths that a removal keeps in the trash, relative to the worktree.
fn kept_paths(entry: &Entry) -> impl Iterator<Item = &Path> {
    let removal = entry.record.removal.iter();
    let paths = removal.flat_map(|removal| removal.kept.iter().chain(&removal.filtered));
    paths.map(|path| without_trailing_slash(path))
}

/// Git lists a folder with a slash at its end, with which the system would follow a symbolic link.
fn without_trailing_slash(path: &Path) -> &Path {
    path.components().as_path()
}

/// Whether anything is at a path, even a broken symbolic link.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_nonempty_dir(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut children| children.next().is_some())
}

/// Whether the trash has the removed worktree's git directory.
pub fn has_git_dir(project: &Project, entry: &Entry) -> bool {
    trash_dir(project, entry).join(GIT_DIR).exists()
}

/// Returns the folder of the trash that has one of the worktree's paths, unless the file is gone.
pub fn folder_with(project: &Project, entry: &Entry, path: &Path) -> Option<PathBuf> {
    let folders = [fallback_trash_dir(entry), trash_dir(project, entry).join(FILES)];
    folders.into_iter().find(|folder| exists(&folder.join(without_trailing_slash(path))))
}

/// Moves a session to the trash. `check` examines the worktree once it has been renamed, so that nobody can find it to
/// write there, and may stop the removal. The slow part is left to [`delete_folder`], which needs no lock.
pub fn move_to_trash(
    transaction: &Transaction,
    entry: &Entry,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let project = transaction.project;
    create_private_dir(&trash_dir(project, entry))?;
    if entry.record.removal.as_ref().is_some_and(|removal| removal.had_folder) {
        let worktree = &entry.record.worktree;
        let renamed = renamed_worktree(entry);
        fs::rename(&**worktree, &renamed).on_path("remove", worktree)?;
        check(&renamed)?;
    }
    move_git_dir_to_trash(project, entry)?;
    move_files_to_trash(project, entry)
}

/// Rolls back a removal that has not yet moved the git directory. Returns false, and does nothing, if something else
/// has taken the worktree's place.
pub fn roll_back_removal(project: &Project, entry: &Entry) -> Result<bool> {
    let worktree = &entry.record.worktree;
    let renamed = renamed_worktree(entry);
    if renamed.exists() {
        if is_nonempty_dir(worktree) {
            return Ok(false);
        }
        fs::rename(&renamed, &**worktree).on_path("restore", worktree)?;
    }
    restore_conversation(project, entry);
    Ok(true)
}

/// Finishes a removal that was interrupted after the worktree had been renamed.
pub fn finish_removal(transaction: &Transaction, entry: &Entry) -> Result<()> {
    let project = transaction.project;
    if renamed_worktree(entry).exists() {
        // The worktree's id may since have been pruned, and given to another worktree.
        let is_left_over =
            |checkout: &Checkout| checkout.id == entry.record.worktree_id && !checkout.is_present;
        if !has_git_dir(project, entry) && project.repo.checkouts()?.iter().any(is_left_over) {
            move_git_dir_to_trash(project, entry)?;
        }
        move_files_to_trash(project, entry)?;
    }

    // A folder that cannot be deleted was reported at the time, and must not hold up an undo.
    files::remove_tree(&worktree_to_delete(entry))
        .or_trace("cannot delete a removed session's folder");
    prune_fallback_trash(entry).or_trace("cannot delete a removed session's other files");
    Ok(())
}

fn move_git_dir_to_trash(project: &Project, entry: &Entry) -> Result<()> {
    let record = &entry.record;
    let trash = trash_dir(project, entry);
    let git_dir = project.repo.common_dir().join("worktrees").join(&record.worktree_id);
    move_conversation(&project.state.conversation_dir(&record.session), &trash.join(CONVERSATION));
    create_private_dir(&trash)?;
    fs::rename(&git_dir, trash.join(GIT_DIR)).on_path("remove", &git_dir)
}

/// Moves the files to keep out of the renamed worktree, and then renames that again for deletion.
fn move_files_to_trash(project: &Project, entry: &Entry) -> Result<()> {
    let trash = trash_dir(project, entry).join(FILES);
    let worktree = renamed_worktree(entry);
    let max_copied_bytes = project.settings.value(None, config::SNAPSHOT_KEEP_IGNORED)?;
    let mut are_all_moved = true;
    for path in kept_paths(entry) {
        let source = worktree.join(path);
        if !exists(&source) || rename_into(&worktree, &trash, path).is_ok() {
            continue;
        }
        let is_copied = !files::is_larger_than(&source, max_copied_bytes)
            && files::move_into(&worktree, &trash, path).is_ok();
        if !is_copied {
            // Half a copy must never be taken for the whole.
            remove_file_or_tree(&trash.join(path))?;
            are_all_moved = false;
        }
    }

    if !worktree.exists() {
        return Ok(());
    }
    let new_name =
        if are_all_moved { worktree_to_delete(entry) } else { fallback_trash_dir(entry) };
    fs::rename(&worktree, new_name).on_path("remove", &worktree)
}

/// Deletes the files of a removed worktree that the trash does not keep, and the folder of all worktrees if that is
/// then empty. The caller must not be in a transaction.
pub fn delete_folder(project: &Project, entry: &Entry) -> Result<()> {
    files::remove_tree(&worktree_to_delete(entry))?;
    prune_fallback_trash(entry)?;

    if let Ok(root) = project.worktree_root()
        && let Ok(root) = root.canonicalize()
        && entry.record.worktree.parent() == Some(&root)
    {
        // Without the lock, a new session could find its folder gone.
        let transaction = Transaction::begin_without_recovery(project);
        if let Some(_transaction) = transaction.or_trace("cannot lock the repository") {
            // This fails, as it should, while other worktrees are in it.
            fs::remove_dir(root).or_trace("the folder of the worktrees stays");
        }
    }
    Ok(())
}

/// Deletes all but the files to keep from the fallback folder. The rest is either in the snapshot, or a cache.
fn prune_fallback_trash(entry: &Entry) -> Result<()> {
    let root = fallback_trash_dir(entry);
    let kept: HashSet<&Path> = kept_paths(entry).collect();
    let parents: HashSet<&Path> = kept.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    for parent in &parents {
        if parent.ancestors().any(|ancestor| kept.contains(ancestor)) {
            continue;
        }
        let Ok(children) = fs::read_dir(root.join(parent)) else { continue };
        for child in children.flatten() {
            let path = parent.join(child.file_name());
            if !kept.contains(&*path) && !parents.contains(&*path) {
                remove_file_or_tree(&child.path())?;
            }
        }
    }
    Ok(())
}

/// Gives a new worktree's git directory the state of the removed one: its reflog, an unfinished rebase, its sparse
/// patterns and its submodules.
pub fn restore_git_dir(project: &Project, entry: &Entry, git_dir: &Path) -> Result<()> {
    let saved = trash_dir(project, entry).join(GIT_DIR);
    let Ok(children) = fs::read_dir(&saved) else { return Ok(()) };
    let is_stale_lock = |file: &Path| file.extension().is_some_and(|ending| ending == "lock");
    for child in children.flatten() {
        let name = child.file_name();
        if GIT_FILES_NOT_COPIED.iter().any(|excluded| name == *excluded) {
            continue;
        }
        let destination = git_dir.join(&name);
        fs::remove_file(&destination)
            .or_else(|_| fs::remove_dir_all(&destination))
            .or_trace("nothing was replaced in a new git directory");
        files::copy_into(&saved, git_dir, name.as_ref(), is_stale_lock)?;
    }
    Ok(())
}

/// Gives a worktree that already has the snapshot's files the rest from the trash: the kept files, the index and the
/// conversation. The old index is needed because it knows of conflicts, which no tree can hold.
pub fn restore_files_and_index(
    project: &Project,
    entry: &Entry,
    worktree: &Path,
    git_dir: &Path,
    conversation: &Path,
) -> Result<()> {
    let removal = entry.record.removal.as_ref();
    let is_absent_or_folder = |path: &Path| match worktree.join(path).symlink_metadata() {
        Ok(metadata) => metadata.is_dir(),
        Err(_) => true,
    };
    for path in removal.iter().flat_map(|removal| &removal.kept) {
        let Some(trash) = folder_with(project, entry, path) else { continue };
        let path = without_trailing_slash(path);
        let is_renamed = path.ancestors().all(is_absent_or_folder)
            && rename_into(&trash, worktree, path).is_ok();
        if !is_renamed {
            files::copy_into(&trash, worktree, path, |_| false)?;
        }
    }
    for path in removal.iter().flat_map(|removal| &removal.filtered) {
        if let Some(trash) = folder_with(project, entry, path) {
            remove_file_or_tree(&worktree.join(&**path))?;
            files::copy_into(&trash, worktree, path, |_| false)?;
        }
    }

    let index = trash_dir(project, entry).join(GIT_DIR).join("index");
    if index.exists() {
        let temporary = git_dir.join("index.restored");
        fs::copy(&index, &temporary).on_path("restore", &index)?;
        fs::rename(&temporary, git_dir.join("index")).on_path("restore", &index)?;
    }
    move_conversation(&conversation_dir(project, entry), conversation);
    Ok(())
}

/// Moves the files that [`restore_files_and_index`] has renamed into a worktree back to the trash, because that worktree
/// is not going to be finished.
pub fn return_files_to_trash(project: &Project, entry: &Entry, worktree: &Path) -> Result<()> {
    let fallback = fallback_trash_dir(entry);
    let trash = if fallback.exists() { fallback } else { trash_dir(project, entry).join(FILES) };
    for path in entry.record.removal.iter().flat_map(|removal| &removal.kept) {
        let path = without_trailing_slash(path);
        let source = worktree.join(path);
        if exists(&source) && folder_with(project, entry, path).is_none() {
            rename_into(worktree, &trash, path).on_path("move", &source)?;
        }
    }
    Ok(())
}

/// Moves back the git directory of a worktree whose folder was missing, in case that folder had only been moved.
pub fn restore_missing_worktree(project: &Project, entry: &Entry) -> Result<()> {
    let worktrees = project.repo.common_dir().join("worktrees");
    let git_dir = worktrees.join(&entry.record.worktree_id);
    fs::create_dir_all(&worktrees).on_path("restore", &git_dir)?;
    fs::rename(trash_dir(project, entry).join(GIT_DIR), &git_dir).on_path("restore", &git_dir)?;
    restore_conversation(project, entry);
    Ok(())
}

/// Deletes all that the trash keeps for an entry.
pub fn delete_entry(project: &Project, entry: &Entry) -> Result<()> {
    if entry.record.removal.is_some() {
        files::remove_tree(&fallback_trash_dir(entry))?;
    }
    files::remove_tree(&trash_dir(project, entry))
}

/// Moves the conversation from the trash back to where the session's old name finds it.
fn restore_conversation(project: &Project, entry: &Entry) {
    let destination = project.state.conversation_dir(&entry.record.session);
    move_conversation(&conversation_dir(project, entry), &destination);
}

/// Moves the folder of a conversation, if the session has one. A failure stops neither a removal nor an undo.
fn move_conversation(from: &Path, to: &Path) {
    if exists(from) {
        fs::rename(from, to).or_log("cannot move a session's conversation");
    }
}

/// Renames what lies at a path under one folder to the same path under another.
fn rename_into(from: &Path, to: &Path, path: &Path) -> std::io::Result<()> {
    let target = to.join(path);
    fs::create_dir_all(target.parent().unwrap_or(to))?;
    fs::rename(from.join(path), target)
}

fn remove_file_or_tree(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => files::remove_tree(path),
        Ok(_) => fs::remove_file(path).on_path("remove", path),
        Err(_) => Ok(()),
    }
}
