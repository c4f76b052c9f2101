//! The steps of a rebase that is made in memory.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::lineage::CommitInfo;
use crate::mend::files_among;
use crate::stopped::said;
use crate::{Checkout, Git, Repo, Trees, lines, path_list, range};

/// A checkout's tracked work, as git would commit it.
pub struct Tracked {
    pub index: Oid,
    pub files: Oid,
    /// Holds an index that matches `files`.
    dir: tempfile::TempDir,
}

impl Repo {
    /// The commits of `tip` that none of `known` has, oldest first.
    pub fn commits_to_replay(&self, tip: &Oid, known: &[Oid]) -> Result<Vec<CommitInfo>> {
        self.links(&["--reverse", "--topo-order"], range([tip], known), &BTreeSet::new())
    }

    /// Where a commit left a branch that has since been rewritten.
    pub fn fork_point(&self, branch: &str, tip: &Oid) -> Option<Oid> {
        self.git(&["merge-base", "--fork-point", branch, tip.as_str()]).id().ok()
    }

    fn with_index(&self, checkout: &Checkout, dir: &Path, args: &[&str]) -> Git {
        let git = self.git_of(checkout, &[&["-c", "core.splitIndex=false"], args].concat());
        git.with(|git| git.env("GIT_INDEX_FILE", dir.join("index")))
    }

    pub fn tracked(&self, checkout: &Checkout) -> Result<Tracked> {
        self.tracked_with(checkout, &[])
    }

    /// The files at these paths count as tracked too.
    pub(super) fn tracked_with(&self, checkout: &Checkout, more: &[&Path]) -> Result<Tracked> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        crate::diff::copy_index(&checkout.git_dir.join("index"), &dir.path().join("index"))
            .on_path("copy the index of", &checkout.path)?;
        let git = |args| self.with_index(checkout, dir.path(), args);
        let index = git(&["write-tree"]).id()?;
        // A submodule's checkout is not moved by a rebase, and is no change of ours.
        let changed = git(&["diff-files", "--name-only", "-z", "--ignore-submodules=all"]).run()?;
        git(&["update-index", "--add", "--remove", "-z", "--stdin"]).input(changed).run()?;
        if !more.is_empty() {
            let files = path_list(&files_among(&checkout.path, more));
            git(&["update-index", "--add", "--replace", "-z", "--stdin"]).input(files).run()?;
        }
        Ok(Tracked { index, files: git(&["write-tree"]).id()?, dir })
    }

    /// An untracked or ignored file that going to these files would overwrite.
    pub fn untracked_in_the_way(
        &self,
        checkout: &Checkout,
        now: &Tracked,
        files: &Oid,
    ) -> Result<Option<PathBuf>> {
        Ok(self
            .files_in_the_way(&checkout.path, &self.changes(&now.files, files)?)?
            .into_iter()
            .next())
    }

    /// Fails if a file that [`Self::move_tracked`] would write has changed since `now` was taken.
    pub fn prepare_move(&self, checkout: &Checkout, now: &Tracked, files: &Oid) -> Result<()> {
        let git = |args: &[&str]| self.with_index(checkout, now.dir.path(), args);
        git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).ask()?;
        let read = ["read-tree", "--dry-run", "-m", "-u", now.files.as_str(), files.as_str()];
        git(&read).run().map(drop)
    }

    pub fn move_tracked(&self, checkout: &Checkout, now: &Tracked, to: &Trees) -> Result<()> {
        let Trees { index, files } = to;
        let read = ["read-tree", "-m", "-u", now.files.as_str(), files.as_str()];
        self.with_index(checkout, now.dir.path(), &read).run()?;
        self.git_of(checkout, &["read-tree", "-m", "-i", now.index.as_str(), index.as_str()])
            .run()?;
        self.refresh_index(&checkout.path)
    }

    /// Runs one of the user's hooks, unless a sandbox wrote the worktree. Returns what it said, if it failed.
    pub fn run_hook(
        &self,
        checkout: &Checkout,
        name: &str,
        args: &[&str],
    ) -> Result<Option<String>> {
        let output = self
            .porcelain(checkout, &[&["hook", "run", "--ignore-missing", name, "--"], args].concat())
            .process
            .output()?;
        Ok((!output.success()).then(|| said(&output)))
    }

    /// Tells the user's `post-rewrite` hook of old and new commits. Git before 2.40 has no way to.
    pub fn run_post_rewrite_hook(&self, checkout: &Checkout, pairs: &[(Oid, Oid)]) {
        let Ok(list) = tempfile::NamedTempFile::new() else { return };
        if !pairs.is_empty()
            && fs::write(&list, lines(pairs.iter().map(|(old, new)| format!("{old} {new}"))))
                .is_ok()
        {
            let hook = self
                .porcelain(checkout, &["hook", "run", "--ignore-missing", "--to-stdin"])
                .arg(list.path());
            let _ = hook.with(|git| git.args(["post-rewrite", "--", "rebase"])).run();
        }
    }
}
