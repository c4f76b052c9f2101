//! Converts between a task's stored rules and the request for its sandboxes. A secret's value is never stored.

use pcc_core::config;
use pcc_core::error::{Context, Error, Result};
use pcc_core::units;
use pcc_repo::backlog::instructions::Instruction;
use pcc_repo::backlog::{Budget, Rules, Task, TaskWork};
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_run::check::Checker;
use pcc_run::request::Detected;
use pcc_run::{Request, RunOptions};

/// Returns the rules to store for these check lines and options.
pub fn to_rules(
    project: &Project,
    check: &[String],
    retries: Option<u32>,
    given: &Request,
) -> Result<Rules> {
    // An empty line is refused before it is stored.
    Checker::new(project, check, given)?;
    let granted = given.group.granted_access(&given.options.grants, &project.settings)?;
    Ok(Rules {
        check: check.iter().map(|line| secrets::conceal(line, &granted.secrets)).collect(),
        retries,
        options: to_stored(&given.options),
        allows_model: given.options.allow_model,
        ..Rules::default()
    })
}

/// The result is null if no option that can be stored is given.
fn to_stored(options: &RunOptions) -> serde_json::Value {
    let storable = RunOptions {
        grants: options.grants.rereadable(),
        budget: None,
        allow_model: false,
        ..options.clone()
    };
    if storable == RunOptions::default() {
        serde_json::Value::Null
    } else {
        serde_json::json!(storable)
    }
}

fn from_stored(options: &serde_json::Value) -> Result<Option<RunOptions>> {
    serde_json::from_value(options.clone()).context("the stored options of a task cannot be read")
}

/// Returns the options of the first rules, with what they lack from the second.
fn options_of(rules: &Rules, defaults: &Rules) -> Result<RunOptions> {
    Ok(match (from_stored(&rules.options)?, from_stored(&defaults.options)?) {
        (Some(own), Some(defaults)) => own.or(defaults),
        (own, defaults) => own.or(defaults).unwrap_or_default(),
    })
}

/// Returns the rules that `work` is given now, with what they lack from those that it was given before.
pub fn updated_rules(given: &Rules, earlier: &Rules) -> Result<Rules> {
    Ok(Rules {
        check: if given.check.is_empty() { earlier.check.clone() } else { given.check.clone() },
        retries: given.retries.or(earlier.retries),
        needs_approval: given.needs_approval.or(earlier.needs_approval),
        has_reviewer: given.has_reviewer.or(earlier.has_reviewer),
        options: if given.options == earlier.options {
            given.options.clone()
        } else {
            to_stored(&options_of(given, earlier)?)
        },
        ..Rules::default()
    })
}

/// What the sandboxes of one task are given.
pub struct Terms {
    /// The request for its first run, without a place for the session.
    pub request: Request,
    /// The request for a check that applies to all tasks, which gets none of this one's own hosts and secrets.
    pub shared_request: Request,
    /// The lines of its own check, and those that `work` was given.
    pub check: Vec<String>,
    /// The lines that `work` was given, or else those of `land.check`. The target should pass them without any task.
    pub shared_check: Vec<String>,
    /// Whether `work` was given those lines or has guessed them, as opposed to their being `land.check`.
    pub is_check_from_work: bool,
    /// The texts of the task's instructions, with their secrets.
    pub instructions: Vec<String>,
    /// The same for those that earlier runs were given.
    pub earlier_instructions: Vec<String>,
}

