//! Tells which refs reach a commit, and finds the commits that no branch reaches.

use std::collections::{BTreeSet, HashSet};

use pcc_core::error::Result;
use pcc_core::{Oid, RefName};

use crate::command::lines;
use crate::repo::{Checkout, Repo};

/// The files in which an unfinished command keeps commit ids.
const FILES_WITH_COMMITS: [&str; 11] = [
    "MERGE_HEAD",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge/onto",
    "rebase-merge/orig-head",
    "rebase-merge/autostash",
    "rebase-apply/onto",
    "rebase-apply/orig-head",
    "rebase-apply/autostash",
];

impl Repo {
    /// Whether the branches and refs of sandbox runs reach a commit, and no others do.
    pub fn is_only_on_run_refs(&self, commit: &Oid) -> Result<bool> {
        let names = self
            .git(&["for-each-ref", "--format=%(refname)", "--contains", commit.as_str()])
            .args(["refs/heads", "refs/remotes", "refs/tags", "refs/pcc/runs"])
            .text()?;
        let belongs_to_a_run = |name: &str| {
            name.starts_with("refs/pcc/")
                || self.has_received_sandbox_work(&RefName::from_full(name))
        };
        Ok(!names.is_empty() && names.lines().all(belongs_to_a_run))
    }

    /// Whether a tag, or any branch but this one, reaches a commit.
    pub fn is_reachable_from_other_refs(&self, commit: &Oid, branch: Option<&str>) -> Result<bool> {
        let unreached = self
            .git(&["rev-list", "--max-count=1", commit.as_str(), "--not"])
            .args(branch.map(|branch| format!("--exclude={branch}")))
            .args(["--branches", "--remotes", "--tags", "--"])
            .bytes()?;
        Ok(unreached.is_empty())
    }

    /// Whether a remote-tracking branch reaches a commit, so that others can fetch it.
    pub fn is_on_a_remote(&self, commit: &Oid) -> Result<bool> {
        let args = ["rev-list", "--max-count=1", commit.as_str(), "--not", "--remotes", "--"];
        Ok(self.git(&args).bytes()?.is_empty())
    }

    /// Returns the commits that a checkout's reflogs, its private refs or an unfinished command name, and that no
    /// branch reaches. A commit that another of them reaches is left out.
    pub fn commits_on_no_branch(&self, checkout: &Checkout) -> Result<Vec<Oid>> {
        let named = self.commits_named_by(checkout)?;
        if named.is_empty() {
            return Ok(Vec::new());
        }
        let listing = self
            .git(&["rev-list", "--ignore-missing", "--parents", "--stdin"])
            .args(["--not", "--branches", "--remotes"])
            .input(lines(&named))
            .text()?;

        let parents: HashSet<&str> =
            listing.lines().flat_map(|line| line.split(' ').skip(1)).collect();
        let commits = listing.lines().filter_map(|line| line.split(' ').next());
        commits.filter(|id| !parents.contains(id)).map(Oid::parse).collect()
    }

    fn commits_named_by(&self, checkout: &Checkout) -> Result<BTreeSet<Oid>> {
        let mut lists = Vec::new();
        let branch = checkout.branch.as_ref().map(|branch| branch.to_ref().to_string());
        for reference in branch.as_deref().into_iter().chain(["HEAD"]) {
            let reflog =
                self.git_in_checkout(checkout, &["rev-list", "--walk-reflogs", reference, "--"]);
            // This fails where there is no commit yet.
            lists.push(reflog.text().unwrap_or_default());
        }
        lists.extend(FILES_WITH_COMMITS.iter().filter_map(|file| checkout.read_git_file(file)));
        let private_refs =
            ["for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/rewritten"];
        lists.push(self.git_in_checkout(checkout, &private_refs).text()?);

        let lines = lists.iter().flat_map(|list| list.lines());
        Ok(lines.filter_map(|id| Oid::parse(id).ok()).collect())
    }
}
