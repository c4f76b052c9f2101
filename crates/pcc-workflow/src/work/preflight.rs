//! Finds out, before any agent is paid, whether agents can start at all, and whether each target passes its check.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, CheckResult, RefName, units};
use pcc_repo::backlog::{Backlog, Goal, Stage, Task, TaskSpec};
use pcc_repo::project::Project;
use pcc_run::check::Checker;
use pcc_run::prepare::{prepare, shared_budget_refusal};
use pcc_run::{EventSink, Request};

use crate::scheduler::run_and_confirm;
use crate::scheduler::terms::Terms;
use crate::{land, publish};

/// How many of its last lines are quoted from a check that cannot run.
const MAX_QUOTED_LINES: usize = 5;

pub struct Preflight<'a> {
    pub project: &'a Project,
    pub backlog: &'a Backlog,
    pub common: &'a Request,
    pub events: &'a EventSink,
}

impl Preflight<'_> {
    /// Returns the tasks that this process may come to work on.
    fn tasks(&self) -> impl Iterator<Item = &Task> + Clone {
        let is_due = |task: &&Task| {
            !self.backlog.is_withdrawn(task)
                && !task.is_of_a_batch()
                && *task.stage() != Stage::ToCleanUp
        };
        self.backlog.tasks().filter(is_due)
    }

    fn terms(&self, task: &Task) -> Result<Terms> {
        let budget = self.backlog.control.limits.as_ref().map(|limits| &limits.budget);
        Terms::of(self.project, task, self.common, budget)
    }

    /// Fails for what would stop every task, such as a missing key. A task with options of its own is judged by itself,
    /// once it starts.
    pub async fn require_agents_can_start(&self, slots: usize) -> Result<()> {
        let Self { project, events, .. } = *self;
        self.require_reachable_goals().await?;
        let to_run = self.tasks().filter(|task| task.stage().needs_an_agent());
        let count = to_run.clone().count();
        let Some(task) = to_run.clone().find(|task| task.spec.own_rules.options.is_null()) else {
            return Ok(());
        };
        let base = task.spec.target.as_ref().map(ToString::to_string);
        let request = Request { base, ..self.terms(task)?.request };
        // A spent budget only pauses the agents, and what is finished can still land.
        if shared_budget_refusal(project, &request, events).await?.is_some() {
            return Ok(());
        }

        let (prepared, provider) =
            prepare(&Arc::new(project.clone()), request, &mut Vec::new(), events).await?;
        for warning in project.settings.warnings().iter().chain(&prepared.warnings) {
            events.warn(warning);
        }
        let kind = provider.kind().name();
        events.note(format!(
            "{} to run, {} at a time, on {kind}: {}",
            units::count_noun(count, "task"),
            count.min(slots),
            provider.describe()
        ));
        for note in prepared.notes_before_start(project, kind, count) {
            events.note(note);
        }
        Ok(())
    }

    async fn require_reachable_goals(&self) -> Result<()> {
        let mut seen = Vec::new();
        for TaskSpec { name, goal, target, .. } in self.tasks().map(|task| &task.spec) {
            if seen.contains(&(goal, target)) {
                continue;
            }
            seen.push((goal, target));
            match (goal, target) {
                (Goal::Ready, _) | (Goal::Land, Some(_)) => {}
                (_, None) => {
                    return Err(Error::usage(format!(
                        "{name} has no target, since its batch began on a detached HEAD"
                    ))
                    .hint(format!(
                        "leave out --land and --pr, or run `git pcc task cancel {name}`"
                    )));
                }
                (Goal::PullRequest, _) => publish::check_access(self.project).await?,
                (Goal::LandAndPush, Some(target)) => {
                    land::require_upstream(
                        &self.project.repo,
                        &BranchName::from_short(target.short()),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Runs the check for all tasks on each of their targets. Returns a target that fails it, with that failure. It is an
    /// error if the check cannot run.
    pub async fn find_red_target(&self) -> Result<Option<(RefName, CheckResult)>> {
        let mut seen = Vec::new();
        for task in self.tasks() {
            let Some(target) = &task.spec.target else { continue };
            let key = (target, &task.spec.shared_rules);
            if seen.contains(&key) {
                continue;
            }
            // A task whose own secrets are missing is told so when it starts.
            let Ok(terms) = self.terms(task) else { continue };
            seen.push(key);
            if terms.shared_check.is_empty() && task.spec.goal.lands() && terms.check.is_empty() {
                self.events.warn(format!(
                    "nothing checks the work before it lands on {}; give --check COMMAND, or set land.check",
                    target.short()
                ));
            }
            if let Some(failure) = self.check(target, &terms).await? {
                return Ok(Some((target.clone(), failure)));
            }
        }
        Ok(None)
    }

    async fn check(&self, target: &RefName, terms: &Terms) -> Result<Option<CheckResult>> {
        let Self { project, events, .. } = *self;
        let Some(commit) = project.repo.resolve(target)? else { return Ok(None) };
        let whole_check = terms.checker(project)?;
        let shared_lines = Checker::new(project, &terms.shared_check, &terms.request)?.lines();
        for step in whole_check
            .commands
            .iter()
            .filter(|step| shared_lines.iter().any(|line| line == step.shown()))
        {
            events.note(format!("checking {} with `{}`", target.short(), step.shown()));
            let cannot_run = format!("the check `{}` cannot run", step.shown());
            let result = run_and_confirm(project, step, &commit, &self.common.cancellation, events)
                .await
                .map_err(|error| error.during(&cannot_run))?;
            if result.could_not_run() {
                let lines: Vec<_> = result.output.trim_end().lines().collect();
                let output = lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..].join("\n");
                return Err(Error::environment(format!("{cannot_run} on {}: {output}", target.short())).hint(
                    "correct the command, or give the sandbox its tools with --template; no agent was started",
                ));
            }
            if !result.passed {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}
