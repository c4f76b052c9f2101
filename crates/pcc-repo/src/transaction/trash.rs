//! Carries out a removal that the log already holds, and keeps what git's objects cannot: the worktree's
//! own git directory, ignored files, large untracked files and inner repositories. Any step may be done twice,
//! so one that was killed halfway can be finished.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::files::{self, create_private};
use pcc_git::Checkout;
use pcc_store::Lock;

use super::Transaction;
use crate::oplog::Entry;
use crate::project::Project;

const GIT_DIR: &str = "git";
const FILES: &str = "files";
const CONVERSATION: &str = "conversation";

fn shelf(project: &Project, entry: &Entry) -> PathBuf {
    project.state.join("removed").join(format!("{}-{}", entry.number, entry.record.session))
}

/// Beside the worktree, so that it can leave its place in one step.
fn doomed_folder(entry: &Entry) -> PathBuf {
    entry.record.worktree.with_file_name(format!(".pcc-removed-{}", &entry.commit.as_str()[..12]))
}

/// Holds the kept files that could not be renamed into the git directory, as when that is on another file system.
fn folder_beside(entry: &Entry) -> PathBuf {
    entry.record.worktree.with_file_name(format!(".pcc-kept-{}", &entry.commit.as_str()[..12]))
}

/// The paths that a removal sets aside, relative to the worktree.
fn kept_paths(entry: &Entry) -> impl Iterator<Item = &Path> {
    let removal = entry.record.removal.iter();
    removal.flat_map(|it| it.kept.iter().chain(&it.filtered)).map(|it| it.components().as_path())
}

/// The folder under which a path has been set aside, unless it is gone.
pub fn keeper_of(project: &Project, entry: &Entry, path: &Path) -> Option<PathBuf> {
    let has_it = |folder: &PathBuf| folder.join(path.components()).symlink_metadata().is_ok();
    [folder_beside(entry), shelf(project, entry).join(FILES)].into_iter().find(has_it)
}

/// Renames what lies at a path under one folder to the same path under another.
fn rename_into(from: &Path, to: &Path, path: &Path) -> std::io::Result<()> {
    let target = to.join(path);
    fs::create_dir_all(target.parent().unwrap_or(to))?;
    fs::rename(from.join(path), target)
}

/// `check` has a last look at the folder, once nobody can find it. What is slow is left to [`delete_folder`], which needs
/// no lock.
pub fn begin(
    transaction: &Transaction,
    entry: &Entry,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let project = transaction.project;
    create_private(&shelf(project, entry))?;
    let worktree = &entry.record.worktree;
    let doomed = doomed_folder(entry);
    if entry.record.removal.as_ref().is_some_and(|removal| removal.had_folder) {
        fs::rename(&**worktree, &doomed).on_path("remove", worktree)?;
        check(&doomed)?;
    }
    shelve_git_dir(transaction, entry).and_then(|()| shelve_files(project, entry))
}

/// For a removal that has not shelved the git directory. False if something else has taken the folder's place.
pub fn put_back(project: &Project, entry: &Entry) -> Result<bool> {
    let record = &entry.record;
    let doomed = doomed_folder(entry);
    let is_taken = fs::read_dir(&*record.worktree).is_ok_and(|mut it| it.next().is_some());
    if doomed.exists() && is_taken {
        return Ok(false);
    } else if doomed.exists() {
        fs::rename(&doomed, &*record.worktree).on_path("restore", &record.worktree)?;
    }
    let _ = fs::rename(
        conversation_dir(project, entry),
        project.state.conversation_dir(&record.session),
    );
    Ok(true)
}

fn shelve_git_dir(transaction: &Transaction, entry: &Entry) -> Result<()> {
    let project = transaction.project;
    let record = &entry.record;
    let shelf = shelf(project, entry);
    let git_dir = project.repo.common_dir().join("worktrees").join(&record.worktree_id);
    let _ = fs::rename(project.state.conversation_dir(&record.session), shelf.join(CONVERSATION));
    create_private(&shelf)
        .and_then(|()| fs::rename(&git_dir, shelf.join(GIT_DIR)).on_path("remove", &git_dir))
}

