//! Takes back an operation: makes a removed session again, or puts one back to an earlier snapshot.
//! Whatever that would replace is saved first, so an undo can itself be undone.

mod later_work;
mod put_back;
mod recreate;
mod unland;

use std::path::Path;

use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, lossy_path};
use pcc_git::ConcurrentEdits;
use pcc_store::Lock;
use serde::Serialize;

use crate::oplog::{self, Entry, Kind, Record};
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::Transaction;
use crate::transaction::trash;

pub struct Request {
    /// Without one, the last operation that the same user or agent asked for, and that has not been undone.
    pub number: Option<u64>,
    /// Whether later edits stay and later commits are a reason to refuse. Otherwise both are saved, and then dropped.
    pub keeps_later_work: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Restored {
    pub name: SessionName,
    /// Its earlier name, if another session has taken that.
    pub renamed_from: Option<SessionName>,
    pub branch: Option<String>,
    pub worktree: String,
    /// False where an existing session was put back to the snapshot.
    pub recreated: bool,
    pub dirty_files: usize,
    /// Files that were not saved, or are no longer.
    pub left_out: Vec<String>,
    /// Copies that the removal deleted, and that are made again from the main checkout as it is now.
    pub copied_again: Vec<String>,
    /// Files that were edited after the operation, and that keep those edits.
    pub later_edits: Vec<String>,
    /// Later commits that are no longer on the branch.
    pub commits_taken_off: usize,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// The operation that was taken back. Absent if there was none.
    pub undone: Option<u64>,
    /// This undo's own place in the log.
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
    /// Whether an operation has happened, and has not been taken back.
    fn is_in_effect(&self, entry: &Entry) -> bool {
        let Record { removal, worktree_id, at, moved, .. } = &entry.record;
        let is_it = |it: &Session| {
            it.checkout.id == *worktree_id && it.created_at().is_some_and(|made| made <= *at)
        };
        // A removal can be killed after it is logged and before it has done anything.
        let never_happened = removal.is_some()
            && !trash::holds(self.project, entry)
            && self.sessions.iter().any(is_it);
        !never_happened
            && !oplog::is_undone(entry, &self.entries)
            && moved.as_ref().is_none_or(|it| unland::is_in_effect(self.project, it))
    }

    /// Finds the caller's last operation, and notes the newer ones of others in the report.
    fn last_of_the_caller(&self, report: &mut Report) -> Option<u64> {
        for entry in self.entries.iter().rev() {
            if !entry.record.kind.is_asked_for() || !self.is_in_effect(entry) {
                continue;
            } else if entry.record.agent == self.project.agent {
                return Some(entry.number);
            } else if !report.passed_over.contains(&entry.number) {
                report.passed_over.push(entry.number);
            }
        }
        None
    }
}

pub fn undo(project: &Project, request: &Request) -> Result<Report> {
    let transaction = Transaction::begin(project)?;
    let mut entries = oplog::entries(project, None)?;
    unland::follow_renames(project, &mut entries)?;
    for entry in entries.iter().filter(|entry| entry.record.removal.is_some()) {
        trash::finish(&transaction, entry)?;
    }
    let history = History { project, entries, sessions: Sessions::load(project)?.all };
    let mut report = Report { dry_run: request.dry_run, ..Report::default() };
    let Some(number) = request.number.or_else(|| history.last_of_the_caller(&mut report)) else {
        return Ok(report);
    };
    let entries: Vec<_> = history.entries.iter().filter(|entry| entry.number == number).collect();
    if entries.is_empty() {
        return Err(
            Error::usage(format!("the log has no operation {number}")).hint("see `git pcc log`")
        );
    }
    oplog::with_commits_of(project, &entries, || {
        take_back(&history, request, &entries, &transaction, &mut report)
    })?;
    if report.sessions.is_empty() && report.branches.is_empty() {
        return Err(Error::usage(format!("operation {number} has been undone already"))
            .hint("see `git pcc log`"));
    }
    Ok(Report { undone: Some(number), ..report })
}

/// Takes back the entries of one operation.
fn take_back(
    history: &History,
    request: &Request,
    entries: &[&Entry],
    transaction: &Transaction,
    report: &mut Report,
) -> Result<()> {
    let project = history.project;
    let (landings, mut entries): (Vec<&Entry>, Vec<&Entry>) =
        entries.iter().partition(|entry| entry.record.moved.is_some());
    // By its number, a snapshot can be gone back to more than once.
    let is_repeatable = |entry: &Entry| entry.record.removal.is_none() && !request.keeps_later_work;
    entries.retain(|entry| is_repeatable(entry) || history.is_in_effect(entry));
    let is_a_landing = !landings.is_empty();
    let operation = (!request.dry_run).then(|| transaction.next_operation()).transpose()?;
    // With a landing, the user asks for that to be taken back, and not for what others have done since.
    let keeps_later_work = request.keeps_later_work || is_a_landing;
    let undoing = |entry| Undoing { project, entry, operation, keeps_later_work, transaction };

    if entries.len() > 1 && !is_a_landing && !request.dry_run {
        // If one session refuses, none may have moved.
        for entry in &entries {
            if let Some(session) = session_of(entry, &history.sessions) {
                undoing(entry).plan(session)?;
            }
        }
    }
    for Entry { record, .. } in &landings {
        if record.kind == Kind::Land && history.sessions.iter().all(|it| it.name != record.session)
        {
            report.warnings.push(format!(
                "{} has been removed, so its work is on no branch; undo that too, by its number in `git pcc log`",
                record.session
            ));
        }
    }
    report.branches =
        unland::take_back(project, landings, operation, transaction, &mut report.warnings)?;
    for entry in entries {
        undoing(entry).restore_session(is_a_landing, report)?;
    }
    report.operation = operation;
    Ok(())
}

/// The session that an entry is of, unless that has been removed. A later one may have its name.
fn session_of<'a>(Entry { record, .. }: &Entry, sessions: &'a [Session]) -> Option<&'a Session> {
    sessions.iter().find(|session| {
        session.name == record.session
            && record.removal.is_none()
            && session.created_at().is_none_or(|made| made <= record.at)
    })
}

