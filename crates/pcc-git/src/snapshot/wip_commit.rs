//! Makes throwaway commits of what checkouts have not committed, for the forecast. This touches no index.
//!
//! Unlike a snapshot, such a commit has files as git would store them, and may leave out what is large.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::{c_quoted_line, is_listed_as_folder, parse_ids};
use crate::objects::{EXECUTABLE_FILE, REGULAR_FILE, SYMLINK, TreeEntry};
use crate::repo::{Checkout, Repo, Scratch};

/// Larger untracked files, or more of them, are build output that nobody ignores.
const MAX_UNTRACKED_BYTES: u64 = 8 << 20;
const MAX_UNTRACKED: usize = 10_000;
/// A larger file is left to git, which need not hold it in memory.
const MAX_BYTES_IN_MEMORY: u64 = 1 << 20;

/// A checkout's work in progress. Its blobs are in the scratch repository, and its commit is still to be written.
pub struct WipCommit {
    head: Oid,
    /// The edits to the tree of HEAD, with the deletions first.
    edits: Vec<TreeEntry>,
}

/// A file whose blob git has to make, since it may convert the file's bytes.
struct FileForGit {
    path: PathBuf,
    mode: u32,
}

impl Repo {
    /// Stores a checkout's uncommitted files in a scratch repository. Returns `None` if it has none.
    pub fn wip_commit(&self, checkout: &Checkout, scratch: &Scratch) -> Result<Option<WipCommit>> {
        let Some(head) = checkout.head.clone() else { return Ok(None) };
        let mut deletions = Vec::new();
        let mut additions = Vec::new();
        let mut left_to_git = Vec::new();
        for path in self.work_in_progress_paths(checkout)? {
            let file = checkout.path.join(&path);
            if let Ok(target) = fs::read_link(&file) {
                let id = scratch.repo.write_blob(target.into_os_string().into_vec())?;
                additions.push(TreeEntry { mode: SYMLINK, id, path });
            } else if let Ok(metadata) = fs::symlink_metadata(&file)
                && metadata.is_file()
            {
                let is_executable = metadata.permissions().mode() & 0o100 != 0;
                let mode = if is_executable { EXECUTABLE_FILE } else { REGULAR_FILE };
                match self.read_if_stored_verbatim(&file, metadata.len()) {
                    Some(content) => {
                        additions.push(TreeEntry {
                            mode,
                            id: scratch.repo.write_blob(content)?,
                            path,
                        });
                    }
                    None => left_to_git.push(FileForGit { path, mode }),
                }
            } else if !file.join(".git").exists() {
                // The id of a deletion is never looked at.
                deletions.push(TreeEntry { mode: 0, id: head.clone(), path });
            }
        }
        additions.extend(self.store_with_git(checkout, scratch, left_to_git)?);

        let edits = [deletions, additions].concat();
        Ok(if edits.is_empty() { None } else { Some(WipCommit { head, edits }) })
    }

    /// Writes the commits, in the scratch repository that has their blobs.
    pub fn write_wip_commits(&self, wip_commits: &[&WipCommit]) -> Result<Vec<Oid>> {
        let mut commits = Vec::new();
        for WipCommit { head, edits } in wip_commits {
            let tree = self.tree_with_entries(head, edits)?;
            commits.push(self.commit_as_git_pcc(&tree, &[head], "")?);
        }
        Ok(commits)
    }

    /// Returns a checkout's changed paths, and those of its untracked files that are within the limits.
    fn work_in_progress_paths(&self, checkout: &Checkout) -> Result<Vec<PathBuf>> {
        let on_disk = |path: &PathBuf| fs::symlink_metadata(checkout.path.join(path));
        let mut dirty = self.dirty_paths(checkout)?;
        // Git does not list the files of an untracked folder, nor a folder that stands where a tracked file did.
        let is_a_folder_now = |path: &PathBuf| on_disk(path).is_ok_and(|found| found.is_dir());
        if dirty.untracked.iter().chain(&dirty.changed).any(is_a_folder_now) {
            dirty.untracked = self.status_of_each_file(&checkout.path)?.untracked;
        }

        let is_small_file = |path: &PathBuf| {
            !is_listed_as_folder(path)
                && on_disk(path).is_ok_and(|found| found.len() <= MAX_UNTRACKED_BYTES)
        };
        let untracked = dirty.untracked.into_iter().filter(is_small_file).take(MAX_UNTRACKED);
        Ok(dirty.changed.into_iter().chain(untracked).collect())
    }

    /// Returns a small file's bytes, if no filter, line ending, keyword or encoding could make git store others.
    fn read_if_stored_verbatim(&self, file: &Path, size: u64) -> Option<Vec<u8>> {
        let may_be_filtered = self.trusts_worktree && !self.config.filter_names().is_empty();
        if may_be_filtered || size > MAX_BYTES_IN_MEMORY {
            return None;
        }
        let text = fs::read_to_string(file).ok()?;
        if text.contains(['\r', '\0']) || text.contains("$Id") { None } else { Some(text.into()) }
    }

    fn store_with_git(
        &self,
        checkout: &Checkout,
        scratch: &Scratch,
        files: Vec<FileForGit>,
    ) -> Result<Vec<TreeEntry>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let paths: Vec<u8> = files.iter().flat_map(|file| c_quoted_line(&file.path)).collect();
        let hash_object = self
            .git_in_checkout(
                checkout,
                &["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin-paths"],
            )
            .env("GIT_OBJECT_DIRECTORY", scratch.repo.objects_dir());
        let ids = parse_ids(&hash_object.input(paths).text()?)?;
        let stored = files.into_iter().zip(ids);
        Ok(stored.map(|(FileForGit { path, mode }, id)| TreeEntry { mode, id, path }).collect())
    }
}
