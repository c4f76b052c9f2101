//! Records the conflicts that git-pcc has seen, and works out how each of them ended.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{SessionName, lossy_path, variant_name};
use pcc_git::{InProgressOp, Operation, WorktreePaths};
use pcc_merge::Strategy;
use pcc_merge::advice::ConflictKind;
use pcc_store::{CONFLICT_IS_OPEN, ConflictRecord, SessionMeta, StateDir, Store, usage};
use serde::{Deserialize, Serialize};

use super::inspect::{StoppedCheckout, is_requested};
use super::report::{File, Hunk, Side};
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

/// The ending of a conflict to which a suggestion was applied.
const APPLIED: &str = "applied";
/// The ending of a conflict that the merge driver resolved.
const BY_DRIVER: &str = "by_driver";
/// The ending of a conflict that someone resolved without git-pcc.
const BY_HAND: &str = "by_hand";
/// The ending of a conflict whose operation was aborted, or whose session was removed.
const ABANDONED: &str = "abandoned";
/// The ending of a conflict that is over, where git has no trace of how.
const UNKNOWN: &str = "unknown";
/// The ending of a conflict whose resolution was taken back with `git pcc undo`.
const UNDONE: &str = "undone";

/// When and where a conflict occurred. This is stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct ConflictDetails {
    pub at: Timestamp,
    pub session: SessionName,
    /// Git's merge, rebase or the like that stopped for the conflict. It is absent for the merge driver, which is not told of it.
    pub stop: Option<InProgressOp>,
    /// The name of our branch or commit.
    pub ours: Option<String>,
    /// The name of their branch or commit.
    pub theirs: Option<String>,
    pub path: String,
    pub symbol: Option<String>,
    pub kind: String,
}

/// A conflict in the history, and how it ended.
#[derive(Serialize)]
pub struct PastConflict {
    #[serde(flatten)]
    pub details: ConflictDetails,
    pub ending: String,
    pub strategy: Option<String>,
    /// The number with which `git pcc undo` takes the resolution back.
    pub undo: Option<u64>,
}

impl ConflictDetails {
    pub fn operation(&self) -> Option<Operation> {
        self.stop.as_ref().map(|stop| stop.operation)
    }
}

/// Returns at most `limit` conflicts of the whole repository, newest first. With paths, it returns only those at or
/// under them. First it records the ending of each open conflict that git has since moved past.
pub fn history(
    project: &Project,
    paths: &[impl AsRef<Path>],
    limit: usize,
) -> Result<Vec<PastConflict>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let sessions = Sessions::load(project)?;
    close_ended_conflicts_in_all_sessions(project, &store, &sessions)?;

    let mut conflicts = Vec::new();
    for record in store.conflicts::<ConflictDetails>()? {
        if is_requested(paths, Path::new(&record.report.path)) {
            let is_orphaned = record.ending == CONFLICT_IS_OPEN
                && sessions.named(&record.report.session).is_none();
            let ending = if is_orphaned { ABANDONED.to_owned() } else { record.ending };
            conflicts.push(PastConflict {
                details: record.report,
                ending,
                strategy: record.strategy,
                undo: record.operation,
            });
        }
    }
    conflicts.truncate(limit);
    Ok(conflicts)
}

/// Records the conflicts in these files as open, and closes the session's recorded ones that are over.
pub(super) fn record_open_conflicts(
    project: &Project,
    session: &Session,
    stopped: Option<&StoppedCheckout>,
    files: &[File],
) -> Result<()> {
    // With nothing to add, no database is created.
    let store = if files.is_empty() {
        Store::open_existing(&project.state)?
    } else {
        Some(Store::open(&project.state)?)
    };
    let Some(store) = store else { return Ok(()) };
    close_ended_conflicts(project, &store, session, stopped, files)?;

    let Some(stopped) = stopped else { return Ok(()) };
    let mut records = Vec::new();
    for file in files {
        records.extend(
            file.hunks.iter().map(|hunk| open_record(project, session, stopped, file, hunk)),
        );
    }
    store.save_conflicts(&session.checkout.id, &records)
}

/// Returns the record of a conflict that has not been resolved.
pub(super) fn open_record(
    project: &Project,
    session: &Session,
    stopped: &StoppedCheckout,
    file: &File,
    hunk: &Hunk,
) -> ConflictRecord<ConflictDetails> {
    let [ours, theirs] = stopped.sides.each_ref().map(side_name);
    let report = ConflictDetails {
        at: project.now(),
        session: session.name.clone(),
        stop: Some(stopped.in_progress.clone()),
        ours,
        theirs,
        path: file.path.clone(),
        symbol: hunk.symbol.clone(),
        kind: variant_name(hunk.kind),
    };
    ConflictRecord {
        fingerprint: hunk.fingerprint.clone(),
        report,
        ending: CONFLICT_IS_OPEN.to_owned(),
        strategy: None,
        operation: None,
    }
}