/// `source` is the snapshot or commit that has the versions which were to be restored.
fn warnings_about(edits: &ConcurrentEdits, source: &str) -> Vec<String> {
    let left_alone = edits.left_alone.iter().map(|path| {
        format!(
            "{} was saved during the undo or is open for writing, so it stays as it is; `git pcc show {source} PATH` gives the other version",
            path.display()
        )
    });
    let set_aside = edits.set_aside.iter().map(|path| {
        format!(
            "a file was saved just as it was being replaced; that version is in {}",
            path.display()
        )
    });
    left_alone.chain(set_aside).collect()
}

/// The taking back of one entry of the log.
struct Undoing<'a> {
    project: &'a Project,
    entry: &'a Entry,
    /// `None` in a dry run.
    operation: Option<u64>,
    keeps_later_work: bool,
    transaction: &'a Transaction<'a>,
}

impl Undoing<'_> {
    fn restore_session(&self, is_part_of_a_landing: bool, report: &mut Report) -> Result<()> {
        let roster = Sessions::load(self.project)?;
        match session_of(self.entry, &roster.all) {
            Some(session) if is_part_of_a_landing && self.has_gone_on(session)? => {
                let name = &session.name;
                report.warnings.push(format!("{name} has changed since, and stays as it is"));
            }
            Some(session) => {
                let (restored, other_branches) = self.put_back(session)?;
                report.sessions.push(restored);
                report.branches.extend(other_branches);
            }
            None if is_part_of_a_landing && self.entry.record.removal.is_none() => {}
            None => report.sessions.push(self.recreate(&roster)?),
        }
        Ok(())
    }

    fn restored(
        &self,
        name: SessionName,
        branch: Option<String>,
        worktree: &Path,
        recreated: bool,
    ) -> Restored {
        let record = &self.entry.record;
        let set_aside = record.removal.iter().flat_map(|removal| &removal.kept);
        let gone = set_aside.filter(|it| trash::keeper_of(self.project, self.entry, it).is_none());
        let unfinished = record
            .operation
            .as_ref()
            .filter(|_| record.removal.is_none() && (recreated || record.unfinished.is_none()));
        Restored {
            commits_taken_off: 0,
            warnings: unfinished.map(|it| {
                format!(
                    "that snapshot was taken during a {it}; its files are back, but the {it} is not"
                )
            }).into_iter().collect::<Vec<_>>(),
            renamed_from: (name != record.session).then(|| record.session.clone()),
            name,
            branch,
            worktree: lossy_path(worktree),
            recreated,
            dirty_files: record.dirty_files,
            left_out: record.left_out().chain(gone).map(|path| lossy_path(path)).collect(),
            copied_again: Vec::new(),
            later_edits: Vec::new(),
        }
    }
}
