//! Repairs the links between worktrees and their git directories, after either has been moved.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use pcc_core::error::{Context, Result};

use super::list::{WorktreeRecord, points_to};
use crate::repo::{Repo, linked_git_dir};
use pcc_core::error::OrLog;

/// A moved worktree is looked for under at most this many of the last parts of its old path.
const MAX_KEPT_COMPONENTS: usize = 3;

impl Repo {
    /// Points a worktree's git directory at its folder, and the folder back at the git directory.
    pub fn link_worktree(git_dir: &Path, folder: &Path) -> Result<()> {
        let dot_git = folder.join(".git");
        let line = |prefix: &str, path: &Path| {
            [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
        };
        replace_file(&git_dir.join("gitdir"), &line("", &dot_git), git_dir)
            .and_then(|()| replace_file(&dot_git, &line("gitdir: ", git_dir), git_dir))
            .on_path("reconnect the worktree", folder)
    }

    /// Repairs the links of worktrees after they or the repository were moved, and returns their folders.
    /// `git worktree repair` would also take over the worktrees of a repository that this one is a copy of.
    pub fn repair_worktree_links(&self, worktree_root: Option<&Path>) -> Result<Vec<PathBuf>> {
        let main = self.main_checkout();
        let likely_parents: Vec<&Path> =
            [worktree_root, Some(&main), main.parent()].into_iter().flatten().collect();

        let mut repaired = Vec::new();
        for record in self.worktree_records() {
            if !points_to(&record.folder, &record.git_dir)
                && let Some(folder) = self.find_moved_worktree(&record, &likely_parents)
            {
                Self::link_worktree(&record.git_dir, &folder)?;
                repaired.push(folder);
            }
        }
        Ok(repaired)
    }

    fn find_moved_worktree(&self, record: &WorktreeRecord, parents: &[&Path]) -> Option<PathBuf> {
        let mut candidates = vec![record.folder.clone()];
        candidates.extend(self.checkout.clone());
        let components: Vec<Component> = record.folder.components().skip(1).collect();
        for length in 1..=components.len().min(MAX_KEPT_COMPONENTS) {
            let ending: PathBuf = components[components.len() - length..].iter().collect();
            candidates.extend(parents.iter().map(|parent| parent.join(&ending)));
        }

        let is_old_place_of_git_dir =
            |named: PathBuf| !named.exists() && named.file_name() == record.git_dir.file_name();
        let is_the_worktree = |folder: &PathBuf| {
            points_to(folder, &record.git_dir)
                || linked_git_dir(folder).is_some_and(is_old_place_of_git_dir)
        };
        candidates.into_iter().find(is_the_worktree)?.canonicalize().ok()
    }
}

/// Replaces a file by renaming a draft from `draft_dir`, since git forgets a worktree whose record is empty.
fn replace_file(file: &Path, content: &[u8], draft_dir: &Path) -> io::Result<()> {
    let draft = draft_dir.join(format!("link-{}", uuid::Uuid::new_v4().simple()));
    let Err(error) = fs::write(&draft, content).and_then(|()| fs::rename(&draft, file)) else {
        return Ok(());
    };
    fs::remove_file(&draft).or_trace("cannot remove the draft of a worktree's link");
    if error.kind() == ErrorKind::CrossesDevices { fs::write(file, content) } else { Err(error) }
}