fn shelve_files(project: &Project, entry: &Entry) -> Result<()> {
    let shelved = shelf(project, entry).join(FILES);
    let doomed = doomed_folder(entry);
    let max_copied = project.settings.value(None, pcc_core::config::KEEP_IGNORED)?;
    let mut is_all_shelved = true;
    for path in kept_paths(entry) {
        let source = doomed.join(path);
        if source.symlink_metadata().is_err() || rename_into(&doomed, &shelved, path).is_ok() {
            continue;
        }
        let is_copied = !files::is_larger_than(&source, max_copied)
            && files::move_into(&doomed, &shelved, path).is_ok();
        if !is_copied {
            // Half a copy must never be taken for the whole.
            remove_file_or_tree(&shelved.join(path))?;
            is_all_shelved = false;
        }
    }
    if !doomed.exists() {
        return Ok(());
    }
    let next = if is_all_shelved { doomed.with_extension("spent") } else { folder_beside(entry) };
    fs::rename(&doomed, next).on_path("remove", &doomed)
}

fn remove_file_or_tree(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => files::remove_tree(path),
        Ok(_) => fs::remove_file(path).on_path("remove", path),
        Err(_) => Ok(()),
    }
}

/// Frees the room of what the snapshot holds, and of caches, in a worktree that is kept beside its old place.
fn delete_all_but_kept(entry: &Entry) -> Result<()> {
    let root = folder_beside(entry);
    let kept: HashSet<&Path> = kept_paths(entry).collect();
    let parents: HashSet<&Path> = kept.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    for parent in &parents {
        if parent.ancestors().any(|part| kept.contains(part)) {
            continue;
        }
        for child in fs::read_dir(root.join(parent)).into_iter().flatten().flatten() {
            let path = parent.join(child.file_name());
            if !kept.contains(&*path) && !parents.contains(&*path) {
                remove_file_or_tree(&child.path())?;
            }
        }
    }
    Ok(())
}

pub fn delete_folder(project: &Project, entry: &Entry) -> Result<()> {
    files::remove_tree(&doomed_folder(entry).with_extension("spent"))?;
    delete_all_but_kept(entry)?;
    let root = project.worktree_root().ok().and_then(|root| root.canonicalize().ok());
    if let Some(root) = root.filter(|root| entry.record.worktree.parent() == Some(root)) {
        // Under the lock, or a new session could find its folder gone. Fails while others are in it.
        let _ =
            Transaction::begin_without_recovery(project).map(|_transaction| fs::remove_dir(root));
    }
    Ok(())
}

/// Finishes a removal that was cut off after the worktree had left its place.
pub fn finish(transaction: &Transaction, entry: &Entry) -> Result<()> {
    let project = transaction.project;
    if doomed_folder(entry).exists() {
        // Its id may since have been pruned, and given to another worktree.
        let is_left_over = |it: &Checkout| it.id == entry.record.worktree_id && !it.is_present;
        if !holds(project, entry) && project.repo.checkouts()?.iter().any(is_left_over) {
            shelve_git_dir(transaction, entry)?;
        }
        shelve_files(project, entry)?;
    }
    // One that cannot be deleted was reported at the time, and must not hold up an undo.
    if let Err(error) = files::remove_tree(&doomed_folder(entry).with_extension("spent")) {
        tracing::debug!(%error, "cannot delete a removed session's folder");
    }
    if let Err(error) = delete_all_but_kept(entry) {
        tracing::debug!(%error, "cannot delete a removed session's other files");
    }
    Ok(())
}

/// Whether the worktree's git directory is set aside here.
pub fn holds(project: &Project, entry: &Entry) -> bool {
    shelf(project, entry).join(GIT_DIR).exists()
}

