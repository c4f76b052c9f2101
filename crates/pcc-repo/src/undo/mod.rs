//! Undoes an operation: recreates a removed session, restores a session to an earlier snapshot, or moves a target back
//! to where it was before a landing. Whatever that would replace is saved first, so an undo can itself be undone.

mod landing;
mod later_work;
mod recreate;
mod restore;

use std::path::Path;

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, SessionName, lossy_path};
use pcc_git::ConcurrentEdits;
use serde::Serialize;

use crate::oplog::{self, Entry, Kind};
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::{Transaction, trash};

/// What `undo` is asked to do.
pub struct Request {
    /// The operation to undo. The default is the last one that the same user or agent asked for, and that has not been
    /// undone.
    pub number: Option<u64>,
    /// Whether later edits stay and later commits are a reason to refuse. Otherwise both are saved, and then dropped.
    pub keeps_later_work: bool,
    pub dry_run: bool,
}

/// A session that an undo has recreated or restored.
#[derive(Serialize)]
pub struct Restored {
    pub name: SessionName,
    /// Its earlier name, if another session has taken that.
    pub renamed_from: Option<SessionName>,
    pub branch: Option<BranchName>,
    pub worktree: String,
    /// Whether the session had been removed. Otherwise an existing session was restored to the snapshot.
    pub recreated: bool,
    pub dirty_files: usize,
    /// Files that were never saved, or whose saved copies are gone.
    pub left_out: Vec<String>,
    /// Copies that the removal deleted, and that are made again from the main checkout as it is now.
    pub copied_again: Vec<String>,
    /// Files that were edited after the operation, and that keep those edits.
    pub later_edits: Vec<String>,
    /// How many later commits are no longer on the branch.
    pub commits_taken_off: usize,
    pub warnings: Vec<String>,
}

/// What an undo has done, or would do in a dry run.
#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// The operation that was undone, if there was one.
    pub undone: Option<u64>,
    /// This undo's own number in the log.
    pub operation: Option<u64>,
    /// Newer operations that were left alone because someone else asked for them, newest first.
    pub passed_over: Vec<u64>,
    pub sessions: Vec<Restored>,
    /// Targets, and branches of a stack, that were moved back.
    pub branches: Vec<oplog::BranchMove>,
    pub warnings: Vec<String>,
}

/// The operation log, and the sessions that exist.
struct History<'a> {
    project: &'a Project,
    entries: Vec<Entry>,
    sessions: Vec<Session>,
}

impl History<'_> {
    /// Whether an entry's operation has happened, and has not been undone.
    fn is_in_effect(&self, entry: &Entry) -> bool {
        if self.is_removal_that_never_happened(entry) || oplog::is_undone(entry, &self.entries) {
            return false;
        }
        match &entry.record.moved {
            Some(target_move) => landing::is_in_effect(self.project, target_move),
            None => true,
        }
    }

    /// A removal can be killed after it is logged and before it has done anything.
    fn is_removal_that_never_happened(&self, entry: &Entry) -> bool {
        let record = &entry.record;
        let is_the_same_session = |session: &Session| {
            session.checkout.id == record.worktree_id
                && session.created_at().is_some_and(|created| created <= record.at)
        };
        record.removal.is_some()
            && !trash::has_git_dir(self.project, entry)
            && self.sessions.iter().any(is_the_same_session)
    }

    /// Returns the caller's last operation, and adds the newer ones of others to `passed_over`.
    fn last_operation_of_caller(&self, passed_over: &mut Vec<u64>) -> Option<u64> {
        for entry in self.entries.iter().rev() {
            if !entry.record.kind.is_explicitly_requested() || !self.is_in_effect(entry) {
                continue;
            }
            if entry.record.agent == self.project.agent {
                return Some(self.landing_around(entry).unwrap_or(entry.number));
            }
            if !passed_over.contains(&entry.number) {
                passed_over.push(entry.number);
            }
        }
        None
    }

    /// Returns the landing that began before a rebase and went on after it. A repair is logged as such a rebase, and
    /// the landing is then what the user has done last.
    fn landing_around(&self, rebase: &Entry) -> Option<u64> {
        if rebase.record.kind != Kind::Rebase {
            return None;
        }
        let landing = self.entries.iter().rfind(|entry| {
            entry.record.kind == Kind::Land
                && entry.number < rebase.number
                && entry.record.at > rebase.record.at
                && entry.record.agent == rebase.record.agent
                && self.is_in_effect(entry)
        })?;
        Some(landing.number)
    }
}

