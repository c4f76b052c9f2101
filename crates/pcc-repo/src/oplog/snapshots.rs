//! Opens the snapshot store, into which it first moves the snapshots and checkpoints that are refs of the repository.

use std::fs;
use std::time::Duration;

use pcc_core::error::{Context, Result};
use pcc_git::{Repo, SNAPSHOT_STORE, SnapshotStore};

use super::checkpoints;
use crate::oplog;
use crate::project::Project;

/// In the state folder: says that the repository's own refs have been searched.
const MOVED: &str = "snapshots-migrated";
const LOCK: &str = "migration.lock";

/// The store, which is created if there is none.
pub fn open(project: &Project) -> Result<SnapshotStore> {
    if !project.state.join(MOVED).exists() {
        migrate(project)?;
    }
    project.repo.snapshot_store()
}

/// For a command that only reads, and should leave no trace in a repository that has no snapshots.
pub fn open_existing(project: &Project) -> Result<Option<SnapshotStore>> {
    let has_any = project.repo.has_snapshot_store() || !project.repo.refs("refs/pcc")?.is_empty();
    has_any.then(|| open(project)).transpose()
}

/// For any command. If this fails, the next command that needs the log reports why.
pub(crate) fn migrate_if_due(project: &Project) {
    if project.state.join("").exists()
        && !project.state.join(MOVED).exists()
        && let Err(error) = migrate(project)
    {
        tracing::debug!(%error, "the snapshots have not been moved");
    }
}

/// Doing this twice is harmless, and so is being killed at any point.
pub fn migrate(project: &Project) -> Result<()> {
    let _lock = project.state.lock_named(LOCK)?;
    let moved = project.state.join(MOVED);
    let mut repos = vec![project.repo.clone()];
    if !moved.exists() {
        repos.extend(submodule_repos(project, |_| true));
    }
    for repo in &repos {
        move_refs(repo).map_err(|error| {
            error.during("cannot move the snapshots from refs/pcc/ into their private store")
        })?;
    }
    fs::write(&moved, "").on_path("write", &moved)
}

fn move_refs(repo: &Repo) -> Result<()> {
    let mut old_names = Vec::new();
    let mut new_refs = Vec::new();
    for (name, tip) in repo.refs("refs/pcc")? {
        if name.starts_with(oplog::REFS) {
            new_refs.push((name.clone(), tip));
        } else if checkpoints::is_latest_ref(&name) {
            // The earlier checkpoints were in the ref's reflog.
            let mut commits = repo.reflog_values(&name)?;
            commits.insert(0, tip);
            commits.dedup();
            new_refs.extend(checkpoints::with_ref_names(&name, commits));
        } else {
            continue;
        }
        old_names.push(name);
    }
    if old_names.is_empty() {
        return Ok(());
    }
    let store = repo.snapshot_store()?;
    oplog::renumber_clashes(&mut new_refs, &store.refs(oplog::REFS)?);
    store.adopt_refs(&new_refs)?;
    repo.delete_refs(&old_names)
}

/// The repositories of the submodules whose git directories are wanted.
fn submodule_repos(project: &Project, is_wanted: impl Fn(&std::path::Path) -> bool) -> Vec<Repo> {
    let mut repos = Vec::new();
    for git_dir in project.repo.submodule_git_dirs().into_iter().filter(|dir| is_wanted(dir)) {
        match Repo::open(&git_dir) {
            Ok(repo) => repos.push(repo),
            Err(error) => tracing::debug!(%error, "a submodule cannot be opened"),
        }
    }
    repos
}

/// The repository's store, and those in which submodules have their checkpoints. It creates none.
pub(crate) fn all_stores(project: &Project) -> Result<Vec<SnapshotStore>> {
    let mut repos = submodule_repos(project, |git_dir| git_dir.join(SNAPSHOT_STORE).exists());
    repos.push(project.repo.clone());
    repos.iter().filter(|repo| repo.has_snapshot_store()).map(Repo::snapshot_store).collect()
}

/// Frees the room of the snapshots and checkpoints that have been dropped, unless that was done within this time.
pub fn compact_every(project: &Project, interval: Duration) -> Result<()> {
    all_stores(project)?.iter().try_for_each(|store| store.compact_every(interval))
}
