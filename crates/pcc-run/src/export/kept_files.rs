//! Locates and expires the files that runs wrote and that are in none of their commits. They are plain files in
//! `pcc/kept/RUN/`.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{RunId, SessionName, files};
use pcc_repo::oplog;
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_repo::state::sessions::Sessions;

const FOLDER: &str = "kept";

pub fn folder(project: &Project, run: &RunId) -> PathBuf {
    project.state.join(FOLDER).join(run.as_str())
}

/// Deletes the files of the runs whose sessions are gone and can no longer be brought back, once they are as old as
/// an expired snapshot.
pub fn expire(project: &Project) -> Result<()> {
    let has_any =
        fs::read_dir(project.state.join(FOLDER)).is_ok_and(|mut entries| entries.next().is_some());
    if !has_any {
        return Ok(());
    }
    let mut in_use: HashSet<SessionName> =
        Sessions::load(project)?.all.into_iter().map(|session| session.name).collect();
    in_use.extend(oplog::entries(project, None)?.into_iter().map(|entry| entry.record.session));

    let cutoff = oplog::expiry_cutoff(project)?;
    for run in runs::list(project, true)?.into_iter().map(|found| found.report) {
        if run.started_at < cutoff && !in_use.contains(&run.name) {
            files::remove_tree(&folder(project, &run.id))?;
        }
    }
    Ok(())
}