/// Undoes the operation that the request names, or else the caller's last one.
pub fn undo(project: &Project, request: &Request) -> Result<Report> {
    let transaction = Transaction::begin(project)?;
    let mut entries = oplog::entries(project, None)?;
    landing::follow_target_renames(project, &mut entries)?;
    oplog::lfs::restore(project, &entries)?;
    for entry in entries.iter().filter(|entry| entry.record.removal.is_some()) {
        trash::finish_removal(&transaction, entry)?;
    }
    let history = History { project, entries, sessions: Sessions::load(project)?.all };

    let mut report = Report { dry_run: request.dry_run, ..Report::default() };
    let number =
        request.number.or_else(|| history.last_operation_of_caller(&mut report.passed_over));
    let Some(number) = number else { return Ok(report) };
    let entries: Vec<_> = history.entries.iter().filter(|entry| entry.number == number).collect();
    if entries.is_empty() {
        return Err(
            Error::usage(format!("the log has no operation {number}")).hint("see `git pcc log`")
        );
    }

    oplog::with_commits_of(project, &entries, || {
        undo_entries(&transaction, &history, request, &entries, &mut report)
    })?;
    if report.sessions.is_empty() && report.branches.is_empty() {
        return Err(Error::usage(format!("operation {number} has been undone already"))
            .hint("see `git pcc log`"));
    }
    Ok(Report { undone: Some(number), ..report })
}

/// Undoes the entries of one operation: first its landings, and then its changes to sessions.
fn undo_entries(
    transaction: &Transaction,
    history: &History,
    request: &Request,
    entries: &[&Entry],
    report: &mut Report,
) -> Result<()> {
    let project = history.project;
    let (landings, mut session_entries): (Vec<&Entry>, Vec<&Entry>) =
        entries.iter().partition(|entry| entry.record.moved.is_some());
    // A snapshot that is named by its number can be restored more than once.
    let is_repeatable = |entry: &Entry| entry.record.removal.is_none() && !request.keeps_later_work;
    session_entries.retain(|entry| is_repeatable(entry) || history.is_in_effect(entry));

    let is_part_of_landing = !landings.is_empty();
    let operation = if request.dry_run { None } else { Some(transaction.next_operation()?) };
    // Whoever undoes a landing does not ask to undo what others have done since.
    let keeps_later_work = request.keeps_later_work || is_part_of_landing;
    let undo_of = |entry| EntryUndo {
        project,
        transaction,
        entry,
        operation,
        keeps_later_work,
        is_part_of_landing,
    };

    if session_entries.len() > 1 && !is_part_of_landing && !request.dry_run {
        // Every session is planned first, so that none has changed if one of them refuses.
        for entry in &session_entries {
            if let Some(session) = session_of_entry(entry, &history.sessions) {
                undo_of(entry).plan_restore(session)?;
            }
        }
    }
    for Entry { record, .. } in &landings {
        let is_removed = history.sessions.iter().all(|session| session.name != record.session);
        let comes_back = session_entries
            .iter()
            .any(|entry| entry.record.session == record.session && entry.record.removal.is_some());
        if record.kind == Kind::Land && is_removed && !comes_back {
            report.warnings.push(format!(
                "{} has been removed, so its work is on no branch; undo that too, by its number in `git pcc log`",
                record.session
            ));
        }
    }

    report.branches =
        landing::undo_landings(transaction, landings, operation, &mut report.warnings)?;
    for entry in session_entries {
        undo_of(entry).restore_or_recreate(report)?;
    }
    report.operation = operation;
    Ok(())
}

