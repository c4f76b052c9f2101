//! Takes tasks that have passed their check to their goal: lands them, and removes the landed sessions.

use std::collections::HashMap;
use std::sync::PoisonError;

use pcc_core::SessionName;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::units;
use pcc_repo::backlog::results::{LandingEnd, StepEnd};
use pcc_repo::backlog::{Goal, RedTarget, Task};
use pcc_repo::session::remove::{self, Obstacle};
use pcc_repo::state::blocked::Blocked;
use pcc_repo::state::sessions::Session;
use pcc_run::EventSink;

use super::review::lacks_approval;
use super::{Assignment, StepResult};
use crate::land::driver::{self, LandingTask};
use crate::land::{self, Item, Outcome};

impl Assignment {
    /// Puts the tasks through the landing queue, which never accepts files that need `--trust`.
    pub(super) async fn land(&self, events: &EventSink) -> Result<Vec<StepResult>> {
        let mut results = Vec::new();
        let mut tasks = HashMap::new();
        let mut shared_terms = None;
        for task in &self.tasks {
            let prepare = || {
                let terms = self.terms(task)?;
                let session = self.existing_session(task)?;
                if lacks_approval(&self.project, task, &session)? {
                    return Ok(None);
                }
                self.record_check(&session, &terms, None)?;
                Ok::<_, Error>(Some((session, terms)))
            };
            match prepare() {
                Ok(Some((session, terms))) => {
                    tasks.insert(
                        session.name.clone(),
                        self.landing_task(task, session, &terms.request.task),
                    );
                    shared_terms = Some(terms);
                }
                Ok(None) => results.push(StepResult::new(task, StepEnd::NotApproved)),
                Err(error) => {
                    results.push(StepResult::new(task, StepEnd::Obstacle(error.with_next_step())))
                }
            }
        }
        let Some(terms) = shared_terms else { return Ok(results) };

        let spec = &self.tasks[0].spec;
        let request = land::Request {
            names: tasks.keys().map(ToString::to_string).collect(),
            push: spec.goal == Goal::LandAndPush,
            is_for_backlog: true,
            ..land::Request::default()
        };
        let options = driver::Options {
            // Without lines from `work`, the landing reads `land.check` from the target itself.
            check: if terms.is_check_from_work { terms.shared_check } else { Vec::new() },
            fix: true,
            tasks,
            ..driver::Options::new(terms.shared_request)
        };
        let mut report = driver::land(&self.project, &request, &options, events).await?;

        let mut warnings = warnings_by_session(&mut report);
        for task in &self.tasks {
            if let Some(item) =
                report.sessions.iter().find(|item| Some(&item.name) == task.session())
            {
                let warnings = warnings.remove(&item.name).unwrap_or_default();
                results.push(self.result_of(task, item, &report, warnings)?);
            }
        }
        Ok(results)
    }

    fn landing_task(&self, task: &Task, session: Session, work: &pcc_run::Task) -> LandingTask {
        let project = self.project.clone();
        let backlog = self.backlog.clone();
        let id = task.id;
        let is_withdrawn = move || {
            let mut backlog = backlog.lock().unwrap_or_else(PoisonError::into_inner);
            let is_read = backlog.refresh().or_log("cannot read the backlog").is_some();
            backlog.take_new_history();
            let is_held_back = |task: &Task| {
                backlog.is_withdrawn(task)
                    || task.has_new_instructions()
                    || lacks_approval(&project, task, &session).or_log("cannot read an approval")
                        != Some(false)
            };
            !is_read || backlog.get(id).is_none_or(is_held_back)
        };
        LandingTask {
            prompt: work.prompt().map(str::to_owned),
            repairs: task.progress.repairs.clone(),
            is_withdrawn: Box::new(is_withdrawn),
        }
    }

