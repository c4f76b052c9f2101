//! Opens the snapshot store. Earlier releases kept snapshots and checkpoints as refs of the repository itself, and those
//! are first moved into the store.

use std::fs;
use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, OrLog, Result};
use pcc_git::{Repo, SNAPSHOT_STORE, SnapshotStore};

use super::checkpoints;
use super::refs::{REFS, renumber_clashes};
use crate::project::Project;

/// The file, in the state folder, which says that the repository's own refs have been searched.
const MIGRATED_MARKER: &str = "snapshots-migrated";
const MIGRATION_LOCK: &str = "migration.lock";

/// Opens the store, and creates it if there is none.
pub fn open(project: &Project) -> Result<SnapshotStore> {
    if !project.state.join(MIGRATED_MARKER).exists() {
        migrate(project)?;
    }
    project.repo.snapshot_store()
}

/// Opens the store for a command that only reads, and so should leave no trace in a repository that has no snapshots.
pub fn open_existing(project: &Project) -> Result<Option<SnapshotStore>> {
    let has_any = project.repo.has_snapshot_store() || !project.repo.refs("refs/pcc")?.is_empty();
    if has_any { open(project).map(Some) } else { Ok(None) }
}

/// Migrates the snapshots if that has not been done. If it fails, the next command that needs the log reports why.
pub(crate) fn migrate_if_due(project: &Project) {
    let has_state_dir = project.state.join("").exists();
    if has_state_dir && !project.state.join(MIGRATED_MARKER).exists() {
        migrate(project).or_trace("the snapshots have not been moved");
    }
}

/// Moves the snapshots and checkpoints from the repository's refs into the store. Doing this twice is harmless, and so
/// is being killed at any point.
pub fn migrate(project: &Project) -> Result<()> {
    let _lock = project.state.lock_named(MIGRATION_LOCK)?;
    let marker = project.state.join(MIGRATED_MARKER);
    let mut repos = vec![project.repo.clone()];
    if !marker.exists() {
        repos.extend(submodule_repos(project, |_| true));
    }
    for repo in &repos {
        move_refs_to_store(repo).map_err(|error| {
            error.during("cannot move the snapshots from refs/pcc/ into their private store")
        })?;
    }
    fs::write(&marker, "").on_path("write", &marker)
}

fn move_refs_to_store(repo: &Repo) -> Result<()> {
    let mut old_names = Vec::new();
    let mut new_refs = Vec::new();
    for (name, tip) in repo.refs("refs/pcc")? {
        if name.starts_with(REFS) {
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
    renumber_clashes(&mut new_refs, &store.refs(REFS)?);
    store.adopt_refs(&new_refs)?;
    repo.delete_refs(&old_names)
}

/// Opens the repositories of the submodules whose git directories are wanted.
fn submodule_repos(project: &Project, is_wanted: impl Fn(&Path) -> bool) -> Vec<Repo> {
    let mut repos = Vec::new();
    for git_dir in project.repo.submodule_git_dirs().into_iter().filter(|dir| is_wanted(dir)) {
        repos.extend(Repo::open(&git_dir).or_trace("a submodule cannot be opened"));
    }
    repos
}

/// Opens the repository's store, and those in which submodules have their checkpoints. It creates none.
pub(crate) fn all_stores(project: &Project) -> Result<Vec<SnapshotStore>> {
    let mut repos = submodule_repos(project, |git_dir| git_dir.join(SNAPSHOT_STORE).exists());
    repos.push(project.repo.clone());
    repos.iter().filter(|repo| repo.has_snapshot_store()).map(Repo::snapshot_store).collect()
}

/// Frees the disk space of the snapshots and checkpoints that have been deleted, unless that was done within `interval`.
pub fn compact_every(project: &Project, interval: Duration) -> Result<()> {
    for store in all_stores(project)? {
        store.compact_every(interval)?;
    }
    Ok(())
}
