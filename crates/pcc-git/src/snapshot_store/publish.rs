//! Copies objects from the store into the repository, before a branch or an index there comes to name them.
//! The untracked and unfiltered files of a snapshot are never among them.

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{GITLINK, Repo, lines};

/// Leaves out of a walk what the repository is sure to have.
const NOT_ON_A_BRANCH: [&str; 3] = ["--not", "--branches", "--remotes"];

impl Repo {
    /// Gives the repository all that these commits or trees reach.
    pub fn publish(&self, tips: &[Oid]) -> Result<()> {
        let store = self.snapshot_objects()?;
        let objects = store.list_objects(&lines(tips), &NOT_ON_A_BRANCH)?;
        self.copy_back(&store, &objects)
    }

    fn copy_back(&self, store: &Self, objects: &[Oid]) -> Result<()> {
        self.restore_shallow_commits(objects)?;
        self.with_own_objects().copy_objects_from(store, objects)
    }

    /// Gives the repository the files of index entries, each of which is a mode and an id.
    pub(crate) fn publish_files<'a>(
        &self,
        entries: impl Iterator<Item = (u32, &'a Oid)>,
    ) -> Result<()> {
        let files = entries.filter(|(mode, _)| ![0, GITLINK].contains(mode));
        let blobs: Vec<_> = files.map(|(_, id)| id.clone()).collect();
        self.with_own_objects().copy_objects_from(&self.snapshot_objects()?, &blobs)
    }

    /// Publishes commits that the store holds, and runs the steps that put them on a branch or into an index. No ref
    /// of the repository protects them meanwhile, so what `git gc --prune=now` has taken is copied again afterwards.
    pub fn with_published<T>(
        &self,
        commits: &[Oid],
        steps: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let store = self.snapshot_objects()?;
        let objects = store.list_objects(&lines(commits), &NOT_ON_A_BRANCH)?;
        self.wait_for_pruning()?;
        self.copy_back(&store, &objects)?;
        let value = steps()?;
        if let Err(error) = self.wait_for_pruning() {
            tracing::debug!(%error, "going on while git gc runs");
        }
        self.copy_back(&store, &objects).map(|()| value)
    }

    /// The commits that these reach and no branch has, each with its committer's address and its subject.
    pub fn unpublished_commits(&self, tips: &[Oid]) -> Result<Vec<(Oid, String, String)>> {
        let list = ["rev-list", "--no-commit-header", "--format=%H%x00%ce%x00%s", "--stdin"];
        let list = self.snapshot_objects()?.git(&[&list[..], &NOT_ON_A_BRANCH].concat());
        let mut commits = Vec::new();
        for line in list.input(lines(tips)).text()?.lines() {
            if let [id, committer, subject] = line.splitn(3, '\0').collect::<Vec<_>>()[..] {
                commits.push((Oid::parse(id)?, committer.to_owned(), subject.to_owned()));
            }
        }
        Ok(commits)
    }
}
