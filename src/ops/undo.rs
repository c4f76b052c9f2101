//! Takes back an operation: makes a removed session again, or puts one back to an earlier snapshot.
//! Whatever that would replace is saved first, so an undo can itself be undone.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use super::journal::{self, Entry, Kind, Record};
use super::presence::Presence;
use super::roster::{Roster, Session};
use super::{Project, trash};
use crate::error::{Context, Error, Result};
use crate::model::{Activity, SessionName, lossy_path};
use crate::store::{Lock, Maker, Origin};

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
}

/// Without a number, the last `remove`, `cleanup` or restore that has not been undone.
pub fn undo(project: &Project, number: Option<u64>, dry_run: bool) -> Result<Report> {
    let turn = project.state.lock()?;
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
        !never_happened && !journal::is_undone(entry, &all)
    };
    let was_asked_for =
        |entry: &&Entry| matches!(entry.record.kind, Kind::Remove | Kind::Cleanup | Kind::Restore);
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
    let mut sessions = Vec::new();
    for entry in
        entries.into_iter().filter(|entry| entry.record.removal.is_none() || is_open(entry))
    {
        let (roster, undoing) =
            (Roster::load(project)?, Undoing { project, entry, operation, turn: &turn });
        let is_the_same = |it: &&Session| {
            entry.record.removal.is_none()
                && it.created_at().is_none_or(|made| made <= entry.record.at)
        };
        sessions.push(match roster.named(&entry.record.session).filter(is_the_same) {
            Some(session) => undoing.put_back(session)?,
            None => undoing.recreate(&roster)?,
        });
    }
    if sessions.is_empty() {
        return Err(Error::usage(format!("operation {number} has been undone already"))
            .hint("see `git pcc log`"));
    }
    Ok(Report { dry_run, undone: Some(number), operation, sessions })
}

struct Undoing<'a> {
    project: &'a Project,
    entry: &'a Entry,
    /// `None` in a dry run.
    operation: Option<u64>,
    turn: &'a Lock,
}

