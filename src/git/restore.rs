//! Puts a snapshot's index and files back into a worktree. The caller has saved what is there.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{REBASED_BRANCH, Repo, Snapshot, path_list};
use crate::error::{Context, Result};
use crate::model::{Oid, StoredPath};

impl Repo {
    /// A file that `now` does not hold, being ignored, and that going to `wanted` would overwrite.
    pub fn in_the_way(
        &self,
        worktree: &Path,
        now: &Snapshot,
        wanted: &Snapshot,
    ) -> Result<Option<PathBuf>> {
        let mut changes = self.changes(&now.files, &wanted.files)?;
        changes.extend(self.changes(&now.files, &wanted.index)?);
        let saved: HashSet<PathBuf> =
            self.changes(&now.index, &now.files)?.into_iter().map(|it| it.path).collect();
        Ok(self
            .files_in_the_way(worktree, &changes)?
            .into_iter()
            .find(|path| !saved.contains(path)))
    }

    /// `now` is `None` for a worktree that has no files yet.
    pub fn restore(
        &self,
        worktree: &Path,
        now: Option<&Snapshot>,
        wanted: &Snapshot,
    ) -> Result<()> {
        self.check_out(worktree, wanted.index.as_str())?;
        let (gone, written): (Vec<_>, Vec<_>) = self
            .changes(&wanted.index, &wanted.files)?
            .into_iter()
            .partition(|change| change.new_mode == 0);
        remove_files(worktree, gone.into_iter().map(|change| change.path))?;
        self.write_raw(
            worktree,
            &wanted.files,
            &Vec::from_iter(written.iter().map(|change| &*change.path)),
        )?;
        protect(worktree, &wanted.private)?;
        let Some(now) = now else { return Ok(()) };
        // Last, so that a file which the restored rules ignore is left alone.
        let untracked: HashSet<PathBuf> = self.untracked_files(worktree)?.into_iter().collect();
        let was_skipped =
            |path: &PathBuf| wanted.skipped.iter().any(|skipped| path.starts_with(&**skipped));
        let later = self
            .changes(&wanted.files, &now.files)?
            .into_iter()
            .filter(|change| change.old_mode == 0);
        remove_files(
            worktree,
            later
                .map(|change| change.path)
                .filter(|path| untracked.contains(path) && !was_skipped(path)),
        )
    }

    /// Writes some of a tree's files byte for byte.
    pub(super) fn write_raw(&self, root: &Path, tree: &Oid, paths: &[&Path]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let raw = self.raw(root)?;
        raw.git(&["read-tree", tree.as_str()]).run()?;
        raw.git(&["checkout-index", "--force", "-z", "--stdin"])
            .input(path_list(paths))
            .run()
            .map(drop)
    }

    pub fn untracked_files(&self, worktree: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.full_status(worktree)?.untracked)
    }

    /// Points a worktree's HEAD at a branch, or else detaches it. Touches no file.
    pub fn set_head(&self, worktree: &Path, branch: Option<&str>, commit: &Oid) -> Result<()> {
        let git = match branch {
            Some(branch) => {
                self.git_in(worktree, &["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])
            }
            None => self.git_in(
                worktree,
                &["update-ref", "--no-deref", "-m", "git-pcc: undo", "HEAD", commit.as_str()],
            ),
        };
        git.run().map(drop)
    }

    /// Makes an unfinished rebase end on this branch, in case the session came back under a new one.
    pub fn retarget_rebase(&self, git_dir: &Path, branch: Option<&str>) -> Result<()> {
        let files = REBASED_BRANCH.map(|file| git_dir.join(file));
        match branch.zip(files.iter().find(|file| file.exists())) {
            Some((branch, file)) => {
                fs::write(file, format!("refs/heads/{branch}\n")).on_path("write", file)
            }
            None => Ok(()),
        }
    }

    pub fn refresh_index(&self, worktree: &Path) -> Result<()> {
        // With `-q`, git would not say that the index is locked.
        let refresh = ["update-index", "--unmerged", "--ignore-submodules", "--refresh"];
        self.git_in(worktree, &refresh).ask().map(drop)
    }
}

pub(super) fn protect<'a>(
    worktree: &Path,
    modes: impl IntoIterator<Item = &'a (StoredPath, u32)>,
) -> Result<()> {
    modes.into_iter().try_for_each(|(path, mode)| {
        let file = worktree.join(&**path);
        fs::set_permissions(&file, fs::Permissions::from_mode(*mode)).on_path("protect", &file)
    })
}

/// Folders that this empties go too.
pub(super) fn remove_files(worktree: &Path, paths: impl Iterator<Item = PathBuf>) -> Result<()> {
    for path in paths {
        let file = worktree.join(&path);
        if fs::symlink_metadata(&file).is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&file).on_path("remove", &file)?;
        }
        let folders = path.ancestors().filter(|dir| !dir.as_os_str().is_empty());
        folders.for_each(|dir| drop(fs::remove_dir(worktree.join(dir))));
    }
    Ok(())
}
