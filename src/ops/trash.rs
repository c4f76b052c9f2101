//! Carries out a removal that the log already holds, and keeps what git's objects cannot: the worktree's
//! own git directory, small ignored files and inner repositories. Any step may be done twice, so one that
//! was killed halfway can be finished.

use std::fs;
use std::path::{Path, PathBuf};

use super::Project;
use super::journal::Entry;
use crate::error::{Context, Result};
use crate::git::Checkout;
use crate::store::{Lock, create_private, files};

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

/// `check` has a last look at the folder, once nobody can find it. What is slow is left to [`delete_folder`], which needs
/// no lock.
pub fn begin(
    project: &Project,
    entry: &Entry,
    turn: &Lock,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    create_private(&shelf(project, entry))?;
    let (worktree, doomed) = (&entry.record.worktree, doomed_folder(entry));
    if entry.record.removal.as_ref().is_some_and(|removal| removal.had_folder) {
        fs::rename(&**worktree, &doomed).on_path("remove", worktree)?;
        check(&doomed)?;
    }
    shelve_git_dir(project, entry, turn).and_then(|()| shelve_files(project, entry))
}

/// For a removal that has not shelved the git directory. False if something else has taken the folder's place.
pub fn put_back(project: &Project, entry: &Entry) -> Result<bool> {
    let (record, doomed) = (&entry.record, doomed_folder(entry));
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

fn shelve_git_dir(project: &Project, entry: &Entry, _: &Lock) -> Result<()> {
    let (record, shelf) = (&entry.record, shelf(project, entry));
    let git_dir = project.repo.common_dir().join("worktrees").join(&record.worktree_id);
    let _ = fs::rename(project.state.conversation_dir(&record.session), shelf.join(CONVERSATION));
    create_private(&shelf)
        .and_then(|()| fs::rename(&git_dir, shelf.join(GIT_DIR)).on_path("remove", &git_dir))
}

fn shelve_files(project: &Project, entry: &Entry) -> Result<()> {
    let (record, shelf, doomed) = (&entry.record, shelf(project, entry), doomed_folder(entry));
    let mut kept =
        record.removal.iter().flat_map(|removal| removal.kept.iter().chain(&removal.filtered));
    kept.try_for_each(|path| files::move_into(&doomed, &shelf.join(FILES), path))?;
    // From here on the folder holds nothing that is wanted.
    match doomed.exists() {
        true => fs::rename(&doomed, doomed.with_extension("spent")).on_path("remove", &doomed),
        false => Ok(()),
    }
}

pub fn delete_folder(project: &Project, entry: &Entry) -> Result<()> {
    files::remove_tree(&doomed_folder(entry).with_extension("spent"))?;
    let root = project.worktree_root().ok().and_then(|root| root.canonicalize().ok());
    if let Some(root) = root.filter(|root| entry.record.worktree.parent() == Some(root)) {
        // Under the lock, or a new session could find its folder gone. Fails while others are in it.
        let _ = project.state.lock().map(|_turn| fs::remove_dir(root));
    }
    Ok(())
}

/// Finishes a removal that was cut off after the worktree had left its place.
pub fn finish(project: &Project, entry: &Entry, turn: &Lock) -> Result<()> {
    if doomed_folder(entry).exists() {
        // Its id may since have been pruned, and given to another worktree.
        let is_left_over = |it: &Checkout| it.id == entry.record.worktree_id && !it.is_present;
        if !holds(project, entry) && project.repo.checkouts()?.iter().any(is_left_over) {
            shelve_git_dir(project, entry, turn)?;
        }
        shelve_files(project, entry)?;
    }
    // One that cannot be deleted was reported at the time, and must not hold up an undo.
    let _ = files::remove_tree(&doomed_folder(entry).with_extension("spent"));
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
    let filtered = removal
        .iter()
        .flat_map(|removal| &removal.filtered)
        .filter(|path| shelf.join(FILES).join(&***path).exists());
    filtered.clone().for_each(|path| drop(fs::remove_file(worktree.join(&**path))));
    for path in removal.iter().flat_map(|removal| &removal.kept).chain(filtered) {
        files::copy_into(&shelf.join(FILES), worktree, path, |_| false)?;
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
    files::remove_tree(&shelf(project, entry))
}
