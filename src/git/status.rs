//! Runs and reads `git status --porcelain=v2`. A sandbox's output is read the same way.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Checkout, Git, Repo, path_from, records};
use crate::error::Result;
use crate::model::Oid;

const INDEX_COPY: &str = "pcc-index-";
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
    pub ignored: Vec<PathBuf>,
}

impl Status {
    pub fn parse(output: &[u8]) -> Self {
        let mut status = Self::default();
        for record in records(output) {
            let path_after =
                |fields| record.splitn(fields + 1, |byte| *byte == b' ').nth(fields).map(path_from);
            match record {
                [b'1', _, _, in_worktree, ..] => {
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
    fn status_command(&self, worktree: &Path, settings: &[&str], options: &[&str]) -> Git {
        // A submodule's own configuration could name a command.
        let submodules = if self.is_trusting { "none" } else { "dirty" };
        let fixed = ["--no-ahead-behind", &format!("--ignore-submodules={submodules}")];
        self.git_in(worktree, &[settings, &ARGS, &fixed, options].concat())
    }

    pub fn status(&self, worktree: &Path, with_untracked: bool) -> Result<Status> {
        let untracked = if with_untracked { "-unormal" } else { "-uno" };
        Ok(Status::parse(&self.status_command(worktree, &[], &[untracked]).run()?))
    }

    /// Names each untracked file, and each ignored file or folder.
    pub(super) fn full_status(&self, worktree: &Path) -> Result<Status> {
        let options = ["-uall", "--ignored=matching"];
        Ok(Status::parse(&self.status_command(worktree, &[], &options).run()?))
    }

    /// For display. Git is quick only if it may cache what it finds in the index, and locking the real
    /// index would make an agent's `git add` fail. So it gets a copy, which lasts until the real one changes.
    pub fn quick_status(&self, checkout: &Checkout) -> Result<Status> {
        let cached = |copy: PathBuf| {
            let settings = [
                "core.untrackedCache=true",
                "core.splitIndex=false",
                "core.preloadIndex=false",
                "status.showUntrackedFiles=normal",
            ];
            let git = self.status_command(
                &checkout.path,
                settings.map(|it| ["-c", it]).as_flattened(),
                &[],
            );
            git.with(|git| git.env("GIT_INDEX_FILE", copy).env("GIT_OPTIONAL_LOCKS", "1"))
                .run()
                .ok()
        };
        match index_copy(&checkout.git_dir).and_then(cached) {
            Some(output) => Ok(Status::parse(&output)),
            None => self.status(&checkout.path, true),
        }
    }
}

/// A hard link is as good as a copy, because git only ever replaces an index whole.
fn index_copy(git_dir: &Path) -> Option<PathBuf> {
    let index = git_dir.join("index");
    let name_for = |path: &Path| {
        let file = fs::metadata(path).ok()?;
        let (seconds, nanos, size, node) =
            (file.mtime(), file.mtime_nsec(), file.len(), file.ino());
        Some(git_dir.join(format!("{INDEX_COPY}{seconds}-{nanos}-{size}-{node}")))
    };
    let copy = name_for(&index)?;
    if !copy.exists() {
        let entries = fs::read_dir(git_dir).ok()?.flatten();
        for older in
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(INDEX_COPY))
        {
            let _ = fs::remove_file(older.path());
        }
        fs::hard_link(&index, &copy).ok()?;
    }
    Some(copy)
}