impl Terms {
    /// `common` has what all runs of this process share, and `budget` is that of `work`.
    pub fn of(
        project: &Project,
        task: &Task,
        common: &Request,
        budget: Option<&Budget>,
    ) -> Result<Self> {
        let spec = &task.spec;
        let budget = match (&spec.own_rules.batch_budget, budget) {
            (_, Some(shared)) if shared.usd.is_some() && !task.is_of_a_batch() => Some(shared),
            (own, shared) => own.as_ref().or(shared),
        };
        let detected =
            if task.is_of_a_batch() { Detected::default() } else { common.detected.clone() };
        let request_with = |options| Request {
            options: RunOptions { budget: budget.and_then(|budget| budget.usd), ..options },
            budget_id: budget.map(|budget| budget.id.clone()),
            ..common.clone()
        };
        let mut shared_request =
            request_with(from_stored(&spec.shared_rules.options)?.unwrap_or_default());
        let mut request = request_with(options_of(&spec.own_rules, &spec.shared_rules)?);

        let granted = common.group.granted_access(&request.options.grants, &project.settings)?;
        let reveal = |text: &String| secrets::reveal(text, &granted.secrets);
        request.task = match &spec.work {
            TaskWork::Prompt(prompt) => pcc_run::Task::Agent {
                prompt: reveal(prompt),
                title: spec.title.clone(),
                resume: false,
            },
            TaskWork::Command(words) => {
                let reveal_word = |word: &std::ffi::OsString| match word.to_str() {
                    Some(text) => reveal(&text.to_owned()).into(),
                    None => word.clone(),
                };
                pcc_run::Task::Command(words.iter().map(reveal_word).collect())
            }
        };
        request.options.allow_model = spec.own_rules.allows_model;
        request.task_name = Some(spec.name.clone());
        if !task.is_of_a_batch() {
            request.stall_timeout =
                Some(project.settings.value(None, config::AGENT_STALL_TIMEOUT)?);
        }
        // Attempts change the same code, so their claims would block each other.
        if spec.attempt_of.is_some() {
            request.tools = None;
        }

        if request.options.template.is_none() {
            request.options.template.clone_from(&detected.template);
            shared_request.options.template = detected.template;
        }

        let mut given_to_work: Vec<_> = spec.shared_rules.check.iter().map(reveal).collect();
        if given_to_work.is_empty() && spec.own_rules.check.is_empty() {
            given_to_work = detected.check;
        }
        let is_check_from_work = !given_to_work.is_empty();
        let mut check: Vec<_> = spec.own_rules.check.iter().map(reveal).collect();
        check.extend(given_to_work.iter().cloned());
        let shared_check = if task.is_of_a_batch() {
            Vec::new()
        } else {
            own_check::shared_commands(project, &given_to_work)
        };
        let texts = |list: &[Instruction]| list.iter().map(|words| reveal(&words.text)).collect();
        Ok(Self {
            request,
            shared_request,
            check,
            shared_check,
            is_check_from_work,
            instructions: texts(&task.progress.instructions),
            earlier_instructions: texts(&task.progress.earlier_instructions),
        })
    }

    /// Returns the whole check of the task.
    pub fn checker(&self, project: &Project) -> Result<Checker> {
        let own = Checker::new(project, &self.check, &self.request)?;
        let mut shared_request = self.shared_request.clone();
        shared_request.options.template =
            shared_request.options.template.or_else(|| self.request.options.template.clone());
        own.with_shared(project, &self.shared_check, &[], &shared_request)
    }

    /// Lowers the next run's budget to what is left of the task's own. It fails if nothing is.
    pub fn limit_to_what_is_left(&mut self, project: &Project, task: &Task) -> Result<()> {
        let Some(max_cost) = task.spec.own_rules.max_cost_usd else { return Ok(()) };
        let spent = units::total_cost([task.progress.cost_usd, task.progress.sandbox_cost_usd]);
        let left = max_cost - spent.unwrap_or(0.0);
        if left <= 0.0 {
            return Err(Error::environment(format!(
                "its budget of {} is used up",
                units::format_dollars(max_cost)
            ))
            .hint(format!(
                "go on with `git pcc sandbox resume {} --prompt TEXT`",
                task.spec.name
            )));
        }
        let options = &mut self.request.options;
        let run_budget = project.settings.explicit_value(options.run_budget, config::BUDGET_RUN)?;
        options.run_budget = Some(run_budget.map_or(left, |limit| limit.min(left)));
        Ok(())
    }
}
