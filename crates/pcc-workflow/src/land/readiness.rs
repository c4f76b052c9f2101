//! Decides whether a session may land now. It only reads.

use pcc_core::RunReport;
use pcc_core::error::{Error, Result};
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::work_state::{self, WorkState};
use pcc_repo::state::{own_check, runs};

use super::Queue;

impl Queue<'_> {
    pub(super) fn check_at_rest(&self, session: &Session) -> Result<()> {
        session.require_folder(self.project)?;
        let presence = LiveAgents::load(self.project);
        let name = &session.name;
        let (cause, hint) = match (
            presence.run(session).map(|run| run.state),
            session.checkout.operation_in_progress(),
        ) {
            (Some(runs::State::Running), _) => (
                "its run is under way".to_owned(),
                format!("wait for it, or end it with `git pcc stop {name}`"),
            ),
            (Some(_), _) => (
                "the work of its last run has not been collected".to_owned(),
                "run `git pcc cleanup` first".to_owned(),
            ),
            (_, Some(operation)) => (
                format!("a {operation} is under way in it"),
                "see `git pcc conflicts` there".to_owned(),
            ),
            _ if self.request.all && presence.is_mid_turn(session) => (
                "its agent is in mid-turn".to_owned(),
                format!("`git pcc land {name}` lands its commits so far"),
            ),
            _ => return Ok(()),
        };
        Err(Error::environment(cause).hint(hint))
    }

    /// What a run left when it was cut short may pass a check and still be half a task, so it lands only by name.
    pub(super) fn check_finished(&self, session: &Session, runs: &[RunReport]) -> Result<()> {
        if self.is_named(session)? {
            return Ok(());
        }
        let name = &session.name;
        if let Some(run) = work_state::failed_run(self.project, session, runs) {
            let which = if runs.last() == Some(run) { "its last run" } else { "its task" };
            return Err(Error::environment(format!("{which} {}", run.outcome.words()))
                .hint(format!("`git pcc land {name}` lands it as it is")));
        }
        if work_state::is_being_checked(&own_check::load(self.project, session)?) {
            return Err(Error::environment("its check is still running")
                .hint("land it when `git pcc status` no longer shows it as checking"));
        }
        Ok(())
    }

    /// Work that may not land as its own session's does not land inside another either, unless the user names that.
    pub(super) fn check_borrowed_work(
        &self,
        session: &Session,
        authors: &[&Session],
    ) -> Result<()> {
        if authors.is_empty() || self.is_named(session)? {
            return Ok(());
        }
        let states = work_state::of_all(self.project, authors.iter().copied())?;
        for author in authors {
            let why = match states.get(&author.name) {
                Some(WorkState::TaskFailed) => "whose task failed",
                Some(WorkState::CheckFailed) => "which failed its check",
                Some(WorkState::Checking) => "whose check is still running",
                _ => continue,
            };
            return Err(Error::environment(format!("it holds commits of {}, {why}", author.name))
                .hint(format!("`git pcc land {}` lands them with it", session.name)));
        }
        Ok(())
    }

    /// Whether the user chose this very session, rather than all sessions or the best attempt at a task.
    pub(super) fn is_named(&self, session: &Session) -> Result<bool> {
        if self.request.all || self.request.names.is_empty() {
            return Ok(!self.request.all);
        }
        let roster = Sessions::load(self.project)?;
        let mut named = self.request.names.iter().filter_map(|it| roster.lookup(self.project, it));
        Ok(named.any(|it| it.name == session.name))
    }
}
