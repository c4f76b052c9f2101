//! Takes back an operation: makes a removed session again, or puts one back to an earlier snapshot.
//! Whatever that would replace is saved first, so an undo can itself be undone.

mod put_back;
mod recreate;
mod rewind;
mod unland;

pub(super) use recreate::close;
pub(super) use rewind::go_back;
use serde::Serialize;

use super::journal::{self, Entry, Kind, Record};
use super::roster::{Roster, Session};
use super::underway::{Intent, Restoring};
use super::{Project, trash};
use crate::error::{Error, Result};
use crate::model::{SessionName, lossy_path};
use crate::store::Lock;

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
    pub sessions: Vec<Restored>,
    /// Targets that were moved back.
    pub branches: Vec<journal::Move>,
    pub warnings: Vec<String>,
}

/// Without a number, the last operation that the user asked for, and that has not been undone.
pub fn undo(project: &Project, number: Option<u64>, dry_run: bool) -> Result<Report> {
    let turn = project.turn()?;
    let all = journal::entries(project, None)?;
    for entry in all.iter().filter(|entry| entry.record.removal.is_some()) {
        trash::finish(project, entry, &turn)?;
    }
    let present = Roster::load(project)?.sessions;
    let is_open = |entry: &&Entry| {
        let Record { removal, worktree_id, at, .. } = &entry.record;
        let is_it = |it: &Session| {
            it.checkout.id == *worktree_id && it.created_at().is_some_and(|made| made <= *at)
        };
        // A removal can be killed after it is logged and before it has done anything.
        let never_happened =
            removal.is_some() && !trash::holds(project, entry) && present.iter().any(is_it);
        let has_moved =
            entry.record.moved.as_ref().is_none_or(|it| unland::is_in_effect(project, it));
        !never_happened && has_moved && !journal::is_undone(entry, &all)
    };
    let was_asked_for = |entry: &&Entry| {
        matches!(
            entry.record.kind,
            Kind::Remove
                | Kind::Cleanup
                | Kind::Restore
                | Kind::Resolve
                | Kind::Rebase
                | Kind::Land
        )
    };
    let Some(number) = number
        .or_else(|| all.iter().filter(was_asked_for).rfind(is_open).map(|entry| entry.number))
    else {
        return Ok(Report { dry_run, ..Report::default() });
    };
    let entries: Vec<&Entry> = all.iter().filter(|entry| entry.number == number).collect();
    if entries.is_empty() {
        return Err(
            Error::usage(format!("the log has no operation {number}")).hint("see `git pcc log`")
        );
    }
    let operation = (!dry_run).then(|| journal::next_number(project, &turn)).transpose()?;
    let (landings, entries): (Vec<&Entry>, Vec<&Entry>) =
        entries.into_iter().partition(|it| it.record.moved.is_some());
    let is_gone = |it: &&&Entry| {
        it.record.kind == Kind::Land
            && present.iter().all(|session| session.name != it.record.session)
    };
    let mut warnings = Vec::from_iter(landings.iter().filter(is_gone).map(|it| {
        format!("{} has been removed, so its work is on no branch; undo that too, by its number in `git pcc log`", it.record.session)
    }));
    let is_a_landing = !landings.is_empty();
    let (branches, mut sessions) =
        (unland::take_back(project, landings, operation, &turn)?, Vec::new());
    for entry in
        entries.into_iter().filter(|entry| entry.record.removal.is_none() || is_open(entry))
    {
        let (roster, undoing) =
            (Roster::load(project)?, Undoing { project, entry, operation, turn: &turn });
        let is_the_same = |it: &&Session| {
            entry.record.removal.is_none()
                && it.created_at().is_none_or(|made| made <= entry.record.at)
        };
        let session = roster.named(&entry.record.session).filter(is_the_same);
        // The user asked for the landing to be taken back, not for what others have done since.
        if is_a_landing
            && entry.record.removal.is_none()
            && session.map_or(Ok(true), |it| undoing.has_gone_on(it))?
        {
            warnings.extend(
                session.map(|it| format!("{} has changed since, and stays as it is", it.name)),
            );
            continue;
        }
        sessions.push(match session {
            Some(session) => match &entry.record.unfinished {
                Some(unfinished) => undoing.rewind(session, unfinished)?,
                None => undoing.put_back(session)?,
            },
            None => undoing.recreate(&roster)?,
        });
    }
    if sessions.is_empty() && branches.is_empty() {
        return Err(Error::usage(format!("operation {number} has been undone already"))
            .hint("see `git pcc log`"));
    }
    Ok(Report { dry_run, undone: Some(number), operation, sessions, branches, warnings })
}

struct Undoing<'a> {
    project: &'a Project,
    entry: &'a Entry,
    /// `None` in a dry run.
    operation: Option<u64>,
    turn: &'a Lock,
}

impl Undoing<'_> {
    /// Logs a session as it is, and then puts it back to the entry. If that fails, it is left as it was.
    fn replace(
        &self,
        session: &Session,
        operation: u64,
        now: Record,
        step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let saved = journal::reference(operation, &session.name, false);
        let intent = Intent::Restoring(Restoring { saved, wanted: self.entry.reference() });
        intent.during(self.project, self.turn, || {
            now.save(self.project, operation, &[], self.turn).and_then(|_| step())
        })
    }

    fn restored(
        &self,
        name: SessionName,
        branch: Option<String>,
        worktree: &std::path::Path,
        recreated: bool,
    ) -> Restored {
        let record = &self.entry.record;

        let has_lost_its_shelf = |_: &_| !trash::holds(self.project, self.entry);
        let left_out = record
            .left_out()
            .chain(record.removal.iter().filter(has_lost_its_shelf).flat_map(|it| &it.kept));
        let unfinished = record
            .operation
            .as_ref()
            .filter(|_| record.removal.is_none() && (recreated || record.unfinished.is_none()));
        Restored {
            commits_taken_off: 0,
            warnings: Vec::from_iter(unfinished.map(|it| {
                format!(
                    "that snapshot was taken during a {it}; its files are back, but the {it} is not"
                )
            })),
            renamed_from: (name != record.session).then(|| record.session.clone()),
            name,
            branch,
            worktree: lossy_path(worktree),
            recreated,
            dirty_files: record.dirty_files,
            left_out: left_out.map(|path| lossy_path(path)).collect(),
        }
    }
}
