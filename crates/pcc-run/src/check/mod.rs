//! Judges a commit by a list of commands, all of which must pass. Each runs in a sandbox of its own, from which
//! nothing comes back but the status and the output.

pub mod environment;
mod execute;
mod reads;

pub use environment::recorded_options;
pub use execute::{Execution, Finding};
pub use reads::FilesRead;

use pcc_core::error::{Error, Result};
use pcc_core::{CheckResult, Oid, Outcome, RunReport, config};
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{own_check, runs};
use pcc_store::{OwnCheck, Store};

use crate::events::EventSink;
use crate::request::{Request, RunOptions, Task};

/// How many failures on one tree confirm that it is bad, for a command that has always been reliable.
const FAILURES_TO_CONFIRM: u32 = 2;
/// The same for a command that has been seen to fail and then pass on one tree.
const FAILURES_TO_CONFIRM_IF_FLAKY: u32 = 4;
const REMEMBER_FLAKES_FOR: jiff::SignedDuration = jiff::SignedDuration::from_hours(7 * 24);

/// One command of a check, with the options that shape its sandbox.
#[derive(Clone)]
pub struct CheckStep {
    line: String,
    /// The line without any secret that the user's shell has put into it. Only this form is shown or stored.
    shown: String,
    request: Request,
}

impl CheckStep {
    fn new(
        project: &Project,
        line: &str,
        options: RunOptions,
        base_request: &Request,
    ) -> Result<Self> {
        if line.trim().is_empty() {
            return Err(Error::usage("the check is empty, and would pass anything")
                .hint("give --check a shell line"));
        }
        let options = RunOptions { run_budget: None, ..options };
        let request = Request {
            group: base_request.group.clone(),
            budget_id: base_request.budget_id.clone(),
            ..Request::new(Task::Check(line.to_owned()), options)
        };
        let mut shown = line.to_owned();
        if !base_request.options.grants.secrets.is_empty() {
            let granted = base_request
                .group
                .granted_access(&base_request.options.grants, &project.settings)?;
            shown = secrets::redactor_of(&granted.secrets).redact(line);
        }
        Ok(Self { line: line.to_owned(), shown, request })
    }

    /// Runs the command on a commit. A failed check is a result; an error means that the commit could not be judged.
    pub async fn run(
        &self,
        project: &Project,
        commit: &Oid,
        events: &EventSink,
    ) -> Result<CheckResult> {
        Ok(self.execute(project, commit, &Execution::default(), events).await?.result)
    }

    /// Does the same as [`Self::run`], for a caller that chooses how.
    pub async fn execute(
        &self,
        project: &Project,
        commit: &Oid,
        execution: &Execution,
        events: &EventSink,
    ) -> Result<Finding> {
        execute::run_check(project, self, commit, execution, events).await
    }

    /// The line as it may be shown.
    pub fn shown(&self) -> &str {
        &self.shown
    }

    /// Returns how many failures on one tree confirm that it is bad. That takes more if the command has lately both
    /// failed and passed on the same files, which the caller may know by `is_known_to_be_flaky`.
    pub fn failures_to_confirm(
        &self,
        project: &Project,
        is_known_to_be_flaky: bool,
    ) -> Result<u32> {
        let verdicts =
            Store::open(&project.state)?.verdicts_of(&self.shown, REMEMBER_FLAKES_FOR)?;
        let is_flaky = is_known_to_be_flaky || verdicts.iter().any(CheckResult::is_flaky);
        Ok(if is_flaky { FAILURES_TO_CONFIRM_IF_FLAKY } else { FAILURES_TO_CONFIRM })
    }

    /// Whether the other one runs the same line in the same kind of sandbox.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.line == other.line && self.request.options == other.request.options
    }
}

/// The commands that a commit must pass, in the order in which they run.
#[derive(Clone, Default)]
pub struct Checker {
    pub commands: Vec<CheckStep>,
}

impl Checker {
    /// Makes a check of these lines, whose sandboxes have the options of `base_request`.
    pub fn new(project: &Project, lines: &[String], base_request: &Request) -> Result<Self> {
        let mut checker = Self::default();
        checker.add(project, lines, &base_request.options, base_request)?;
        Ok(checker)
    }

    /// Makes a session's own check. It has the options that it was recorded with, overridden by those of
    /// `base_request`.
    pub fn for_own_check(
        project: &Project,
        own: &OwnCheck,
        base_request: &Request,
    ) -> Result<Self> {
        let mut checker = Self::default();
        for list in own.lists() {
            checker.add(
                project,
                &list.commands,
                &recorded_options(list, &base_request.options)?,
                base_request,
            )?;
        }
        Ok(checker)
    }

    /// Adds lines that apply to every session. They get none of its hosts or secrets, since they may come from a
    /// committed file. Unless a template is chosen, they get that of the session's runs.
    pub fn with_shared(
        mut self,
        project: &Project,
        lines: &[String],
        runs: &[RunReport],
        base_request: &Request,
    ) -> Result<Self> {
        let options = with_template_of(project, runs, &base_request.options);
        self.add(project, lines, &options, base_request)?;
        Ok(self)
    }

    /// Adds a step for each line. A line that is already there runs only once.
    fn add(
        &mut self,
        project: &Project,
        lines: &[String],
        options: &RunOptions,
        base_request: &Request,
    ) -> Result<()> {
        for line in lines {
            let step = CheckStep::new(project, line, options.clone(), base_request)?;
            match self.commands.iter_mut().find(|known| known.shown == step.shown) {
                // A line that was recorded has lost any secret that this one has.
                Some(known) => {
                    known.request.task = step.request.task;
                    known.line = step.line;
                }
                None => self.commands.push(step),
            }
        }
        Ok(())
    }

    /// Fails if a secret or a key that one of the commands needs is no longer there.
    pub fn read_secrets(&self, project: &Project) -> Result<()> {
        for CheckStep { request, .. } in &self.commands {
            request.group.granted_access(&request.options.grants, &project.settings)?;
        }
        Ok(())
    }

    /// The lines as they may be shown.
    pub fn lines(&self) -> Vec<String> {
        self.commands.iter().map(|command| command.shown.clone()).collect()
    }

    /// Returns the result of each command up to the first that fails, so the last one decides. An error means that the
    /// commit could not be judged.
    pub async fn run(
        &self,
        project: &Project,
        commit: &Oid,
        events: &EventSink,
    ) -> Result<Vec<CheckResult>> {
        let mut results: Vec<CheckResult> = Vec::new();
        for command in &self.commands {
            if results.last().is_some_and(|last| !last.passed) {
                break;
            }
            results.push(command.run(project, commit, events).await?);
        }
        Ok(results)
    }
}

/// Returns these options, with the template that the runs last had unless a flag or a setting names one.
pub fn with_template_of(project: &Project, runs: &[RunReport], options: &RunOptions) -> RunOptions {
    let chosen = project.settings.text(options.template.clone(), config::SANDBOX_TEMPLATE);
    let template = chosen.or_else(|| runs.iter().rev().find_map(|run| run.template.clone()));
    RunOptions { template, ..options.clone() }
}

/// Records what a session's own check made of one of its commits, with the session and with its last run.
pub fn record_verdict(project: &Project, session: &Session, check: &CheckResult) -> Result<()> {
    own_check::update(project, session, |own| own.verdict = Some(check.clone()))?;
    match runs::of_session(project, session)?.pop() {
        Some(run) if run.outcome != Outcome::Running => {
            Store::open(&project.state)?.save_run(&RunReport { check: Some(check.clone()), ..run })
        }
        _ => Ok(()),
    }
}
