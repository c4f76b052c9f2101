//! Runs and reads `git status --porcelain=v2`. A sandbox's output is read the same way.

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::{GitCommand, path_from_bytes, records};
use crate::repo::Repo;

/// The arguments whose output [`Status::parse`] reads.
pub const ARGS: [&str; 5] = ["status", "--porcelain=v2", "--branch", "--no-renames", "-z"];

/// The number of fields before the path, in the record of a changed file and in that of an unmerged one.
const CHANGED_RECORD_FIELDS: usize = 8;
const UNMERGED_RECORD_FIELDS: usize = 10;

/// What `git status` has said of a worktree.
#[derive(Debug, Default, PartialEq)]
pub struct Status {
    /// The commit that HEAD names, or `None` on a branch without commits.
    pub head: Option<Oid>,
    /// The number of tracked paths that have changed, staged or not.
    pub changed: usize,
    /// The number of paths that have a conflict.
    pub unmerged: usize,
    pub untracked: Vec<PathBuf>,
    /// Those of the changed and unmerged paths whose files differ from the index.
    pub unstaged: Vec<PathBuf>,
    pub staged: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
}

impl Status {
    /// Reads the output of git with [`ARGS`].
    pub fn parse(output: &[u8]) -> Self {
        let mut status = Self::default();
        for record in records(output) {
            let path_after = |fields| {
                record.splitn(fields + 1, |byte| *byte == b' ').nth(fields).map(path_from_bytes)
            };
            match record {
                [b'1', _, state_in_index, state_in_worktree, ..] => {
                    status.changed += 1;
                    if *state_in_index != b'.' {
                        status.staged.extend(path_after(CHANGED_RECORD_FIELDS));
                    }
                    if *state_in_worktree != b'.' {
                        status.unstaged.extend(path_after(CHANGED_RECORD_FIELDS));
                    }
                }
                [b'u', ..] => {
                    status.unmerged += 1;
                    status.unstaged.extend(path_after(UNMERGED_RECORD_FIELDS));
                }
                [b'?', b' ', path @ ..] => status.untracked.push(path_from_bytes(path)),
                [b'!', b' ', path @ ..] => status.ignored.push(path_from_bytes(path)),
                _ => {
                    if let Some(Ok(id)) =
                        record.strip_prefix(b"# branch.oid ").map(Oid::from_output)
                    {
                        status.head = Some(id);
                    }
                }
            }
        }
        status
    }

    /// Counts the changed, unmerged and untracked paths.
    pub fn dirty_count(&self) -> usize {
        self.changed + self.unmerged + self.untracked.len()
    }
}

impl Repo {
    /// Runs `git status`. An untracked folder stands for all that it holds.
    pub fn status(&self, worktree: &Path, with_untracked: bool) -> Result<Status> {
        let untracked = if with_untracked { "-unormal" } else { "-uno" };
        Ok(Status::parse(&self.status_command(worktree).arg(untracked).bytes()?))
    }

    /// Runs `git status`, and has it name each untracked file.
    pub fn status_of_each_file(&self, worktree: &Path) -> Result<Status> {
        Ok(Status::parse(&self.status_command(worktree).arg("-uall").bytes()?))
    }

    /// Runs `git status`, with ignored files, for these paths or, if there are none, for all.
    pub(super) fn status_with_ignored(
        &self,
        worktree: &Path,
        paths: &[&PathBuf],
    ) -> Result<Status> {
        let status = self.status_command(worktree).args(["-unormal", "--ignored=matching", "--"]);
        Ok(Status::parse(&status.args(paths).bytes()?))
    }

    /// Runs `git status`, and has it name each untracked file, and each ignored file or folder.
    pub(crate) fn full_status(&self, worktree: &Path) -> Result<Status> {
        let status = self.status_command(worktree).args(["-uall", "--ignored=matching"]);
        Ok(Status::parse(&status.bytes()?))
    }

    /// Returns each untracked file that is not ignored.
    pub fn untracked_files(&self, worktree: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.full_status(worktree)?.untracked)
    }

    /// Returns each ignored file or folder.
    pub fn ignored_files(&self, worktree: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.full_status(worktree)?.ignored)
    }

    fn status_command(&self, worktree: &Path) -> GitCommand {
        // Git must not look into the submodules of an untrusted worktree, whose configuration could name a command.
        let ignored_submodules = if self.trusts_worktree { "none" } else { "dirty" };
        self.git_in_worktree(worktree, &ARGS)
            .arg("--no-ahead-behind")
            .arg(format!("--ignore-submodules={ignored_submodules}"))
    }
}