/// Turns an open record into that of a conflict which the logged operation has resolved with a suggestion.
pub(super) fn applied_record(
    open: ConflictRecord<ConflictDetails>,
    strategy: Strategy,
    undo_id: u64,
) -> ConflictRecord<ConflictDetails> {
    ConflictRecord {
        ending: APPLIED.to_owned(),
        strategy: Some(variant_name(strategy)),
        operation: Some(undo_id),
        ..open
    }
}

fn side_name(side: &Side) -> Option<String> {
    side.branch.clone().or_else(|| Some(side.commit.as_ref()?.short().to_owned()))
}

fn close_ended_conflicts_in_all_sessions(
    project: &Project,
    store: &Store,
    sessions: &Sessions,
) -> Result<()> {
    for session in sessions.all.iter().filter(|session| session.checkout.is_present) {
        if !store.open_conflicts::<ConflictDetails>(&session.checkout.id)?.is_empty() {
            let repo = session.repo(project);
            let stopped = StoppedCheckout::load(project, &repo, &session.checkout, None)?;
            close_ended_conflicts(project, store, session, stopped.as_ref(), &[])?;
        }
    }
    Ok(())
}

/// Gives an ending to each of the session's open conflicts that is over. `files` are those that have just been read.
fn close_ended_conflicts(
    project: &Project,
    store: &Store,
    session: &Session,
    stopped: Option<&StoppedCheckout>,
    files: &[File],
) -> Result<()> {
    // Many conflicts belong to one operation, and finding out how that ended is costly.
    let mut known_endings: Vec<(InProgressOp, &str)> = Vec::new();
    let mut ended = Vec::new();
    for record in store.open_conflicts::<ConflictDetails>(&session.checkout.id)? {
        let Some(operation) = &record.report.stop else { continue };
        let ending = if let Some(stopped) = stopped
            && stopped.in_progress == *operation
        {
            if is_still_open(&record, stopped, files) {
                continue;
            }
            BY_HAND
        } else if let Some((_, ending)) = known_endings.iter().find(|(known, _)| known == operation)
        {
            ending
        } else {
            let ending = match project.repo.was_committed(&session.checkout, operation) {
                Some(true) => BY_HAND,
                Some(false) => ABANDONED,
                None => UNKNOWN,
            };
            known_endings.push((operation.clone(), ending));
            ending
        };
        ended.push(ConflictRecord { ending: ending.to_owned(), ..record });
    }
    store.save_conflicts(&session.checkout.id, &ended)
}

/// Whether a conflict's file is still unmerged and, if it is among the `files`, still has that conflict.
fn is_still_open(
    record: &ConflictRecord<ConflictDetails>,
    stopped: &StoppedCheckout,
    files: &[File],
) -> bool {
    let path = &record.report.path;
    let has_conflict =
        |file: &File| file.hunks.iter().any(|hunk| hunk.fingerprint == record.fingerprint);
    stopped.unmerged.iter().any(|file| lossy_path(&file.path) == *path)
        && files.iter().filter(|file| file.path == *path).all(has_conflict)
}

/// Records that the resolutions of a logged operation have been undone.
pub fn record_undone(project: &Project, operation: u64) -> Result<()> {
    match Store::open_existing(&project.state)? {
        Some(store) => store.end_conflicts_of(operation, UNDONE),
        None => Ok(()),
    }
}

/// Records what the merge driver resolved in the checkout around the current folder, if there is one. It starts no git.
pub(crate) fn record_driver_resolution(path: &Path, strategies: &BTreeSet<Strategy>) -> Result<()> {
    let Some(worktree) = WorktreePaths::discover(Path::new(".")) else { return Ok(()) };
    let worktree_id = worktree.id();
    let state = StateDir::of(&worktree.common_dir);
    let session = match SessionMeta::load(&worktree.git_dir, state.clock()) {
        Some(meta) => meta.name,
        None if worktree_id.is_empty() => SessionName::from_folder("main"),
        None => SessionName::from_folder(&worktree_id),
    };

    let report = ConflictDetails {
        at: state.clock().now(),
        session,
        stop: None,
        ours: None,
        theirs: None,
        path: lossy_path(path),
        symbol: None,
        kind: variant_name(ConflictKind::Content),
    };
    let strategy_names: Vec<String> = strategies.iter().map(variant_name).collect();
    let record = ConflictRecord {
        fingerprint: String::new(),
        report,
        ending: BY_DRIVER.to_owned(),
        strategy: Some(strategy_names.join(", ")),
        operation: None,
    };

    usage::record(&worktree.common_dir, usage::Event::ConflictsResolved { count: 1 });
    Store::open(&state)?.save_conflicts(&worktree_id, &[record])
}
