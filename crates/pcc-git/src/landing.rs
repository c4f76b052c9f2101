//! The steps of a landing that are the user's own: their commits, their hooks and their branch.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_core::process::Process;

use crate::refs::DURABLE;
use crate::stopped::said;
use crate::{Change, Git, Repo, path_from, records};

impl Repo {
    pub fn signs_commits(&self) -> bool {
        self.config.is_true("commit.gpgsign")
    }

    pub(super) fn signing_flag(&self) -> &'static str {
        if self.signs_commits() { "--gpg-sign" } else { "--no-gpg-sign" }
    }

    /// The same, but that it signs nothing, for commits that are only looked at.
    pub fn unsigning(&self) -> Self {
        Self { config: self.config.with("commit.gpgsign", "false").into(), ..self.clone() }
    }

    /// A commit by the user, signed if they sign.
    pub fn commit_as_the_user(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let args =
            ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", self.signing_flag(), tree.as_str()];
        let git = parents.iter().fold(self.git(&[&DURABLE[..], &args].concat()), |git, parent| {
            git.arg("-p").arg(parent.as_str())
        });
        git.with(Process::in_foreground).input(message).id()
    }

    /// Git as the user would run it in their own checkout, hooks and all. Never in one that a sandbox wrote.
    pub(super) fn at_home(&self, args: &[&str]) -> Git {
        let dir = self.home_checkout().unwrap_or_else(|| self.common_dir.clone());
        self.as_the_user(&dir, args)
    }

    /// Fails with what the hook said, if it refuses.
    pub fn run_home_hook(&self, name: &str, args: &[&OsStr]) -> Result<()> {
        let output = self
            .at_home(&["hook", "run", "--ignore-missing", name, "--"])
            .process
            .args(args)
            .in_foreground()
            .output()?;
        if output.success() {
            return Ok(());
        }
        Err(Error::environment(
            format!("your {name} hook refused: {}", said(&output)).trim_end_matches([':', ' ']),
        )
        .hint("give the hook what it asks for, or pass over it with --no-verify"))
    }

    /// Runs the user's post-merge hook, which looks for the earlier commit in `ORIG_HEAD`.
    pub fn run_post_merge_hook(&self, before: &Oid) -> Result<()> {
        self.at_home(&["update-ref", "--no-deref", "ORIG_HEAD", before.as_str()]).run()?;
        self.run_home_hook("post-merge", &["0".as_ref()])
    }

    /// As [`Self::move_branch`], but that the user's `reference-transaction` hook has its say.
    pub fn move_branch_with_hooks(
        &self,
        branch: &str,
        from: &Oid,
        to: &Oid,
        reason: &str,
    ) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        let args = crate::refs::update(&reference, Some(from), to, reason);
        self.at_home(&[&DURABLE[..], &args].concat()).run().map(drop)
    }

    /// A file with uncommitted changes, or an untracked one, that these changes would overwrite.
    pub fn uncommitted_in_the_way(
        &self,
        worktree: &Path,
        changes: &[Change],
    ) -> Result<Option<PathBuf>> {
        let diff = [
            "diff",
            "--name-only",
            "-z",
            "--no-renames",
            "--no-ext-diff",
            "--ignore-submodules=all",
            "HEAD",
            "--",
        ];
        let dirty =
            HashSet::<_>::from_iter(records(&self.git_in(worktree, &diff).run()?).map(path_from));
        match changes.iter().find(|it| dirty.contains(&it.path)) {
            Some(change) => Ok(Some(change.path.clone())),
            None => Ok(self.files_in_the_way(worktree, changes)?.pop()),
        }
    }
}
