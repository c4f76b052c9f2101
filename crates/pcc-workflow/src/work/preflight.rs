//! Finds out, before any agent is paid, whether agents can start at all, and whether each target passes its check.

use std::sync::Arc;

use pcc_core::config::{self, SettingSource};
use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, CheckResult, RefName, units};
use pcc_repo::backlog::{Backlog, Goal, Stage, Task, TaskSpec};
use pcc_repo::hook_trust;
use pcc_repo::project::Project;
use pcc_run::check::Checker;
use pcc_run::prepare::{prepare, shared_budget_refusal};
use pcc_run::request::Detected;
use pcc_run::templates::{DETECTED, DETECTED_PLAIN};
use pcc_run::{EventSink, Request, environment};

use crate::init::fallback::try_with_fallback;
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

    /// Finds what stands in for an environment and a check that nothing sets, as `init` would.
    pub async fn detect(&self) -> Result<Detected> {
        let Self { project, events, .. } = *self;
        let mut detected = Detected::default();
        let all_terms = self.tasks().filter_map(|task| self.terms(task).ok());
        let mut has_unchecked_task = false;
        let mut without_template = None;
        for terms in all_terms {
            has_unchecked_task |= terms.check.is_empty() && terms.shared_check.is_empty();
            if terms.request.options.template.is_none() {
                without_template.get_or_insert(terms.shared_request);
            }
        }
        let detection = environment::detect(project)?;
        let sources = units::format_short_list(&detection.sources);

        let is_check_unset =
            project.settings.lookup(config::LAND_CHECK).0 == SettingSource::Default;
        if is_check_unset && has_unchecked_task && !detection.check.is_empty() {
            events.note(format!("no check is set, so it is `{}`", detection.check.join("` and `")));
            detected.check = detection.check.clone();
        }
        if let Some(request) = without_template
            && environment::is_unset(project)
            && !detection.template.is_empty()
            && let Some(commit) = environment::trusted_commit(project)?
        {
            events.note(format!("sandboxes get what {sources} asks for; `git pcc init` shows that and writes it down"));
            if let Some(dockerfile) = &detection.template.dockerfile {
                events.warn(format!(
                    "{} is not used, since only `git pcc init` builds it",
                    dockerfile.path
                ));
            }
            let set_up = async |name: &&str| {
                let mut request = request.clone();
                request.options.template = Some((*name).to_owned());
                let checker = Checker::new(project, &["true".to_owned()], &request)?;
                let results = checker.run(project, &commit, events).await?;
                Ok(results.into_iter().find(|result| !result.passed))
            };
            let plain =
                if detection.without_dev_container.is_some() { Some(DETECTED_PLAIN) } else { None };
            let trial = try_with_fallback(DETECTED, plain, events, set_up).await;
            match trial.setup_problem() {
                None => detected.template = Some(trial.environment.to_owned()),
                // It is only a guess, and the check on the target shows whether the tasks can do without it.
                Some(problem) => events.warn(format!("going on without that, since {problem}")),
            }
        }
        Ok(detected)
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
                (Goal::PullRequest, _) => {
                    if hook_trust::has_untrusted_work(self.project) {
                        hook_trust::require_safe_unattended_pushes(self.project)?;
                    }
                    publish::check_access(self.project).await?;
                }
                (Goal::LandAndPush, Some(target)) => {
                    hook_trust::require_safe_unattended_pushes(self.project)?;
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
            if result.failed_in_setup {
                let cause = result.detail.unwrap_or_default();
                return Err(Error::environment(format!(
                    "{cannot_run} on {}: {cause}",
                    target.short()
                ))
                .hint("`git pcc init` shows the set-up's output; no agent was started"));
            }
            if result.could_not_run() {
                let lines: Vec<_> = result.output.trim_end().lines().collect();
                let output = lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..].join("\n");
                return Err(Error::environment(format!("{cannot_run} on {}: {output}", target.short())).hint(
                    "correct the command, or give the sandbox its tools with `git pcc init`; no agent was started",
                ));
            }
            if !result.passed {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}
