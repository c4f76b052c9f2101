//! Decides whether a session may land now. It only reads.

use pcc_core::{Outcome, RunReport};
use pcc_repo::backlog::Stage;
use pcc_repo::integration::approval;
use pcc_repo::state::blocked::{Blocked, Refusal};
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::work_state::{self, WorkState};
use pcc_repo::state::{own_check, runs};

use super::queue::Queue;

impl Queue<'_> {
    /// Refuses a session whose branch may be about to change.
    pub(super) fn require_at_rest(&self, session: &Session) -> Result<(), Refusal> {
        session.require_folder(self.project)?;
        let agents = LiveAgents::load(self.project);
        let name = &session.name;
        if let Some(run) = agents.unfinished_run(session) {
            return Err(if run.state == runs::State::Running {
                Blocked::Busy.because(
                    "its run is in progress",
                    format!("wait for it, or end it with `git pcc stop {name}`"),
                )
            } else {
                Blocked::RunNotCollected.because(
                    "the work of its last run has not been collected",
                    "run `git pcc cleanup` first",
                )
            });
        }
        if let Some(operation) = session.checkout.operation_in_progress() {
            return Err(Blocked::OperationInProgress.because(
                format!("a {operation} is in progress in it"),
                "see `git pcc conflicts` there",
            ));
        }
        if self.request.is_unattended() && agents.is_mid_turn(session) {
            return Err(Blocked::Busy.because(
                "its agent is in mid-turn",
                format!("`git pcc land {name}` lands its commits so far"),
            ));
        }
        Ok(())
    }

    /// What an interrupted run has left may pass a check and still be half a task, so it lands only by name.
    pub(super) fn require_finished(
        &self,
        sessions: &Sessions,
        session: &Session,
        runs: &[RunReport],
    ) -> Result<(), Refusal> {
        if self.is_named(sessions, session) {
            return Ok(());
        }
        // A repair that has reached the branch was complete, even if its supervisor was killed just then.
        if let Some(run) = work_state::failed_run(self.project, session, runs)
            && !(run.repair && run.outcome == Outcome::Recovered)
        {
            let subject = if runs.last() == Some(run) { "its last run" } else { "its task" };
            return Err(Blocked::UnfinishedWork.because(
                format!("{subject} {}", run.outcome.description()),
                format!("`git pcc land {}` lands it as it is", session.name),
            ));
        }
        if work_state::is_being_checked(&own_check::load(self.project, session)?) {
            return Err(Blocked::Busy.because(
                "its check is still running",
                "land it when `git pcc status` no longer shows it as checking",
            ));
        }
        self.require_finished_task(session)
    }

    /// A run can succeed and still leave its task unfinished, as when it ends on a question.
    fn require_finished_task(&self, session: &Session) -> Result<(), Refusal> {
        let Some(view) = &self.backlog else { return Ok(()) };
        let Some(task) = view.backlog.of_session(session) else { return Ok(()) };
        let name = &session.name;
        if task.needs_approval_to_land()
            && !approval::is_approved(self.project, &self.project.repo.branches()?, session)?
        {
            return Err(Blocked::UnfinishedWork.because(
                "its task needs your approval",
                format!("see `git pcc review {name}`; `git pcc land {name}` lands it without"),
            ));
        }
        let (blocked, cause) = match task.stage() {
            Stage::ToRun | Stage::ToCheck | Stage::ToFix if view.has_live_owner(task) => {
                (Blocked::Busy, "its task is still under way".to_owned())
            }
            Stage::NeedsYou(stop) if stop.retry_at.needs_an_agent() => {
                (Blocked::UnfinishedWork, format!("its task needs you: {}", stop.reason))
            }
            _ if !task.progress.instructions.is_empty() => {
                (Blocked::UnfinishedWork, "its agent has been given more to do".to_owned())
            }
            Stage::ToReview => (Blocked::UnfinishedWork, "its reviewer has not read it".to_owned()),
            Stage::Cancelled(_) => (Blocked::UnfinishedWork, "its task was cancelled".to_owned()),
            _ => return Ok(()),
        };
        let left_at = task.progress.commit.as_ref();
        if left_at.is_some_and(|commit| work_state::is_taken_further(self.project, session, commit))
        {
            return Ok(());
        }
        Err(blocked.because(cause, format!("`git pcc land {}` lands it as it is", session.name)))
    }

    /// Work that may not land as its own session's does not land inside another either, unless the user names that.
    /// `authors` are the other sessions that made some of this one's commits.
    pub(super) fn require_finished_authors(
        &self,
        sessions: &Sessions,
        session: &Session,
        authors: &[&Session],
    ) -> Result<(), Refusal> {
        if authors.is_empty() || self.is_named(sessions, session) {
            return Ok(());
        }
        let states = work_state::for_sessions(self.project, authors.iter().copied())?;
        for author in authors {
            let (blocked, problem) = match states.get(&author.name) {
                Some(WorkState::TaskFailed) => (Blocked::UnfinishedWork, "whose task failed"),
                Some(WorkState::CheckFailed) => (Blocked::UnfinishedWork, "which failed its check"),
                Some(WorkState::Checking) => (Blocked::Busy, "whose check is still running"),
                _ => continue,
            };
            return Err(blocked.because(
                format!("it holds commits of {}, {problem}", author.name),
                format!("`git pcc land {}` lands them with it", session.name),
            ));
        }
        Ok(())
    }

    /// Whether the user chose this very session, rather than all sessions or the best attempt at a task.
    pub(super) fn is_named(&self, sessions: &Sessions, session: &Session) -> bool {
        if self.request.is_unattended() {
            return false;
        }
        let names = &self.request.names;
        let mut named = names.iter().filter_map(|name| sessions.lookup(self.project, name));
        names.is_empty() || named.any(|other| other.name == session.name)
    }
}