/// Returns the session that an entry describes, unless that has been removed. A later session may have its name.
fn session_of_entry<'a>(entry: &Entry, sessions: &'a [Session]) -> Option<&'a Session> {
    let record = &entry.record;
    if record.removal.is_some() {
        return None;
    }
    sessions.iter().find(|session| {
        session.name == record.session
            && session.created_at().is_none_or(|created| created <= record.at)
    })
}

/// Describes the files that someone saved during the undo. `source` is the snapshot or commit that has the versions
/// which were to be restored.
fn concurrent_edit_warnings(edits: &ConcurrentEdits, source: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    for path in &edits.left_alone {
        warnings.push(format!(
            "{} was saved during the undo or is open for writing, so it stays as it is; `git pcc show {source} PATH` gives the other version",
            path.display()
        ));
    }
    for path in &edits.set_aside {
        warnings.push(format!(
            "a file was saved just as it was being replaced; that version is in {}",
            path.display()
        ));
    }
    warnings
}

/// The undo of one session's entry in the log. `restore` and `recreate` have the rest of its methods.
struct EntryUndo<'a> {
    project: &'a Project,
    transaction: &'a Transaction<'a>,
    entry: &'a Entry,
    /// The undo's own number in the log, or `None` in a dry run.
    operation: Option<u64>,
    keeps_later_work: bool,
    /// Whether the entry's operation also landed something.
    is_part_of_landing: bool,
}

/// How a session is brought back.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// The session exists, and gets the snapshot's files and commits.
    Restore,
    /// The session has been removed, and gets a new worktree.
    Recreate,
}

impl EntryUndo<'_> {
    /// Restores the entry's session if it exists, and otherwise recreates it.
    fn restore_or_recreate(&self, report: &mut Report) -> Result<()> {
        let sessions = Sessions::load(self.project)?;
        match session_of_entry(self.entry, &sessions.all) {
            Some(session) if self.is_part_of_landing && self.has_changed_since(session)? => {
                let name = &session.name;
                report.warnings.push(format!("{name} has changed since, and stays as it is"));
            }
            Some(session) => {
                let (restored, other_branches) = self.restore(session)?;
                report.sessions.push(restored);
                report.branches.extend(other_branches);
            }
            // The landing only rebased this session, and another operation has removed it.
            None if self.is_part_of_landing && self.entry.record.removal.is_none() => {}
            None => report.sessions.push(self.recreate(&sessions)?),
        }
        Ok(())
    }

    /// Returns the parts of a session's report that restoring and recreating have in common.
    fn session_report(
        &self,
        name: SessionName,
        branch: Option<BranchName>,
        worktree: &Path,
        method: Method,
    ) -> Restored {
        let record = &self.entry.record;
        let mut left_out: Vec<_> = record.left_out().map(|path| lossy_path(path)).collect();
        for path in record.removal.iter().flat_map(|removal| &removal.kept) {
            if trash::folder_with(self.project, self.entry, path).is_none() {
                left_out.push(lossy_path(path));
            }
        }

        let mut warnings = Vec::new();
        if let Some(operation) = &record.operation
            && record.removal.is_none()
            && (method == Method::Recreate || record.unfinished.is_none())
        {
            warnings.push(format!(
                "that snapshot was taken during a {operation}; its files are back, but the {operation} is not"
            ));
        }

        Restored {
            renamed_from: if name == record.session { None } else { Some(record.session.clone()) },
            name,
            branch,
            worktree: lossy_path(worktree),
            recreated: method == Method::Recreate,
            dirty_files: record.dirty_files,
            left_out,
            copied_again: Vec::new(),
            later_edits: Vec::new(),
            commits_taken_off: 0,
            warnings,
        }
    }
}
