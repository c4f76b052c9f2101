//! Puts a session that exists back to an earlier snapshot, after saving it as it is. While git is still at the stop
//! where conflicts were settled, only the files that were written then go back.

use std::path::Path;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, StoredPath, lossy_path, units};
use pcc_git::{Checkout, ConcurrentEdits, Repo, Snapshot};

use super::later_work::{LaterWork, Obstacle};
use super::{Restored, Undoing};
use crate::integration::conflicts::history;
use crate::oplog::other_branches;
use crate::oplog::{self, BranchMove, Kind, Record, SessionState, Unfinished};
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::Session;
use crate::transaction::intent::{Intent, Restoring};

/// How a session goes back.
pub(super) struct Plan {
    /// The session as it is, which is logged first.
    now: Record,
    /// The index and files that it gets.
    target: Snapshot,
    /// If git is still at the operation's stop, the only paths that go back.
    paths: Option<Vec<StoredPath>>,
    later_commits: usize,
}

impl Undoing<'_> {
    /// Fails if the session cannot go back, or if that would drop later work which is to be kept.
    pub(super) fn plan(&self, session: &Session) -> Result<Plan> {
        let wanted = &self.entry.record;
        let checkout = &session.checkout;
        let repo = session.repo(self.project);
        session.require_folder(self.project)?;
        let is_at_that_stop = |it: &&Unfinished| {
            !it.paths.is_empty()
                && checkout.head == wanted.snapshot.head
                && repo.in_progress_op(checkout, &[]) == it.stop
        };
        let paths = wanted.unfinished.as_ref().filter(is_at_that_stop).map(|it| it.paths.clone());
        if paths.is_none() {
            self.check_nobody_works(session)?;
        }
        if wanted.unfinished.is_none() {
            self.check_no_operation(session)?;
        }
        self.check_branch(session)?;

        let mut now = self.record_of(session, paths.clone().unwrap_or_default())?;
        let state = now.state();
        let store = repo.snapshot_objects()?;
        let later = LaterWork { repo: &store, checkout, before: wanted, now: &state };
        if self.keeps_later_work && !later.can_be_told_apart() && now.snapshot != wanted.snapshot {
            let number = self.entry.number;
            let name = &session.name;
            return Err(Error::environment(format!(
                "the log does not say how operation {number} left {name}, so undoing it might drop later work"
            ))
            .hint(self.way_to_insist()));
        }
        let later_commits = later.count_commits()?;
        if self.keeps_later_work && later_commits > 0 {
            let commits = units::count(later_commits, "later commit");
            return Err(self.refusal(format!("{} has {commits}", session.name)));
        }
        if paths.is_none() {
            now.other_branches = other_branches::moves_back(self.project, wanted)?;
        }
        for moved in &now.other_branches {
            other_branches::check_not_checked_out(self.project, moved)?;
            if self.keeps_later_work
                && other_branches::has_later_commits(self.project, moved, wanted, &now)?
            {
                return Err(self.refusal(format!("{} has later commits", moved.branch)));
            }
        }
        let is_included = |path: &Path| is_among(path, paths.as_deref());
        let target = match (self.keeps_later_work, &paths) {
            (true, _) => later.keep(&is_included)?,
            (false, Some(_)) => later.overwrite(&is_included)?,
            (false, None) => Ok(wanted.snapshot.clone()),
        };
        let target = target.map_err(|obstacle| self.explain(session, obstacle))?;
        if let Some(path) = repo.unsaved_file_in_the_way(&checkout.path, &now.snapshot, &target)? {
            let path = checkout.path.join(path);
            return Err(Error::environment(format!(
                "{} is ignored now, and would be overwritten",
                path.display()
            ))
            .hint("move it away, and try again"));
        }
        now.after = Some(SessionState { snapshot: target.clone(), ..wanted.state() });
        Ok(Plan { now, target, paths, later_commits })
    }

    /// Returns what was restored, and the other branches that were moved.
    pub(super) fn put_back(&self, session: &Session) -> Result<(Restored, Vec<BranchMove>)> {
        let Self { project, entry, transaction, .. } = *self;
        let checkout = &session.checkout;
        let repo = session.repo(project);
        let plan = self.plan(session)?;
        let mut restored = self.describe(session, &plan)?;
        let Plan { now, target, paths, .. } = plan;
        let Some(operation) = self.operation else { return Ok((restored, now.other_branches)) };
        let ignored = repo.ignored_files(&checkout.path)?;
        let wanted = Record { snapshot: target, ..entry.record.clone() };
        let saved = oplog::reference(operation, &session.name, false);
        let intent = Intent::Restoring(Restoring { saved, wanted: entry.reference() });
        let edits = transaction.with_intent(intent, || {
            transaction.log(operation, now.clone(), &[])?;
            match wanted.unfinished.as_ref().zip(paths.as_deref()) {
                Some((unfinished, paths)) => {
                    let is_included = |path: &Path| is_among(path, Some(paths));
                    repo.clear_conflicts(checkout, &now.snapshot, is_included)?;
                    let edits = repo.restore_snapshot(checkout, &now.snapshot, &wanted.snapshot)?;
                    repo.restore_stages(checkout, &unfinished.pause, is_included).map(|()| edits)
                }
                None => transaction.restore_session(session, &now, now.tip(), &wanted),
            }
        })?;
        restored.warnings.extend(super::warnings_about(&edits, &entry.reference()));
        if wanted.unfinished.is_some()
            && let Err(error) = history::note_undone(project, entry.number)
        {
            restored.warnings.push(error.sentence());
        }
        if !ignored.is_empty() {
            let untracked = repo.untracked_files(&checkout.path)?;
            for path in
                ignored.iter().filter(|it| untracked.iter().any(|file| file.starts_with(it)))
            {
                let path = path.display();
                let warning =
                    format!("{path} is no longer ignored, so the next snapshot will hold it");
                restored.warnings.push(warning);
            }
        }
        Ok((restored, now.other_branches))
    }

    /// Whether it has other commits or other uncommitted work than the operation left it with, or is about to.
    pub(super) fn has_gone_on(&self, session: &Session) -> Result<bool> {
        let before = &self.entry.record;
        let repo = session.repo(self.project).snapshot_objects()?;
        session.require_folder(self.project)?;
        let is_at_work = LiveAgents::load(self.project).is_mid_turn(session);
        if is_at_work || session.checkout.head != before.new_head {
            return Ok(true);
        }
        let now = self.record_of(session, Vec::new())?.state();
        let later = LaterWork { repo: &repo, checkout: &session.checkout, before, now: &now };
        Ok(!later.keep(&|_| true)?.is_ok_and(|target| target.files == before.snapshot.files))
    }

    /// The session as it is, in the form in which this undo logs it.
    fn record_of(&self, session: &Session, paths: Vec<StoredPath>) -> Result<Record> {
        let project = self.project;
        let wanted = &self.entry.record;
        let mut now = if wanted.unfinished.is_some() {
            let kind = if wanted.kind == Kind::Undo { Kind::Restore } else { Kind::Undo };
            Record {
                new_head: wanted.snapshot.head.clone(),
                ..oplog::whole(project, kind, session, paths)?
            }
        } else {
            let kind = if wanted.kind == Kind::Restore { Kind::Undo } else { Kind::Restore };
            let contents = oplog::contents_of(project, session)?;
            Record::of(project, kind, session, contents.snapshot, contents.dirty.len())?
        };
        now.undoes = Some(self.entry.number);
        let repo = session.repo(project);
        repo.save_overwritten_files(&session.checkout, &mut now.snapshot, &wanted.snapshot)?;
        Ok(now)
    }

    fn describe(&self, session: &Session, plan: &Plan) -> Result<Restored> {
        let wanted = &self.entry.record;
        let checkout = &session.checkout;
        let mut restored =
            self.restored(session.name.clone(), checkout.branch.clone(), &checkout.path, false);
        restored.commits_taken_off = plan.later_commits;
        if wanted.kind.is_asked_for() || wanted.kind == Kind::Undo {
            // These operations leave out only untracked files, and never touch those.
            restored.left_out.retain(|path| !checkout.path.join(path).exists());
        }
        if self.keeps_later_work {
            let repo = self.project.repo.snapshot_objects()?;
            let edits = repo.changes(&wanted.snapshot.files, &plan.target.files)?;
            restored.later_edits = edits.iter().map(|change| lossy_path(&change.path)).collect();
            if !edits.is_empty()
                && let Some(head) = &plan.target.head
            {
                let dirty = repo.changes(head, &plan.target.files)?.len();
                restored.dirty_files = dirty + plan.now.snapshot.skipped.len();
            }
        }
        Ok(restored)
    }

    fn explain(&self, session: &Session, obstacle: Obstacle) -> Error {
        let name = &session.name;
        let checkout = &session.checkout;
        match obstacle {
            Obstacle::Edit(path) if !self.keeps_later_work => {
                Error::environment(format!("{} is in the way", checkout.path.join(path).display()))
                    .hint("move it away, and try again")
            }
            Obstacle::Edit(path) => {
                self.refusal(format!("{name} has later edits to {}", path.display()))
            }
            Obstacle::Operation => {
                let operation = checkout.operation_in_progress().unwrap_or("merge");
                self.refusal(format!("{name} has a later {operation} under way"))
            }
        }
    }

    fn refusal(&self, later_work: String) -> Error {
        let number = self.entry.number;
        Error::environment(format!("{later_work}, which undoing operation {number} would drop"))
            .hint(self.way_to_insist())
    }

    fn way_to_insist(&self) -> String {
        let number = self.entry.number;
        format!(
            "`git pcc undo {number}` saves the session as it is and goes back anyway; `git pcc log` lists other operations"
        )
    }

    fn check_nobody_works(&self, session: &Session) -> Result<()> {
        let name = &session.name;
        let presence = LiveAgents::load(self.project);
        if presence.is_mid_turn(session) {
            return Err(Error::environment(format!("{name} has an agent or a run at work"))
                .hint(format!("wait for it, or end it with `git pcc stop {name}`")));
        }
        session.require_unlocked_index()
    }

    fn check_branch(&self, session: &Session) -> Result<()> {
        let branch = self.entry.record.branch.as_ref().map(|(branch, _)| branch);
        if branch == session.checkout.branch.as_ref() {
            return Ok(());
        }
        let then = branch.map_or("a detached HEAD", String::as_str);
        Err(Error::environment(format!(
            "that snapshot is of {then}, which {} has left",
            session.name
        ))
        .hint(format!(
            "switch back to it, or take files with `git pcc show {} PATH`",
            self.entry.reference()
        )))
    }

    /// A snapshot that lacks git's own state can neither replace an unfinished operation nor bring one back.
    fn check_no_operation(&self, session: &Session) -> Result<()> {
        if let Some(operation) = session.checkout.operation_in_progress() {
            return Err(Error::environment(format!(
                "a {operation} is under way in {}",
                session.name
            ))
            .hint("finish or abort that first"));
        }
        if self.entry.record.branch.is_some() && self.entry.record.is_detached {
            return Err(Error::environment("that snapshot was taken in the middle of a rebase")
                .hint(format!(
                    "take files from it with `git pcc show {} PATH`",
                    self.entry.reference()
                )));
        }
        Ok(())
    }
}

/// Without a list, every path counts.
fn is_among(path: &Path, paths: Option<&[StoredPath]>) -> bool {
    paths.is_none_or(|paths| paths.iter().any(|it| **it == *path))
}
