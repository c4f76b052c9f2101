//! Loads the entries of the operation log, and finds those that have expired or have been undone.

use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{SessionName, config};
use pcc_git::GIT_PCC_ADDRESS;

use super::format::{Entry, Kind, RESULT_SUBJECT, SNAPSHOT_SUBJECT};
use super::refs::{REFS, operation_number_of};
use super::snapshots;
use crate::project::Project;

/// Returns the entries of one session, or of all, oldest first.
pub fn entries(project: &Project, session: Option<&SessionName>) -> Result<Vec<Entry>> {
    match session {
        Some(name) => entries_matching(project, &format!("{REFS}/*/{name}")),
        None => entries_matching(project, REFS),
    }
}

/// Returns the entries whose refs match a pattern, oldest first. A ref that holds no record is left out.
pub(crate) fn entries_matching(project: &Project, pattern: &str) -> Result<Vec<Entry>> {
    let Some(store) = snapshots::open_existing(project)? else { return Ok(Vec::new()) };
    let mut entries = Vec::new();
    for (reference, commit, body) in store.ref_messages(pattern)? {
        if let Some(number) = operation_number_of(&reference)
            && let Ok(record) = serde_json::from_str(&body)
        {
            entries.push(Entry { number, commit, record });
        }
    }
    entries.sort_by_key(|entry| entry.number);
    Ok(entries)
}

/// Runs steps that need the commits and the staged files of some entries in the repository itself, from which
/// `git gc` may have deleted them. The entries' other files stay in the store.
pub fn with_commits_of<T>(
    project: &Project,
    entries: &[&Entry],
    steps: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let tips: Vec<_> = entries.iter().map(|entry| entry.commit.clone()).collect();
    let mut needed = Vec::new();
    for (commit, committer, subject) in project.repo.stored_commits_on_no_branch(&tips)? {
        let has_untracked_files = committer == GIT_PCC_ADDRESS
            && (subject.starts_with(SNAPSHOT_SUBJECT) || subject.starts_with(RESULT_SUBJECT));
        if !has_untracked_files {
            needed.push(commit);
        }
    }
    project.repo.with_commits_from_store(&needed, steps)
}

/// Whether one of `all` the entries has undone this one. A snapshot of a turn never counts as undone.
pub fn is_undone(entry: &Entry, all: &[Entry]) -> bool {
    if entry.record.kind.is_turn_snapshot() {
        return false;
    }
    let is_landing = entry.record.moved.is_some();
    all.iter().any(|Entry { record: undo, .. }| {
        if undo.kind != Kind::Undo || undo.undoes != Some(entry.number) {
            return false;
        }
        let undid_landing = undo.moved.is_some();
        let undid_this_entry = undo.session == entry.record.session && undid_landing == is_landing;
        // A landing's rebases count as undone with it, even one that was left because its session has changed since.
        undid_this_entry || (undid_landing && entry.record.kind == Kind::Rebase)
    })
}

/// Returns how long an entry is kept.
pub fn retention_period(project: &Project) -> Result<Duration> {
    project.settings.value(None, config::SNAPSHOT_EXPIRY)
}

/// Returns the time before which entries have expired.
pub fn expiry_cutoff(project: &Project) -> Result<Timestamp> {
    Ok(project.now().checked_sub(retention_period(project)?).unwrap_or(Timestamp::MIN))
}

/// Returns those of the entries that have expired.
pub fn expired<'a>(project: &Project, entries: &'a [Entry]) -> Result<Vec<&'a Entry>> {
    let cutoff = expiry_cutoff(project)?;
    Ok(entries.iter().filter(|entry| entry.record.at < cutoff).collect())
}
