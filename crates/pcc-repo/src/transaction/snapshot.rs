//! Saves a session in the operation log without changing it: around an agent's turn, and after an operation.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use pcc_core::error::Result;
use pcc_git::CapturedCheckout;

use super::Transaction;
use crate::oplog::{self, Entry, Kind, Record, SessionState, snapshots};
use crate::project::Project;
use crate::state::sessions::Session;

/// How often the end of a turn frees the disk space of deleted snapshots.
const COMPACTION_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// How many snapshots a session keeps from before turns, and how many from after them.
const MAX_TURNS: usize = 50;

/// Saves a session that goes on existing. Around a turn, it does so only if the log lacks that state.
pub fn take_snapshot(project: &Project, kind: Kind, session: &Session) -> Result<Option<Entry>> {
    let max_file_size = oplog::max_file_size(project)?;
    let contents = session.repo(project).snapshot(&session.checkout, Some(max_file_size))?;

    let transaction = Transaction::begin_without_recovery(project)?;
    let earlier = oplog::entries(project, Some(&session.name))?;
    if is_redundant(kind, session, &contents, &earlier) {
        return Ok(None);
    }
    let record =
        Record::for_session(project, kind, session, contents.snapshot, contents.dirty.len())?;
    let entry = transaction.log(transaction.next_operation()?, record, &[])?;

    let mut obsolete = oplog::expired(project, &earlier)?;
    if kind.is_turn_snapshot() {
        let same_kind = earlier.iter().filter(|entry| entry.record.kind == kind);
        obsolete.extend(same_kind.rev().skip(MAX_TURNS - 1));
    }
    transaction.delete_log_entries(obsolete)?;
    drop(transaction);

    if kind == Kind::Turn {
        snapshots::open(project)?.compact_every(COMPACTION_INTERVAL)?;
    }
    Ok(Some(entry))
}

/// Whether a snapshot around a turn would save nothing that the session's `earlier` entries lack.
fn is_redundant(
    kind: Kind,
    session: &Session,
    contents: &CapturedCheckout,
    earlier: &[Entry],
) -> bool {
    let last = earlier.last().map(|entry| &entry.record);
    let identical = last.filter(|record| record.snapshot == contents.snapshot);
    match kind {
        // Undoing any other kind of entry does more than bring these files back.
        Kind::BeforeTurn => identical.is_some_and(|record| {
            record.kind.is_turn_snapshot()
                && session.created_at().is_none_or(|created| created <= record.at)
        }),
        Kind::Turn => {
            let is_untouched = earlier.is_empty()
                && contents.dirty.is_empty()
                && session.meta.as_ref().is_some_and(|meta| meta.base == contents.snapshot.head);
            identical.is_some() || is_untouched
        }
        _ => false,
    }
}

/// Adds to the entry of an operation that has just ended how it has left the session. Whatever differs from that
/// afterwards is later work, which `undo` keeps.
pub fn record_result(project: &Project, operation: u64, session: &Session) -> Result<()> {
    let repo = session.repo(project).snapshot_objects()?;
    let checkout = &session.checkout;
    let mut snapshot = oplog::capture_files(project, session)?.snapshot;

    let _transaction = Transaction::begin_without_recovery(project)?;
    let reference = oplog::session_reference(operation, &session.name);
    let Some(entry) = oplog::entries_matching(project, &reference)?.pop() else { return Ok(()) };

    // What happened meanwhile to a file that git tracked neither before nor after is someone else's doing.
    let before = &entry.record.snapshot;
    let mut tracked: HashSet<PathBuf> = HashSet::new();
    for index in [&before.index, &snapshot.index] {
        tracked.extend(repo.tree_entries(index, |_| true)?.into_iter().map(|file| file.path));
    }
    let mut untracked_changes = repo.changes(&snapshot.files, &before.files)?;
    untracked_changes.retain(|change| !tracked.contains(&change.path));
    if !untracked_changes.is_empty() {
        snapshot.files = repo.tree_with_changes(&snapshot.files, untracked_changes.iter())?;
    }

    let tip = Record::for_session(project, entry.record.kind, session, snapshot.clone(), 0)?
        .tip()
        .cloned();
    let after = SessionState { snapshot, tip, stop: repo.in_progress_op(checkout, &[]) };
    let record = Record { after: Some(after), ..entry.record };
    let mut keep = vec![entry.commit.clone()];
    if let Some(autostash) = repo.autostash(checkout) {
        keep.extend(repo.resolve(autostash.as_str())?);
    }
    let commit = record.write_commit(project, &keep)?;
    snapshots::open(project)?.save(&reference, &commit, Some(&entry.commit))
}
