//! A passing git directory through which files go into and out of the repository byte for byte. Filters
//! and line-end rules can drop content, and only a git directory's own attributes can turn them all off.

use std::path::Path;

use pcc_core::error::{Context, Result};

use crate::refs::DURABLE;
use crate::{Git, Repo};

const UNCONVERTED: &str = "* -text -filter -ident -working-tree-encoding\n";

pub(super) struct Raw<'a> {
    repo: &'a Repo,
    worktree: &'a Path,
    dir: tempfile::TempDir,
}

impl Repo {
    /// It has an empty index of its own.
    pub(super) fn raw<'a>(&'a self, worktree: &'a Path) -> Result<Raw<'a>> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        let mut files = self.git_dir_on_this_disk(&[]);
        files.push(("info/attributes".into(), UNCONVERTED.into()));
        crate::private::write_git_dir(dir.path(), &files)?;
        Ok(Raw { repo: self, worktree, dir })
    }
}

impl Raw<'_> {
    pub fn git(&self, args: &[&str]) -> Git {
        let whole = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
        let git = self.repo.git_with(
            self.dir.path(),
            Some(self.worktree),
            &[&DURABLE[..], &whole, args].concat(),
        );
        git.with(|git| git.env("GIT_OBJECT_DIRECTORY", self.repo.objects_dir()))
    }
}
