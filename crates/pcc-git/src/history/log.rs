//! Lists commits by the paths that they changed, and reads their subjects and messages for display.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::slice;

use pcc_core::error::Result;
use pcc_core::terminal::excerpt;
use pcc_core::{CommitSummary, Oid};

use super::CommitInfo;
use super::walk::WalkOptions;
use crate::command::revision_range;
use crate::objects::ListingLimit;
use crate::odb::lock;
use crate::repo::Repo;

/// The paths of this many commits are remembered, if each has changed at most this many.
const MAX_CACHED_DIFFS: usize = 10_000;
const MAX_CACHED_PATHS: usize = 32;

impl Repo {
    /// Returns the commits on a branch's line of first parents that `known` does not reach, newest first. If there are
    /// any paths, only the commits that changed one of them are returned.
    pub fn first_parent_commits(
        &self,
        tip: &Oid,
        known: &Oid,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Vec<CommitInfo>> {
        let options = WalkOptions { first_parent: true, ..WalkOptions::default() };
        let mut commits = Vec::new();
        for commit in self.walk([tip], slice::from_ref(known), options)? {
            if paths.is_empty() || self.may_have_changed_any(&commit, paths)? {
                commits.push(commit);
            }
        }
        Ok(commits)
    }

    /// Whether a commit differs from its first parent at or under one of the paths, or changed too much to tell.
    fn may_have_changed_any(&self, commit: &CommitInfo, paths: &BTreeSet<PathBuf>) -> Result<bool> {
        let is_wanted = |changed: &PathBuf| changed.ancestors().any(|path| paths.contains(path));
        let before = self.first_parent_or_empty_tree(commit)?;
        let cache = &self.objects_cache.small_diffs;
        let key = (before.clone(), commit.tree.clone());
        if let Some(changed) = lock(cache).get(&key) {
            return Ok(changed.iter().any(is_wanted));
        }

        let mut limit = ListingLimit::for_one_diff();
        let mut changed = Vec::new();
        let mut has_changed_one = false;
        let result = self.visit_changes(&before, &commit.tree, &mut limit, |change| {
            if !change.is_folder() {
                has_changed_one = is_wanted(&change.path);
                changed.push(change.path.clone());
            }
            if has_changed_one { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if limit.is_exceeded {
            return Ok(true);
        }
        result?;

        // The list is complete only if the diff was not cut short.
        let mut cache = lock(cache);
        if !has_changed_one && changed.len() <= MAX_CACHED_PATHS && cache.len() < MAX_CACHED_DIFFS {
            cache.insert(key, changed);
        }
        Ok(has_changed_one)
    }

    pub(super) fn first_parent_or_empty_tree(&self, commit: &CommitInfo) -> Result<Oid> {
        match commit.parents.first() {
            Some(parent) => Ok(parent.clone()),
            None => self.empty_tree(),
        }
    }

    /// Returns every path that was changed by a commit which `tip` reaches and `known` does not. A merge commit has
    /// changed the paths at which it differs from all of its parents.
    pub fn paths_changed_in_range(&self, tip: &Oid, known: &Oid) -> Result<BTreeSet<PathBuf>> {
        let mut all_paths = BTreeSet::new();
        for commit in self.walk([tip], slice::from_ref(known), WalkOptions::default())? {
            let before = self.first_parent_or_empty_tree(&commit)?;
            let mut paths = self.paths_that_differ(&before, &commit.tree)?;
            for parent in commit.parents.iter().skip(1) {
                paths = &paths & &self.paths_that_differ(parent, &commit.tree)?;
            }
            all_paths.extend(paths);
        }
        Ok(all_paths)
    }

    /// Returns the ids and subjects of the newest commits that `tip` reaches and `known` does not, oldest first.
    pub fn commit_subjects(
        &self,
        tip: &Oid,
        known: &[Oid],
        max_count: usize,
    ) -> Result<Vec<CommitSummary>> {
        let listing = self
            .git(&["rev-list", "--reverse", "--no-commit-header", "--encoding=UTF-8", "--stdin"])
            .arg("--format=%H %<(200,trunc)%s")
            .arg(format!("--max-count={max_count}"))
            .input(revision_range([tip], known))
            .bytes()?;

        let mut commits = Vec::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            if let Some((id, subject)) = line.split_once(' ') {
                commits.push(CommitSummary { id: Oid::parse(id)?, subject: excerpt(subject, 200) });
            }
        }
        Ok(commits)
    }

    /// Returns the whole messages of the newest commits that `tip` reaches and `known` does not, and that changed any
    /// of the paths.
    pub fn commit_messages(
        &self,
        tip: &Oid,
        known: &[Oid],
        paths: &[&Path],
        max_count: usize,
    ) -> Result<Vec<String>> {
        let listing = self
            .git(&["rev-list", "--no-commit-header", "--encoding=UTF-8", "--format=%B%x00"])
            .args(["--stdin", &format!("--max-count={max_count}"), "--"])
            .args(paths)
            .input(revision_range([tip], known))
            .text()?;
        let messages = listing.split('\0').map(str::trim);
        Ok(messages.filter(|message| !message.is_empty()).map(str::to_owned).collect())
    }
}
