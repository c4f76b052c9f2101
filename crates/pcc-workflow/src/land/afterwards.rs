//! What follows the landings: sessions that were set aside go back to their agents, other attempts are archived,
//! and idle sessions catch up. A failure here is a warning, since the work has landed.

use pcc_core::config::{self, Source};
use pcc_core::error::Result;
use pcc_core::{RunReport, SessionName};
use pcc_git::short_name;
use pcc_repo::coordination::{background, forecast};
use pcc_repo::integration::rebase;
use pcc_repo::notifications;
use pcc_repo::session::remove;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::merges::scan::MergeScan;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::{own_check, runs, work_state};
use pcc_store::{OwnCheck, Store};

use super::{Item, Outcome, Queue};

/// Of a check's output, in a message.
const TOLD_OUTPUT: usize = 1200;

/// A session that an agent in a sandbox is to mend.
pub struct FixRequest {
    pub at: usize,
    pub prompt: String,
    /// Oldest first.
    pub runs: Vec<RunReport>,
    pub own_check: OwnCheck,
}

const PCC_REBASE: &str = "git pcc rebase";

fn instruction(item: &Item, rebase_with: &str) -> String {
    let (command, step) = match &item.merge_command {
        Some(merge) => (merge.as_str(), "commit"),
        None => (rebase_with, "finish the rebase"),
    };
    let target = item.target.as_deref().unwrap_or_default();
    if let Some(check) = item.check.as_ref().filter(|_| item.outcome == Outcome::CheckFailed) {
        return format!(
            "This branch could not land: together with {target}, it fails the check `{}`. Run `{command}` unless the branch has {target} already, \
             make the check pass without undoing what {target} changed, and commit. The end of the check's output:\n\n",
            check.command
        );
    }
    if !item.breaks.is_empty() {
        return format!(
            "This branch could not land, because it would not work together with {target}: {}. Run `{command}`, resolve any conflicts so that the changes of both sides are kept, make the code fit, and commit.",
            item.breaks.iter().take(50).map(|it| it.sentence(None)).collect::<Vec<_>>().join(". ")
        );
    }
    let place = |it: &rebase::Conflict| {
        it.symbol.as_ref().map_or(it.path.clone(), |symbol| format!("{}::{symbol}", it.path))
    };
    let explanations = item.conflicts.iter().take(50).filter_map(rebase::Conflict::explanation);
    let details: String = explanations.map(|it| format!(" Note that {it}.")).collect();
    if item.conflicts.iter().any(rebase::Conflict::is_a_fault) {
        // git-pcc's own rebase refuses such a merge.
        let plain_rebase = format!("git rebase {target}");
        let command = if command == PCC_REBASE { &plain_rebase } else { command };
        return format!(
            "This branch could not land, although git sees no conflict with {target}.{details} Run `{command}`, correct that so that the changes of both sides are kept, and commit."
        );
    }
    format!(
        "This branch could not land: it conflicts with {target} in {}. Run `{command}`, resolve the conflicts so that the changes of both sides are kept, and {step}.{details}",
        item.conflicts.iter().take(50).map(place).collect::<Vec<_>>().join(", ")
    )
}

