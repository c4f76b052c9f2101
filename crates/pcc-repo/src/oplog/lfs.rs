//! Keeps the objects of Git LFS that an entry's commits need. The log's refs are hidden from `git lfs prune`, which would
//! delete the only copy of a removed session's files.

use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::files;

use super::{Entry, Kind};
use crate::project::Project;

fn folder(project: &Project, entry: &Entry) -> PathBuf {
    project.state.join("kept-lfs").join(format!("{}-{}", entry.number, entry.record.session))
}

pub fn keep(project: &Project, entry: &Entry) -> Result<()> {
    let repo = &project.repo;
    let Some((_, Some(tip))) = &entry.record.branch else { return Ok(()) };
    if entry.record.kind == Kind::Land || !repo.has_lfs_store() {
        return Ok(());
    }
    let main_checkout = repo.checkouts()?.into_iter().find(|checkout| checkout.is_main());
    let known = Vec::from_iter(main_checkout.and_then(|checkout| checkout.head));
    repo.keep_lfs_objects(tip, &known, &folder(project, entry))
}

/// Puts back what has been pruned of these entries' objects.
pub fn restore(project: &Project, entries: &[Entry]) -> Result<()> {
    entries.iter().try_for_each(|entry| project.repo.restore_lfs_objects(&folder(project, entry)))
}

pub fn delete(project: &Project, entry: &Entry) -> Result<()> {
    files::remove_tree(&folder(project, entry))
}