/// Gives a new worktree's git directory the state of the removed one: its reflog, an unfinished rebase,
/// its sparse patterns, its submodules.
pub fn restore_git_dir(project: &Project, entry: &Entry, git_dir: &Path) -> Result<()> {
    let saved = shelf(project, entry).join(GIT_DIR);
    for name in fs::read_dir(&saved).into_iter().flatten().flatten().map(|file| file.file_name()) {
        let is_left_out = ["gitdir", "commondir", "index", "HEAD"].iter().any(|own| name == *own);
        if !is_left_out {
            let _ = fs::remove_file(git_dir.join(&name))
                .or_else(|_| fs::remove_dir_all(git_dir.join(&name)));
            let is_stale = |file: &Path| file.extension().is_some_and(|ending| ending == "lock");
            files::copy_into(&saved, git_dir, name.as_ref(), is_stale)?;
        }
    }
    Ok(())
}

/// For once the snapshot's files are back. The old index knows of conflicts, which no tree can hold.
pub fn restore_rest(
    project: &Project,
    entry: &Entry,
    worktree: &Path,
    git_dir: &Path,
    conversation: &Path,
) -> Result<()> {
    let shelf = shelf(project, entry);
    let removal = entry.record.removal.as_ref();
    for path in removal.iter().flat_map(|removal| &removal.kept) {
        let Some(keeper) = keeper_of(project, entry, path) else { continue };
        let path = path.components().as_path();
        let is_free =
            |part: &Path| worktree.join(part).symlink_metadata().map_or(true, |it| it.is_dir());
        if !(path.ancestors().all(is_free) && rename_into(&keeper, worktree, path).is_ok()) {
            files::copy_into(&keeper, worktree, path, |_| false)?;
        }
    }
    for path in removal.iter().flat_map(|removal| &removal.filtered) {
        if let Some(keeper) = keeper_of(project, entry, path) {
            remove_file_or_tree(&worktree.join(&**path))?;
            files::copy_into(&keeper, worktree, path, |_| false)?;
        }
    }
    let index = shelf.join(GIT_DIR).join("index");
    if index.exists() {
        let staged = git_dir.join("index.restored");
        fs::copy(&index, &staged)
            .and_then(|_| fs::rename(&staged, git_dir.join("index")))
            .on_path("restore", &index)?;
    }
    let _ = fs::rename(shelf.join(CONVERSATION), conversation);
    Ok(())
}

/// Takes the files that [`restore_rest`] has renamed back out of a worktree that is not going to be finished.
pub fn set_aside_again(project: &Project, entry: &Entry, worktree: &Path) -> Result<()> {
    let beside = folder_beside(entry);
    let keeper = if beside.exists() { beside } else { shelf(project, entry).join(FILES) };
    for path in entry.record.removal.iter().flat_map(|removal| &removal.kept) {
        let path = path.components().as_path();
        let source = worktree.join(path);
        if source.symlink_metadata().is_ok() && keeper_of(project, entry, path).is_none() {
            rename_into(worktree, &keeper, path).on_path("move", &source)?;
        }
    }
    Ok(())
}

/// For a worktree whose folder was missing: puts git's record of it back, in case it had only been moved.
pub fn restore_record(project: &Project, entry: &Entry) -> Result<()> {
    let worktrees = project.repo.common_dir().join("worktrees");
    let git_dir = worktrees.join(&entry.record.worktree_id);
    fs::create_dir_all(&worktrees)
        .and_then(|()| fs::rename(shelf(project, entry).join(GIT_DIR), &git_dir))
        .on_path("restore", &git_dir)?;
    let _ = fs::rename(
        conversation_dir(project, entry),
        project.state.conversation_dir(&entry.record.session),
    );
    Ok(())
}

pub fn conversation_dir(project: &Project, entry: &Entry) -> PathBuf {
    shelf(project, entry).join(CONVERSATION)
}

pub fn empty(project: &Project, entry: &Entry) -> Result<()> {
    if entry.record.removal.is_some() {
        files::remove_tree(&folder_beside(entry))?;
    }
    files::remove_tree(&shelf(project, entry))
}
