//! Removes sessions, after saving them for `undo`. Without `--force`, a session stays if any work would go with it.
//!
//! `inventory` finds what a session holds and whether it may be removed. `apply` then logs it and moves it to the trash.

mod apply;
mod inventory;
mod report;

use pcc_core::error::{OrLog, Result};

use crate::coordination::merges;
use crate::oplog::{self, Kind};
use crate::project::Project;
use crate::state::RepoState;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::{Transaction, trash};

pub(crate) use inventory::{Inventory, require_removable};
pub use report::{Obstacle, Refused, Removed, Report, Request};

/// Removes sessions as an operation of its own, and deletes the trash of earlier removals that has expired.
pub fn remove_sessions(project: &Project, request: &Request) -> Result<Report> {
    let report = remove_in_operation(project, None, request)?;
    // The trash can be large, and must be deleted even if nobody runs `cleanup`.
    if !request.dry_run {
        delete_expired_removals(project, &report).or_trace("cannot delete what has expired");
    }
    Ok(report)
}

/// Removes sessions as a part of `operation`, so that one `undo` reverses both, or else as a new operation.
pub fn remove_in_operation(
    project: &Project,
    operation: Option<u64>,
    request: &Request,
) -> Result<Report> {
    let transaction = Transaction::begin(project)?;
    let sessions = Sessions::load(project)?;
    let agents = LiveAgents::load(project);
    let mut chosen: Vec<&Session> = Vec::new();
    for name in request.names {
        let session = sessions.find(project, Some(name))?;
        require_removable(project, &sessions, &agents, session)?;
        if chosen.iter().all(|other| other.name != session.name) {
            chosen.push(session);
        }
    }

    let mut number = None;
    if !request.dry_run {
        // A merge must be noticed while its branch is there. A damaged database is no reason to keep a session.
        RepoState::of_sessions(project, sessions.clone())
            .and_then(|state| merges::record_in(&transaction, &state))
            .or_log("cannot record merges before a removal");
        number = Some(transaction.join_or_start_operation(operation)?);
    }

    let mut report = Report { dry_run: request.dry_run, ..Report::default() };
    let mut entries = Vec::new();
    for session in chosen {
        let inventory = Inventory::take(project, session)?;
        if request.force || inventory.obstacles.is_empty() {
            let (removed, entry) =
                inventory.remove(project, Kind::Remove, number, None, &transaction)?;
            report.removed.push(removed);
            entries.extend(entry);
        } else {
            let name = session.name.clone();
            report.refused.push(Refused { name, obstacles: inventory.obstacles });
        }
    }

    // Deleting the files is slow, and needs no lock.
    drop(transaction);
    for entry in &entries {
        trash::delete_folder(project, entry)?;
    }
    Ok(report)
}

/// Deletes the log entries and the trash of removals that have expired, except for those in the report.
fn delete_expired_removals(project: &Project, report: &Report) -> Result<()> {
    let transaction = Transaction::begin(project)?;
    let mut entries = oplog::entries(project, None)?;
    entries.retain(|entry| {
        entry.record.removal.is_some()
            && report.removed.iter().all(|removed| removed.operation != Some(entry.number))
    });
    transaction.delete_log_entries(oplog::expired(project, &entries)?)
}