impl Queue<'_> {
    /// A session that has a living agent of its own gets a message. The rest are returned.
    pub fn send_back(&mut self) -> Result<Vec<FixRequest>> {
        let project = self.project;
        let roster = Sessions::load(self.project)?;
        let presence = LiveAgents::load(self.project);
        let mut errands = Vec::new();
        for at in 0..self.report.sessions.len() {
            let item = &self.report.sessions[at];
            let is_mendable = |it: &&Session| {
                matches!(item.outcome, Outcome::Conflict | Outcome::CheckFailed)
                    && self.winner_over(it).is_none()
            };
            let Some(session) = roster.named(&item.name).filter(is_mendable) else { continue };
            let output = item.check.as_ref().map_or("", |check| &check.output);
            if presence.living(session).next().is_some() || session.own_branch().is_none() {
                let end =
                    &output[output.ceil_char_boundary(output.len().saturating_sub(TOLD_OUTPUT))..];
                let text = (instruction(item, PCC_REBASE) + end).replace('\n', " ");
                notifications::post(
                    &Store::open(&project.state)?,
                    session,
                    &uuid::Uuid::new_v4().to_string(),
                    notifications::Kind::Rebase,
                    None,
                    &text,
                )?;
            } else {
                let prompt = instruction(
                    item,
                    &format!(
                        "git rebase --reapply-cherry-picks {}",
                        item.target.as_deref().unwrap_or_default()
                    ),
                ) + output;
                errands.push(FixRequest {
                    at,
                    prompt,
                    runs: runs::of_session(project, session)?,
                    own_check: own_check::load(project, session)?,
                });
                // A sandbox has no structural merge.
                self.rebase(vec![session.name.clone()])?;
            }
            self.report.sessions[at].sent_back = true;
        }
        Ok(errands)
    }

    /// The sessions that the forecast says would break their target, and that have no check which would show it.
    /// Once such a session is rebased, nothing can tell the break from its own work.
    fn with_unchecked_breaks(&self, names: &[SessionName]) -> Result<Vec<SessionName>> {
        // A variable, like `--check`, may be gone at the next landing.
        let source = self.project.settings.lookup(config::LAND_CHECK).0;
        if !matches!(source, Source::Variable(_))
            && !own_check::shared_commands(self.project, &[]).is_empty()
        {
            return Ok(Vec::new());
        }
        let roster = Sessions::load(self.project)?;
        let mut unchecked = Vec::new();
        for session in names.iter().filter_map(|name| roster.named(name)) {
            if own_check::load(self.project, session)?.commands().is_empty() {
                unchecked.push(session.name.clone());
            }
        }
        if unchecked.is_empty() {
            return Ok(unchecked);
        }
        let wanted: Vec<_> = unchecked.iter().map(SessionName::to_string).collect();
        let forecast = forecast::forecast(self.project, &wanted)?;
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

    /// Rebases those of the sessions for which that hides no reason to stop them from a later landing.
    fn rebase(&mut self, mut names: Vec<SessionName>) -> Result<()> {
        let breaking = self.with_unchecked_breaks(&names)?;
        names.retain(|name| !breaking.contains(name));
        if !names.is_empty() {
            let names = names.iter().map(SessionName::to_string).collect();
            let done = rebase::rebase(
                self.project,
                &rebase::Request {
                    names,
                    part_of: self.report.operation,
                    never_stops: true,
                    ..Default::default()
                },
            )?;
            self.report.operation = done.operation;
            self.report.rebased.extend(
                done.sessions.into_iter().filter(|it| it.outcome == rebase::Outcome::Rebased),
            );
        }
        Ok(())
    }

    pub(super) fn archive_other_attempts(&mut self) -> Result<()> {
        for session in &Sessions::load(self.project)?.all {
            let Some(winner) = self.winner_over(session).cloned() else { continue };
            let item = self.report.sessions.iter_mut().find(|it| it.name == session.name);
            item.filter(|it| it.outcome != Outcome::Superseded)
                .into_iter()
                .for_each(|item| Self::supersede(item, &winner));
            let obstacle = match () {
                () if session.is_current(self.project) => Some("you are in it".to_owned()),
                () if self.report.rebased.iter().any(|it| it.name == session.name) => {
                    Some("it was sent back to its agent".to_owned())
                }
                () => remove::remove_in(
                    self.project,
                    self.report.operation,
                    &[session.name.to_string()],
                    true,
                    self.request.dry_run,
                )
                .err()
                .map(|it| it.sentence()),
            };
            match obstacle {
                None => self.report.archived.push(session.name.clone()),
                Some(why) => {
                    self.report.warnings.push(format!("{} was not archived: {why}", session.name))
                }
            }
        }
        Ok(())
    }

    pub(super) fn catch_up(&mut self) -> Result<()> {
        if self.request.dry_run {
            return Ok(());
        }
        let project = self.project;
        let roster = Sessions::load(self.project)?;
        let presence = LiveAgents::load(self.project);
        let survey = MergeScan::take(project, &roster.all, None)?;
        let has_moved =
            |target: &String| self.landed.iter().any(|it| it.moves.branch == short_name(target));
        let behind = roster.all.iter().zip(&survey.ahead_behind).filter(|(it, standing)| {
            let is_idle =
                it.is_ours() && !presence.is_mid_turn(it) && self.winner_over(it).is_none();
            let is_new_here = self.report.rebased.iter().all(|done| done.name != it.name)
                && self.landed.iter().all(|done| done.session.name != it.name);
            is_idle
                && is_new_here
                && !standing.is_merged()
                && standing.target.as_ref().is_some_and(has_moved)
        });
        let mut names = Vec::new();
        for (session, _) in behind {
            // A failed check belongs to the session's commit, and a rebase would replace that.
            let own = own_check::load(project, session)?;
            if work_state::failed_check(project, session, &own).is_none() {
                names.push(session.name.clone());
            }
        }
        self.rebase(names)?;
        if presence.has_anyone() {
            background::wake_and_forget(project.repo.common_dir(), background::Urgency::Now);
        }
        let home = project.repo.home_checkout();
        let at_home = roster
            .all
            .iter()
            .find(|it| Some(&it.checkout.path) == home.as_ref())
            .and_then(|it| it.checkout.branch.as_ref());
        let mut moves = self.fast_forwards.iter().chain(self.landed.iter().map(|it| &it.moves));
        let first = moves.find(|it| Some(&it.branch) == at_home);
        first.map_or(Ok(()), |it| project.repo.run_post_merge_hook(&it.from))
    }
}
