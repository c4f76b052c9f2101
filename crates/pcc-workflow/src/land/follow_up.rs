//! What follows the last landing: other attempts at landed tasks are archived, and idle sessions are rebased, once.
//! A failure here is only a warning, since the work has landed.

use pcc_core::SessionName;
use pcc_core::config::{self, SettingSource};
use pcc_core::error::Result;
use pcc_repo::coordination::{background, forecast};
use pcc_repo::hook_trust;
use pcc_repo::integration::rebase;
use pcc_repo::integration::user_hooks::Hooks;
use pcc_repo::session::remove;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::{RepoState, SessionView, own_check, work_state};

use super::Outcome;
use super::queue::Queue;

impl Queue<'_> {
    /// Removes the attempts whose task another attempt has landed. `undo` brings them back.
    pub(super) fn archive_other_attempts(&mut self) -> Result<()> {
        for session in &self.sessions.get(self.project)?.all {
            let Some(winner) = self.winner_over(session).cloned() else { continue };
            if let Some(item) =
                self.report.sessions.iter_mut().find(|item| item.name == session.name)
                && item.outcome != Outcome::Superseded
            {
                item.supersede(&winner);
            }
            match self.archive(session) {
                Ok(()) => self.report.archived.push(session.name.clone()),
                Err(reason) => self
                    .report
                    .warnings
                    .push(format!("{} was not archived: {reason}", session.name)),
            }
        }
        Ok(())
    }

    /// Returns the reason if the session stays.
    fn archive(&self, session: &Session) -> Result<(), String> {
        if session.is_current(self.project) {
            return Err("you are in it".to_owned());
        }
        let names = [session.name.to_string()];
        let request = remove::Request { names: &names, force: true, dry_run: self.request.dry_run };
        match remove::remove_in_operation(self.project, self.report.operation, &request) {
            Ok(_) => Ok(()),
            Err(error) => Err(error.with_next_step()),
        }
    }

    /// Rebases the idle sessions whose target has moved, and runs the user's post-merge hook.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        if self.request.dry_run {
            return Ok(());
        }
        let project = self.project;
        let state = RepoState::load(project)?;
        let mut names = Vec::new();
        for view in state.views().filter(|view| self.is_left_behind(&state, view)) {
            // A failed check belongs to the session's commit, and a rebase would replace that.
            let own_check = own_check::load(project, view.session)?;
            if work_state::failed_check(project, view.session, &own_check).is_none() {
                names.push(view.session.name.clone());
            }
        }
        self.rebase_idle(names)?;

        if state.agents().has_any_agent_or_run() {
            background::start_refresh_and_reap(project.repo.common_dir(), background::Urgency::Now);
        }
        self.run_post_merge_hook(state.sessions())
    }

    /// Whether a session is idle, has work to land, and is meant for a branch that this command has moved. That is
    /// a target, or the branch of a session that has been repaired.
    fn is_left_behind(&self, state: &RepoState, view: &SessionView) -> bool {
        let session = view.session;
        let Some(target) = &view.ahead_behind.target else { return false };
        // The backlog lands all night, and would rebase each session that waits for the user again and again.
        !self.request.is_for_backlog
            && session.was_created_by_git_pcc()
            && !view.ahead_behind.is_merged()
            && !state.agents().is_mid_turn(session)
            && self.winner_over(session).is_none()
            && self.landed.iter().all(|landed| landed.session.name != session.name)
            && self.has_moved_branch(target.short())
    }

    fn has_moved_branch(&self, name: &str) -> bool {
        let mut repairs = self.report.sessions.iter().filter_map(|item| item.fix.as_ref());
        self.landed.iter().any(|landed| landed.target_move.branch.as_str() == name)
            || repairs.any(|run| run.branch.as_str() == name)
    }

    /// Runs the hook once, if the branch of the home checkout has moved.
    fn run_post_merge_hook(&self, sessions: &Sessions) -> Result<()> {
        let Some(home) = self.project.repo.home_checkout() else { return Ok(()) };
        let home_session = sessions.all.iter().find(|session| session.checkout.path == home);
        let home_branch = home_session.and_then(|session| session.checkout.branch.as_ref());

        let landings = self.landed.iter().map(|landed| &landed.target_move);
        let mut moves = self.upstreams.fast_forwards.iter().chain(landings);
        match moves.find(|moved| Some(&moved.branch) == home_branch) {
            Some(first) => {
                Hooks { project: self.project, are_skipped: false }.run_post_merge(&first.from)
            }
            None => Ok(()),
        }
    }

    /// Rebases these sessions, except where that would hide a reason to stop them from a later landing.
    fn rebase_idle(&mut self, mut names: Vec<SessionName>) -> Result<()> {
        let breaking = self.sessions_with_unchecked_breaks(&names)?;
        names.retain(|name| !breaking.contains(name));
        if names.is_empty() {
            return Ok(());
        }
        let request = rebase::Request {
            names: names.iter().map(SessionName::to_string).collect(),
            part_of: self.report.operation,
            never_stops: true,
            ..Default::default()
        };
        let mut project = self.project.clone();
        if hook_trust::has_untrusted_work(&project) {
            // The rebase brings that work into the worktrees in which the hooks would run.
            project.repo = project.repo.without_hooks();
        }
        let report = rebase::rebase(&project, &request)?;
        self.report.operation = report.operation;
        let rebased = report
            .sessions
            .into_iter()
            .filter(|session| session.outcome == rebase::Outcome::Rebased);
        self.report.rebased.extend(rebased);
        Ok(())
    }

    /// Returns the sessions that the forecast says would break their target, and that have no check which would show
    /// it. Once such a session is rebased, nothing can tell the break from its own work.
    fn sessions_with_unchecked_breaks(&self, names: &[SessionName]) -> Result<Vec<SessionName>> {
        let project = self.project;
        // A variable, like `--check`, may be gone at the next landing.
        let (source, _) = project.settings.lookup(config::LAND_CHECK);
        let has_lasting_check = !matches!(source, SettingSource::Variable(_))
            && !own_check::shared_commands(project, &[]).is_empty();
        if has_lasting_check {
            return Ok(Vec::new());
        }

        let sessions = self.sessions.get(project)?;
        let mut unchecked = Vec::new();
        for session in names.iter().filter_map(|name| sessions.named(name)) {
            if own_check::load(project, session)?.commands().is_empty() {
                unchecked.push(session.name.clone());
            }
        }
        if unchecked.is_empty() {
            return Ok(unchecked);
        }

        let wanted: Vec<_> = unchecked.iter().map(SessionName::to_string).collect();
        let forecast = forecast::forecast(project, &wanted)?;
        unchecked.retain(|name| {
            forecast.breaks.iter().any(|found| match &found.between {
                [own, other] | [other, own] if own == name.as_str() => {
                    forecast.targets.contains(other)
                }
                _ => false,
            })
        });
        Ok(unchecked)
    }
}
