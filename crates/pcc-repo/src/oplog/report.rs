//! Builds the report of `git pcc log`.

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, SessionName, lossy_path};
use serde::Serialize;

use super::format::{BranchMove, Kind};
use super::read::{entries, is_undone, retention_period};
use crate::project::Project;

/// One line of `git pcc log`.
#[derive(Serialize)]
pub struct LogLine {
    pub id: u64,
    pub kind: Kind,
    pub at: Timestamp,
    pub expires_at: Timestamp,
    pub session: SessionName,
    pub branch: Option<BranchName>,
    pub worktree: String,
    pub head: Option<Oid>,
    pub dirty_files: usize,
    /// Files that the snapshot lacks, because they were too large or unreadable, or were deleted as caches or copies.
    pub left_out: Vec<String>,
    pub reference: String,
    pub undoes: Option<u64>,
    pub undone: bool,
    pub moved: Option<BranchMove>,
    /// Whether an agent asked for the operation, through MCP or in its shell.
    pub by_agent: bool,
}

/// Returns up to `limit` entries of one session, or of all, newest first.
pub fn log(project: &Project, session: Option<&SessionName>, limit: usize) -> Result<Vec<LogLine>> {
    let all = entries(project, session)?;
    let expiry = retention_period(project)?;
    let mut lines = Vec::new();
    for entry in all.iter().rev().take(limit) {
        let record = &entry.record;
        lines.push(LogLine {
            id: entry.number,
            kind: record.kind,
            at: record.at,
            expires_at: record.at.checked_add(expiry).unwrap_or(Timestamp::MAX),
            session: record.session.clone(),
            branch: record.branch_name().cloned(),
            worktree: lossy_path(&record.worktree),
            head: record.snapshot.head.clone(),
            dirty_files: record.dirty_files,
            left_out: record.left_out().map(|path| lossy_path(path)).collect(),
            reference: entry.reference(),
            undoes: record.undoes,
            undone: is_undone(entry, &all),
            moved: record.moved.clone(),
            by_agent: record.agent.is_some() && record.kind.is_explicitly_requested(),
        });
    }
    Ok(lines)
}