    fn result_of(
        &self,
        task: &Task,
        item: &Item,
        report: &land::Report,
        mut warnings: Vec<String>,
    ) -> Result<StepResult> {
        let reason = item.reason.clone().unwrap_or_default();
        let planned_repair = item.planned_repair.as_deref().cloned();
        let red_target =
            report.red_targets.iter().find(|red| Some(&red.branch) == item.target.as_ref());
        let end = match (item.outcome, item.blocked, &planned_repair, red_target) {
            (Outcome::Landed | Outcome::NothingToLand, ..) => {
                let target_tip =
                    || item.target.as_ref().map(|target| self.project.repo.branch_tip(target));
                let commit = match &item.commit {
                    Some(commit) => commit.clone(),
                    None => {
                        warnings.push("its target had all of its changes already".to_owned());
                        let tip = target_tip().transpose()?.flatten();
                        tip.ok_or_else(|| Error::environment("its target is gone"))?
                    }
                };
                LandingEnd::Landed { commit, operation: report.operation }
            }
            (_, _, Some(plan), _) => {
                LandingEnd::NeedsRepair { reason, paths: plan.subject.conflicted_paths.clone() }
            }
            (_, Some(Blocked::TargetRed), _, Some(red)) => LandingEnd::TargetRed(RedTarget {
                target: red.branch.to_ref(),
                commit: red.check.commit.clone(),
                command: red.check.command.clone(),
            }),
            (_, Some(Blocked::Interrupted), ..) => {
                return Ok(StepResult::new(task, StepEnd::Nothing));
            }
            (_, Some(blocked), ..) if !needs_a_decision(blocked) => {
                return Ok(StepResult::new(
                    task,
                    StepEnd::Obstacle(format!("it cannot land: {reason}")),
                ));
            }
            _ => LandingEnd::NeedsUser(format!("it cannot land: {reason}")),
        };
        let end = StepEnd::Landing { end, history: item.repair_history.clone() };
        Ok(StepResult { planned_repair, warnings, ..StepResult::new(task, end) })
    }

    /// Removes a landed session as a part of its landing, so that one `undo` brings back both. A session that has got
    /// further work, or that someone is in, stays.
    pub(super) fn clean_up(&self, task: &Task) -> StepResult {
        // It returns the ignored paths that were deleted for good.
        let remove = || {
            let Some(session) = self.session(task)? else { return Ok(Vec::new()) };
            let names = [session.name.to_string()];
            let request = remove::Request { names: &names, force: false, dry_run: false };
            let report = remove::remove_in_operation(
                &self.project,
                task.progress.landing_operation,
                &request,
            )?;
            match report.refused.first().and_then(|refused| refused.obstacles.first()) {
                None => Ok(report
                    .removed
                    .into_iter()
                    .flat_map(|removed| removed.ignored_deleted)
                    .collect()),
                Some(Obstacle::Locked { .. }) => Err(Error::environment("its worktree is locked")),
                Some(_) => Err(Error::environment("it has work that has not landed")
                    .hint(format!("see `git pcc diff {}`", session.name))),
            }
        };
        let warning = match remove() {
            Ok(deleted) if deleted.is_empty() => None,
            Ok(deleted) => Some(format!(
                "caches or build output were deleted with its session: {}",
                units::format_short_list(&deleted)
            )),
            Err(error) => Some(format!("its session stays: {}", error.with_next_step())),
        };
        StepResult {
            warnings: Vec::from_iter(warning),
            ..StepResult::new(task, StepEnd::CleanedUp)
        }
    }
}

/// Whether trying again is of no use until the user has looked at the session.
fn needs_a_decision(blocked: Blocked) -> bool {
    matches!(
        blocked,
        Blocked::NeedsTrust
            | Blocked::UnfinishedWork
            | Blocked::WeakensTests
            | Blocked::OperationInProgress
    )
}

/// Gives each of a landing's warnings to the session that it begins with, or else to the first, so that it is stored.
fn warnings_by_session(report: &mut land::Report) -> HashMap<SessionName, Vec<String>> {
    let mut by_session: HashMap<_, Vec<_>> = HashMap::new();
    for warning in report.warnings.drain(..).chain(report.push_error.take()) {
        let subject = warning.strip_prefix("the agent of ").unwrap_or(&warning).split(' ').next();
        let named = report.sessions.iter().find(|item| Some(item.name.as_str()) == subject);
        if let Some(item) = named.or(report.sessions.first()) {
            by_session.entry(item.name.clone()).or_default().push(warning);
        }
    }
    by_session
}
