//! Restores an existing session to an earlier snapshot, after saving it as it is. While git is still stopped where
//! conflicts were resolved, only the files that the resolution wrote are restored.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, StoredPath, lossy_path, units};
use pcc_git::{ConcurrentEdits, Repo, Snapshot};

use super::later_work::{LaterWork, LaterWorkError};
use super::{EntryUndo, Method, Restored, concurrent_edit_warnings};
use crate::integration::conflicts::history;
use crate::merging::text::clean_line_merge;
use crate::oplog::{self, BranchMove, Kind, Record, SessionState, other_branches};
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::Session;
use crate::transaction::intent::{Intent, Restoring};

/// How a session is to be restored.
pub(super) struct RestorePlan {
    /// The session as it is, which is logged first.
    now: Record,
    /// The index and files that the session gets.
    target: Snapshot,
    /// The only paths that are restored, if git is still stopped where the operation found it.
    only_paths: Option<Vec<StoredPath>>,
    /// How many commits have been made since the operation.
    later_commits: usize,
}

impl EntryUndo<'_> {
    /// Plans the restore. It fails if the session cannot be restored, or if that would drop later work which is to be
    /// kept.
    pub(super) fn plan_restore(&self, session: &Session) -> Result<RestorePlan> {
        let wanted = &self.entry.record;
        let checkout = &session.checkout;
        let name = &session.name;
        let repo = session.repo(self.project);

        session.require_folder(self.project)?;
        let only_paths = self.paths_if_still_stopped(&repo, session);
        if only_paths.is_none() {
            self.require_idle(session)?;
        }
        if wanted.unfinished.is_none() {
            self.require_no_operation_in_progress(session)?;
        }
        self.require_same_branch(session)?;

        let mut now = self.capture_session(session, only_paths.clone().unwrap_or_default())?;
        let state_now = now.state();
        let store = repo.snapshot_objects()?;
        let later_work = LaterWork { repo: &store, checkout, before: wanted, now: &state_now };
        if self.keeps_later_work
            && !later_work.is_operation_result_known()
            && now.snapshot != wanted.snapshot
        {
            let number = self.entry.number;
            return Err(Error::environment(format!(
                "the log does not say how operation {number} left {name}, so undoing it might drop later work"
            ))
            .hint(self.undo_anyway_hint()));
        }
        let later_commits = later_work.count_commits()?;
        if self.keeps_later_work && later_commits > 0 {
            let commits = units::count_noun(later_commits, "later commit");
            return Err(self.would_drop_error(format!("{name} has {commits}")));
        }

        if only_paths.is_none() {
            now.other_branches = other_branches::moves_back(self.project, wanted)?;
        }
        self.require_other_branches_can_move(&now)?;

        let is_included =
            |path: &Path| only_paths.as_deref().is_none_or(|paths| contains_path(paths, path));
        let target = if self.keeps_later_work {
            later_work.undo_keeping_edits(&is_included)
        } else if only_paths.is_some() {
            later_work.undo_dropping_edits(&is_included)
        } else {
            Ok(wanted.snapshot.clone())
        };
        let target = target.map_err(|error| self.explain_later_work(session, error))?;
        if let Some(path) = repo.unsaved_file_in_the_way(&checkout.path, &now.snapshot, &target)? {
            return Err(Error::environment(format!(
                "{} is ignored now, and would be overwritten",
                checkout.path.join(path).display()
            ))
            .hint("move it away, and try again"));
        }

        now.after = Some(SessionState { snapshot: target.clone(), ..wanted.state() });
        Ok(RestorePlan { now, target, only_paths, later_commits })
    }

    /// Restores the session. Returns its report, and the other branches that were moved.
    pub(super) fn restore(&self, session: &Session) -> Result<(Restored, Vec<BranchMove>)> {
        let Self { project, entry, transaction, .. } = *self;
        let checkout = &session.checkout;
        let repo = session.repo(project);
        let plan = self.plan_restore(session)?;
        let mut restored = self.describe_plan(session, &plan)?;
        let Some(operation) = self.operation else {
            return Ok((restored, plan.now.other_branches));
        };

        let ignored_before = repo.ignored_files(&checkout.path)?;
        let intent = Intent::Restoring(Restoring {
            saved: oplog::session_reference(operation, &session.name),
            wanted: entry.reference(),
        });
        let edits = transaction.with_intent(intent, || {
            transaction.log(operation, plan.now.clone(), &[])?;
            self.apply_plan(&repo, session, &plan)
        })?;

        restored.warnings.extend(concurrent_edit_warnings(&edits, &entry.reference()));
        if entry.record.unfinished.is_some()
            && let Err(error) = history::record_undone(project, entry.number)
        {
            restored.warnings.push(error.with_next_step());
        }
        restored.warnings.extend(unignored_file_warnings(&repo, &checkout.path, &ignored_before)?);
        Ok((restored, plan.now.other_branches))
    }

    /// Whether the session has other commits or other uncommitted work than the operation left it with, or has an
    /// agent that is about to change it.
    pub(super) fn has_changed_since(&self, session: &Session) -> Result<bool> {
        let before = &self.entry.record;
        let repo = session.repo(self.project).snapshot_objects()?;
        session.require_folder(self.project)?;
        let is_mid_turn = LiveAgents::load(self.project).is_mid_turn(session);
        if is_mid_turn || session.checkout.head != before.new_head {
            return Ok(true);
        }

        let now = self.capture_session(session, Vec::new())?.state();
        let later_work = LaterWork { repo: &repo, checkout: &session.checkout, before, now: &now };
        match later_work.undo_keeping_edits(&|_| true) {
            Ok(target) => Ok(target.files != before.snapshot.files),
            Err(LaterWorkError::ConflictingEdit(_) | LaterWorkError::LaterOperation) => Ok(true),
            Err(LaterWorkError::Failed(error)) => Err(error),
        }
    }

    /// Returns the paths that the operation changed, if git is still stopped at the same step of its merge or rebase.
    fn paths_if_still_stopped(&self, repo: &Repo, session: &Session) -> Option<Vec<StoredPath>> {
        let wanted = &self.entry.record;
        let unfinished = wanted.unfinished.as_ref()?;
        let is_still_stopped = !unfinished.paths.is_empty()
            && session.checkout.head == wanted.snapshot.head
            && repo.in_progress_op(&session.checkout, &[]) == unfinished.stop;
        if is_still_stopped { Some(unfinished.paths.clone()) } else { None }
    }

    /// Changes the session as planned. Returns the files that someone saved meanwhile.
    fn apply_plan(
        &self,
        repo: &Repo,
        session: &Session,
        plan: &RestorePlan,
    ) -> Result<ConcurrentEdits> {
        let RestorePlan { now, target, only_paths, .. } = plan;
        let wanted = Record { snapshot: target.clone(), ..self.entry.record.clone() };
        let (Some(unfinished), Some(paths)) = (&wanted.unfinished, only_paths) else {
            return self.transaction.restore_session(session, now, now.tip(), &wanted);
        };

        let checkout = &session.checkout;
        let is_included = |path: &Path| contains_path(paths, path);
        repo.clear_conflicts(checkout, &now.snapshot, is_included)?;
        let edits = repo.restore_snapshot(checkout, &now.snapshot, target, clean_line_merge)?;
        repo.restore_stages(checkout, &unfinished.sequencer, is_included)?;
        Ok(edits)
    }

    /// Returns the session as it is, in the form in which this undo logs it.
    fn capture_session(&self, session: &Session, paths: Vec<StoredPath>) -> Result<Record> {
        let project = self.project;
        let wanted = &self.entry.record;
        let mut now = if wanted.unfinished.is_some() {
            let kind = if wanted.kind == Kind::Undo { Kind::Restore } else { Kind::Undo };
            Record {
                new_head: wanted.snapshot.head.clone(),
                ..oplog::capture_with_git_state(project, kind, session, paths)?
            }
        } else {
            let kind = if wanted.kind == Kind::Restore { Kind::Undo } else { Kind::Restore };
            let contents = oplog::capture_files(project, session)?;
            Record::for_session(project, kind, session, contents.snapshot, contents.dirty.len())?
        };
        now.undoes = Some(self.entry.number);

        let repo = session.repo(project);
        repo.save_overwritten_files(&session.checkout, &mut now.snapshot, &wanted.snapshot)?;
        Ok(now)
    }

    fn describe_plan(&self, session: &Session, plan: &RestorePlan) -> Result<Restored> {
        let wanted = &self.entry.record;
        let checkout = &session.checkout;
        let mut restored = self.session_report(
            session.name.clone(),
            checkout.branch.clone(),
            &checkout.path,
            Method::Restore,
        );
        restored.commits_taken_off = plan.later_commits;
        if wanted.kind.is_explicitly_requested() || wanted.kind == Kind::Undo {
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
                let dirty_files = repo.changes(head, &plan.target.files)?.len();
                restored.dirty_files = dirty_files + plan.now.snapshot.skipped.len();
            }
        }
        Ok(restored)
    }

    fn explain_later_work(&self, session: &Session, error: LaterWorkError) -> Error {
        let name = &session.name;
        let checkout = &session.checkout;
        match error {
            LaterWorkError::ConflictingEdit(path) if !self.keeps_later_work => {
                Error::environment(format!("{} is in the way", checkout.path.join(path).display()))
                    .hint("move it away, and try again")
            }
            LaterWorkError::ConflictingEdit(path) => {
                self.would_drop_error(format!("{name} has later edits to {}", path.display()))
            }
            LaterWorkError::LaterOperation => {
                let operation = checkout.operation_in_progress().unwrap_or("merge");
                self.would_drop_error(format!("{name} has a later {operation} in progress"))
            }
            LaterWorkError::Failed(error) => error,
        }
    }

    fn would_drop_error(&self, later_work: String) -> Error {
        let number = self.entry.number;
        Error::environment(format!("{later_work}, which undoing operation {number} would drop"))
            .hint(self.undo_anyway_hint())
    }

    fn undo_anyway_hint(&self) -> String {
        let number = self.entry.number;
        format!(
            "`git pcc undo {number}` saves the session as it is and goes back anyway; `git pcc log` lists other operations"
        )
    }

    /// Refuses to change files while an agent, a run or another git command is using them.
    fn require_idle(&self, session: &Session) -> Result<()> {
        let name = &session.name;
        if LiveAgents::load(self.project).is_mid_turn(session) {
            return Err(Error::environment(format!("{name} has an agent or a run at work"))
                .hint(format!("wait for it, or end it with `git pcc stop {name}`")));
        }
        session.require_unlocked_index()
    }

    fn require_same_branch(&self, session: &Session) -> Result<()> {
        let saved_branch = self.entry.record.branch_name();
        if saved_branch == session.checkout.branch.as_ref() {
            return Ok(());
        }
        let saved_branch = saved_branch.map_or("a detached HEAD", BranchName::as_str);
        let name = &session.name;
        let reference = self.entry.reference();
        Err(Error::environment(format!(
            "that snapshot is of {saved_branch}, which {name} has left"
        ))
        .hint(format!("switch back to it, or take files with `git pcc show {reference} PATH`")))
    }

    /// A snapshot that lacks git's own state can neither replace a merge or rebase in progress nor bring one back.
    fn require_no_operation_in_progress(&self, session: &Session) -> Result<()> {
        if let Some(operation) = session.checkout.operation_in_progress() {
            let name = &session.name;
            return Err(Error::environment(format!("a {operation} is in progress in {name}"))
                .hint("finish or abort that first"));
        }
        let record = &self.entry.record;
        if record.branch.is_some() && record.is_detached {
            let reference = self.entry.reference();
            return Err(Error::environment("that snapshot was taken in the middle of a rebase")
                .hint(format!("take files from it with `git pcc show {reference} PATH`")));
        }
        Ok(())
    }

    /// Refuses if a branch that has to move back with the session is checked out, or has later commits to keep.
    fn require_other_branches_can_move(&self, now: &Record) -> Result<()> {
        let wanted = &self.entry.record;
        for branch_move in &now.other_branches {
            other_branches::require_not_checked_out(self.project, &branch_move.branch)?;
            if self.keeps_later_work
                && other_branches::has_later_commits(self.project, branch_move, wanted, now)?
            {
                let branch = &branch_move.branch;
                return Err(self.would_drop_error(format!("{branch} has later commits")));
            }
        }
        Ok(())
    }
}

/// Warns of the paths that were ignored before the restore, and that the restored ignore rules no longer cover.
fn unignored_file_warnings(
    repo: &Repo,
    worktree: &Path,
    ignored_before: &[PathBuf],
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if ignored_before.is_empty() {
        return Ok(warnings);
    }
    let untracked = repo.untracked_files(worktree)?;
    for path in ignored_before {
        if untracked.iter().any(|file| file.starts_with(path)) {
            let path = path.display();
            warnings
                .push(format!("{path} is no longer ignored, so the next snapshot will hold it"));
        }
    }
    Ok(warnings)
}

fn contains_path(paths: &[StoredPath], wanted: &Path) -> bool {
    paths.iter().any(|path| **path == *wanted)
}