impl Undoing<'_> {
    fn restored(
        &self,
        name: SessionName,
        branch: Option<String>,
        worktree: &std::path::Path,
        recreated: bool,
    ) -> Restored {
        let record = &self.entry.record;
        let left_out =
            record.snapshot.skipped.iter().chain(record.removal.iter().flat_map(|it| &it.deleted));
        let has_lost_its_shelf = |_: &_| !trash::holds(self.project, self.entry);
        let left_out = left_out
            .chain(record.removal.iter().filter(has_lost_its_shelf).flat_map(|it| &it.kept));
        let unfinished = record.operation.as_ref().filter(|_| record.removal.is_none());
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

    fn put_back(&self, session: &Session) -> Result<Restored> {
        let Self { project, entry, .. } = *self;
        let (wanted, checkout, repo) = (&entry.record, &session.checkout, session.repo(project));
        self.check_at_rest(session)?;
        let now = repo.snapshot(checkout, None)?;
        if let Some(path) = repo.in_the_way(&checkout.path, &now.snapshot, &wanted.snapshot)? {
            return Err(Error::environment(format!(
                "{} is ignored now, and would be overwritten",
                checkout.path.join(path).display()
            ))
            .hint("move it away, and try again"));
        }
        let mut restored =
            self.restored(session.name.clone(), checkout.branch.clone(), &checkout.path, false);
        if let Some((head, earlier)) = now.snapshot.head.as_ref().zip(wanted.snapshot.head.clone())
        {
            restored.commits_taken_off = repo.count_commits(head, &[earlier])?;
        }
        let Some(operation) = self.operation else { return Ok(restored) };
        let kind = if wanted.kind == Kind::Restore { Kind::Undo } else { Kind::Restore };
        let record = Record::of(project, kind, session, now.snapshot.clone(), now.dirty.len())?;
        Record { undoes: Some(entry.number), ..record }.save(project, operation, &[], self.turn)?;
        let moved = match (&checkout.branch, &wanted.snapshot.head) {
            (Some(branch), Some(head)) => {
                repo.move_branch(branch, now.snapshot.head.as_ref(), head, "git-pcc: undo")
            }
            (None, Some(head)) => repo.set_head(&checkout.path, None, head),
            (_, None) => Ok(()),
        };
        moved.and_then(|()| repo.restore(&checkout.path, Some(&now.snapshot), &wanted.snapshot)).map_err(|error| {
            error.hint(format!("what was there is saved; correct that, then try again, or go back with `git pcc undo {operation}`"))
        })?;
        let untracked = repo.untracked_files(&checkout.path)?;
        let exposed = now
            .ignored
            .iter()
            .filter(|ignored| untracked.iter().any(|path| path.starts_with(ignored)));
        restored.warnings.extend(exposed.map(|path| {
            format!("{} is no longer ignored, so the next snapshot will hold it", path.display())
        }));
        Ok(restored)
    }

    fn check_at_rest(&self, session: &Session) -> Result<()> {
        let (name, wanted, presence) =
            (&session.name, &self.entry.record, Presence::load(self.project));
        session.require_folder(self.project)?;
        let branch = wanted.branch.as_ref().map(|(branch, _)| branch);
        let (cause, hint) = if presence.run(session).is_some()
            || presence.activity(session) > Some(Activity::Idle)
        {
            (
                format!("{name} has an agent or a run at work"),
                format!("wait for it, or end it with `git pcc stop {name}`"),
            )
        } else if let Some(lock) =
            Some(session.checkout.git_dir.join("index.lock")).filter(|lock| lock.exists())
        {
            (
                format!("another git is at work in {name}"),
                format!("try again; if none is, remove {}", lock.display()),
            )
        } else if let Some(operation) = session.checkout.operation() {
            (
                format!("a {operation} is under way in {name}"),
                "finish or abort that first".to_owned(),
            )
        } else if branch.is_some() && wanted.is_detached {
            (
                "that snapshot was taken in the middle of a rebase".to_owned(),
                format!(
                    "take files from it with `git restore --source={} PATH`",
                    self.entry.reference()
                ),
            )
        } else if branch != session.checkout.branch.as_ref() {
            let then = branch.map_or("a detached HEAD", String::as_str);
            (
                format!("that snapshot is of {then}, which {name} has left"),
                format!(
                    "switch back to it, or take files with `git restore --source={} PATH`",
                    self.entry.reference()
                ),
            )
        } else {
            return Ok(());
        };
        Err(Error::environment(cause).hint(hint))
    }

    /// Its old name, folder and branch, as far as those are still free.
    fn find_room(&self, roster: &Roster) -> Result<(SessionName, PathBuf, Option<String>)> {
        let (record, branches) = (&self.entry.record, self.project.repo.branches()?);
        let is_usable = |branch: &String| {
            let saved = record.branch.as_ref().and_then(|(_, tip)| tip.as_ref());
            let is_out =
                roster.sessions.iter().any(|it| it.checkout.branch.as_ref() == Some(branch));
            !is_out && branches.local_tip(branch).is_none_or(|tip| Some(tip) == saved)
        };
        // After the repository was moved, its old neighbourhood is gone.
        let root = self.project.worktree_root()?;
        let old_folder = Some(record.worktree.to_path_buf())
            .filter(|path| path.parent().is_some_and(|dir| dir.exists()));
        let is_vacant = |path: &PathBuf| {
            fs::symlink_metadata(path).is_err()
                && roster.sessions.iter().all(|it| it.checkout.path != *path)
        };
        let room = |name: SessionName| {
            let is_same = name == record.session;
            let folder =
                old_folder.clone().filter(|_| is_same).unwrap_or_else(|| root.join(name.as_str()));
            let branch = record
                .branch
                .as_ref()
                .map(|(old, _)| if is_usable(old) { old.clone() } else { name.branch() });
            (roster.named(&name).is_none()
                && is_vacant(&folder)
                && branch.as_ref().is_none_or(is_usable))
            .then_some((name, folder, branch))
        };
        record
            .session
            .and_alternatives()
            .find_map(room)
            .ok_or_else(|| Error::environment("every name is taken"))
    }

    fn recreate(&self, roster: &Roster) -> Result<Restored> {
        let Self { project, entry, .. } = *self;
        let (record, (name, folder, branch)) = (&entry.record, self.find_room(roster)?);
        let repo = if record.sandboxed { project.repo.clone() } else { project.repo.trusting() };
        let Some(operation) = self.operation else {
            return Ok(self.restored(name, branch, &folder, true));
        };
        // A branch that never had a commit gets the snapshot's index as its first.
        let first = || {
            repo.resolve(&format!("{}^", entry.commit))
                .map(|index| index.unwrap_or(entry.commit.clone()))
        };
        let head = record.snapshot.head.clone().map_or_else(first, Ok)?;
        let tip = record.branch.as_ref().and_then(|(_, tip)| tip.as_ref()).unwrap_or(&head);
        if let Some(branch) =
            branch.as_ref().filter(|branch| !matches!(repo.branch_tip(branch), Ok(Some(_))))
        {
            repo.move_branch(
                branch,
                None,
                tip,
                if record.sandboxed { "git-pcc: undo, sandboxed" } else { "git-pcc: undo" },
            )?;
        }
        let mut restored = self.restored(name.clone(), branch.clone(), &folder, true);
        let is_as_it_was = folder == *record.worktree
            && branch.as_ref() == record.branch.as_ref().map(|(old, _)| old)
            && trash::holds(project, entry)
            && roster.sessions.iter().all(|it| it.checkout.id != record.worktree_id);
        if is_as_it_was && record.removal.as_ref().is_some_and(|removal| !removal.had_folder) {
            restored.warnings.push(format!("the folder of {name} is still missing; if you moved it, run `git pcc status` inside it"));
            return trash::restore_record(project, entry)
                .and_then(|()| self.close(operation))
                .map(|()| restored);
        }
        fs::create_dir_all(folder.parent().unwrap_or(&folder)).on_path("create", &folder)?;
        let git_dir = repo.add_worktree(&folder, head.as_str())?;
        trash::restore_git_dir(project, entry, &git_dir)?;
        let is_mid_rebase = record.is_detached && record.removal.is_some();
        repo.set_head(&folder, branch.as_deref().filter(|_| !is_mid_rebase), &head)?;
        repo.retarget_rebase(&git_dir, branch.as_deref())?;
        let origin = Origin::load(&git_dir).unwrap_or_else(|| Origin {
            name: name.clone(),
            maker: Maker::Other,
            target: None,
            base: None,
            created_at: record.at,
            furnished_at: None,
            sandboxed: record.sandboxed,
        });
        Origin { name: name.clone(), ..origin }.save(&git_dir)?;
        if record.sandboxed {
            repo.pin_commands(&folder)?;
        }
        repo.restore(&folder, None, &record.snapshot)?;
        trash::restore_rest(
            project,
            entry,
            &folder,
            &git_dir,
            &project.state.conversation_dir(&name),
        )?;
        repo.refresh_index(&folder)?;
        self.close(operation).map(|()| restored)
    }

    /// Logs that a removal has been taken back.
    fn close(&self, operation: u64) -> Result<()> {
        let Self { project, entry, .. } = *self;
        let (kind, at, undoes) = (Kind::Undo, jiff::Timestamp::now(), Some(entry.number));
        Record { kind, at, undoes, removal: None, ..entry.record.clone() }.save(
            project,
            operation,
            &[],
            self.turn,
        )?;
        trash::empty(project, entry)
    }
}
