//! Runs and reads `git status --porcelain=v2`. A sandbox's output is read the same way.

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Git, Repo, path_from, records};

pub const ARGS: [&str; 5] = ["status", "--porcelain=v2", "--branch", "--no-renames", "-z"];

#[derive(Debug, Default, PartialEq)]
pub struct Status {
    /// `None` on a branch without commits.
    pub head: Option<Oid>,
    pub changed: usize,
    pub unmerged: usize,
    pub untracked: Vec<PathBuf>,
    /// Those of the changed and unmerged paths whose files differ from the index.
    pub unstaged: Vec<PathBuf>,
    pub staged: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
}

impl Status {
    pub fn parse(output: &[u8]) -> Self {
        let mut status = Self::default();
        for record in records(output) {
            let path_after =
                |fields| record.splitn(fields + 1, |byte| *byte == b' ').nth(fields).map(path_from);
            match record {
                [b'1', _, in_index, in_worktree, ..] => {
                    status.staged.extend(path_after(8).filter(|_| *in_index != b'.'));
                    status.changed += 1;
                    status.unstaged.extend(path_after(8).filter(|_| *in_worktree != b'.'));
                }
                [b'u', ..] => {
                    status.unmerged += 1;
                    status.unstaged.extend(path_after(10));
                }
                [b'?', b' ', path @ ..] => status.untracked.push(path_from(path)),
                [b'!', b' ', path @ ..] => status.ignored.push(path_from(path)),
                _ => {
                    if let Some(id) = record.strip_prefix(b"# branch.oid ") {
                        status.head = Oid::from_output(id).ok();
                    }
                }
            }
        }
        status
    }

    pub fn dirty_files(&self) -> usize {
        self.changed + self.unmerged + self.untracked.len()
    }
}

impl Repo {
    fn run_status(&self, worktree: &Path, options: &[&str]) -> Result<Status> {
        Ok(Status::parse(&self.status_command(worktree, options).run()?))
    }

    fn status_command(&self, worktree: &Path, options: &[&str]) -> Git {
        // A submodule's own configuration could name a command.
        let submodules = if self.is_trusting { "none" } else { "dirty" };
        let fixed = ["--no-ahead-behind", &format!("--ignore-submodules={submodules}")];
        self.git_in(worktree, &[&ARGS[..], &fixed, options].concat())
    }

    pub fn status(&self, worktree: &Path, with_untracked: bool) -> Result<Status> {
        self.run_status(worktree, &[if with_untracked { "-unormal" } else { "-uno" }])
    }

    pub fn status_of_each_file(&self, worktree: &Path) -> Result<Status> {
        self.run_status(worktree, &["-uall"])
    }

    /// Of those paths, or with none, of all.
    pub(super) fn status_with_ignored<'a>(
        &self,
        worktree: &Path,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Status> {
        let command = self.status_command(worktree, &["-unormal", "--ignored=matching", "--"]);
        Ok(Status::parse(&command.with(|git| git.args(paths)).run()?))
    }

    /// Names each untracked file, and each ignored file or folder.
    pub(super) fn full_status(&self, worktree: &Path) -> Result<Status> {
        self.run_status(worktree, &["-uall", "--ignored=matching"])
    }
}
