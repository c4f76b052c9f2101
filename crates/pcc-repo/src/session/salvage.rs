//! Decides what happens to the files that a snapshot does not hold when a session is removed: they are kept in the
//! trash, or deleted. Only what is large and can be made again is deleted.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{config, files};
use pcc_git::CapturedCheckout;

use super::regenerable::{CopiedFiles, is_in_a_cache};
use crate::project::Project;
use crate::state::sessions::Session;

/// The files of a worktree that its snapshot does not hold, by what happens to them. Paths are relative to the
/// worktree.
#[derive(Default)]
pub struct UnsnapshottedFiles {
    /// Ignored files, large untracked files, and every repository inside the worktree.
    pub kept: Vec<PathBuf>,
    /// Tracked files that may hold more than git stores, as a notebook does its output. They are kept too.
    pub filtered: Vec<PathBuf>,
    /// Large caches, which their tools make again.
    pub caches: Vec<PathBuf>,
    /// Large copies from the home checkout that nobody has changed. They are deleted, as the caches are.
    pub copies: Vec<PathBuf>,
}

/// Returns the size in bytes up to which an ignored file or folder is kept, even if it could be made again.
pub fn always_kept_size(project: &Project) -> Result<u64> {
    project.settings.value(None, config::SNAPSHOT_KEEP_IGNORED)
}

/// Decides which of a session's files are kept, and which are deleted.
pub fn classify(
    project: &Project,
    session: &Session,
    contents: &CapturedCheckout,
) -> Result<UnsnapshottedFiles> {
    if !session.checkout.is_present {
        return Ok(UnsnapshottedFiles::default());
    }
    let root = &session.checkout.path;
    let limit = always_kept_size(project)?;
    // We search for repositories ourselves, since git skips a folder that it cannot read, and any repository in a
    // tracked or ignored folder.
    let dot_gits = files::find_named(root, ".git").map_err(|error| {
        error
            .during(format_args!("cannot save {}, so it stays", session.name))
            .hint("make that folder readable, or delete it")
    })?;

    let is_large = |path: &PathBuf| {
        !root.join(path).join(".git").exists() && files::is_larger_than(&root.join(path), limit)
    };
    let (large, mut kept): (Vec<_>, Vec<_>) = contents.ignored.iter().cloned().partition(is_large);
    let (mut caches, other_large): (Vec<_>, Vec<_>) =
        large.into_iter().partition(|path| is_in_a_cache(root, path, &contents.ignored));
    let originals = if other_large.is_empty() { None } else { CopiedFiles::find(project, root) };
    let (mut copies, unique): (Vec<_>, Vec<_>) = other_large
        .into_iter()
        .partition(|path| originals.as_ref().is_some_and(|originals| originals.is_unchanged(path)));
    kept.extend(unique);
    kept.extend(contents.repositories.iter().cloned());
    kept.extend(contents.snapshot.skipped.iter().map(|path| path.to_path_buf()));

    // A repository inside a folder that would be deleted is kept with its files. Any other needs only its `.git`.
    let to_delete: HashSet<&Path> = caches.iter().chain(&copies).map(PathBuf::as_path).collect();
    for dot_git in dot_gits.iter().filter(|path| *path != Path::new(".git")) {
        let would_be_deleted = dot_git.ancestors().any(|dir| to_delete.contains(dir));
        match dot_git.parent() {
            Some(repository) if would_be_deleted => kept.push(repository.to_owned()),
            _ => kept.push(dot_git.clone()),
        }
    }
    kept.sort();
    kept.dedup_by(|inner, outer| inner.starts_with(outer));
    let is_deleted = |path: &PathBuf| !kept.iter().any(|outer| path.starts_with(outer));
    caches.retain(is_deleted);
    copies.retain(is_deleted);

    let mut filtered = session.repo(project).filtered_files(root)?;
    filtered.retain(|path| {
        path.ancestors().all(|part| !root.join(part).is_symlink()) && root.join(path).is_file()
    });
    Ok(UnsnapshottedFiles { kept, filtered, caches, copies })
}
