//! Copies objects from the store into the repository, before a branch or an index there comes to name them.
//! The untracked and unfiltered files of a snapshot are never among them.

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::lines;
use crate::objects::{GITLINK, TreeEntry};
use crate::repo::Repo;
use pcc_core::error::OrLog;

/// These arguments leave out of a walk what the repository is sure to have.
const NOT_ON_A_BRANCH: [&str; 3] = ["--not", "--branches", "--remotes"];

impl Repo {
    /// Gives the repository all that these commits or trees reach in the store.
    pub fn copy_from_store(&self, tips: &[Oid]) -> Result<()> {
        let store = self.snapshot_objects()?;
        let objects = store.list_objects(&lines(tips), &NOT_ON_A_BRANCH)?;
        self.copy_back(&store, &objects)
    }

    fn copy_back(&self, store: &Self, objects: &[Oid]) -> Result<()> {
        self.restore_shallow_commits(objects)?;
        self.without_view().copy_objects_from(store, objects)
    }

    /// Gives the repository the blobs of some entries that are to go into an index.
    pub(crate) fn copy_blobs_from_store(&self, entries: &[TreeEntry]) -> Result<()> {
        let with_blobs = entries.iter().filter(|entry| ![0, GITLINK].contains(&entry.mode));
        let blobs: Vec<Oid> = with_blobs.map(|entry| entry.id.clone()).collect();
        self.without_view().copy_objects_from(&self.snapshot_objects()?, &blobs)
    }

    /// Copies commits from the store, and runs the steps that put them on a branch or into an index. No ref of the
    /// repository protects them meanwhile, so what `git gc --prune=now` has deleted is copied again afterwards.
    pub fn with_commits_from_store<T>(
        &self,
        commits: &[Oid],
        steps: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.with_commits_from_store_since(commits, &[], steps)
    }

    /// Does the same without a git process, for a caller that knows some commits which are on the repository's
    /// branches. Only what `commits` add to those is copied.
    pub fn with_commits_from_store_since<T>(
        &self,
        commits: &[Oid],
        on_branches: &[Oid],
        steps: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let store = self.snapshot_objects()?;
        let objects = match store.objects_added_since(commits, on_branches) {
            Some(objects) if on_branches.iter().all(|id| self.without_view().is_stored(id)) => {
                objects
            }
            _ => store.list_objects(&lines(commits), &NOT_ON_A_BRANCH)?,
        };
        self.wait_for_pruning()?;
        self.copy_back(&store, &objects)?;

        let value = steps()?;

        self.wait_for_pruning().or_log("going on while git gc runs");
        self.copy_back(&store, &objects)?;
        Ok(value)
    }

    /// Returns the commits that these reach in the store and that no branch does, each with its committer's address
    /// and its subject.
    pub fn stored_commits_on_no_branch(&self, tips: &[Oid]) -> Result<Vec<(Oid, String, String)>> {
        let listing = self
            .snapshot_objects()?
            .git(&["rev-list", "--no-commit-header", "--format=%H%x00%ce%x00%s", "--stdin"])
            .args(NOT_ON_A_BRANCH)
            .input(lines(tips))
            .text()?;

        let mut commits = Vec::new();
        for line in listing.lines() {
            if let [id, committer, subject] = line.splitn(3, '\0').collect::<Vec<_>>()[..] {
                commits.push((Oid::parse(id)?, committer.to_owned(), subject.to_owned()));
            }
        }
        Ok(commits)
    }
}
