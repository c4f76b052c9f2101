//! Explains the conflicts of a stopped merge, rebase, cherry-pick or stash pop, and resolves those that it is
//! told to. Everything is saved for `undo` before anything is written.
//!
//! - `inspect` reads the stopped operation and its unmerged files.
//! - `hunks` and `whole_file` explain one file's conflicts and suggest resolutions, in the types of `report`.
//! - `apply` picks suggestions and carries them out.
//! - [`question`] asks an agent for suggestions, [`history`] records how conflicts ended, and `upcoming` explains
//!   those of a forecast.

mod apply;
pub mod history;
mod hunks;
mod inspect;
pub mod question;
mod report;
mod upcoming;
mod whole_file;

use std::path::PathBuf;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_core::{RefName, StoredPath, lossy_path};
use pcc_store::Store;

use crate::oplog::{self, Kind};
use crate::project::Project;
use crate::state::ahead_behind;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::Transaction;
use crate::transaction::intent::Autostash;
use crate::transaction::snapshot;
use apply::{Picker, Plan};
use inspect::{StoppedCheckout, UnmergedFile};

pub use apply::{Choice, Chooser, Take};
pub use report::{Applied, File, Hunk, Report, Side, Suggestion, is_suggestion_id};
pub use upcoming::list_or_forecast;

#[derive(Clone)]
pub struct Request {
    /// The files or folders to look at, relative to the root of the worktree. If it is empty, all are meant.
    pub paths: Vec<PathBuf>,
    /// The ids of the suggestions to apply.
    pub ids: Vec<String>,
    pub take: Take,
    pub dry_run: bool,
    /// Whether git is to continue once nothing is unmerged.
    pub should_continue: bool,
    /// Whether the user is at a terminal.
    pub is_interactive: bool,
    /// The number of an operation that has saved the session already, and of which this request is a part.
    pub saved_as: Option<u64>,
}

impl Request {
    /// Returns a request that only lists the conflicts at these paths.
    pub fn listing(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            ids: Vec::new(),
            take: Take::Nothing,
            dry_run: false,
            should_continue: false,
            is_interactive: false,
            saved_as: None,
        }
    }
}

/// Lists the conflicts of the current folder's session, and resolves those that the request or the chooser picks.
pub fn conflicts(project: &Project, request: &Request, chooser: Option<Chooser>) -> Result<Report> {
    let mut report =
        Report { dry_run: request.dry_run, undo: request.saved_as, ..Report::default() };
    let resolved = resolve_and_continue(project, request, chooser, &mut report);

    // Even after a failure, the log must have what was changed until then.
    if let Some(number) = report.undo
        && let Err(error) = log_result(project, number)
    {
        let cause = error.with_next_step();
        report.warnings.push(format!("only `git pcc undo {number}` can take this back: {cause}"));
    }
    resolved?;
    Ok(report)
}

fn log_result(project: &Project, operation: u64) -> Result<()> {
    let sessions = Sessions::load(project)?;
    snapshot::record_result(project, operation, sessions.find(project, None)?)
}

/// Reads the conflicts, applies suggestions and has git continue, for as long as the request allows. The checkout is
/// read again after every change, so that the report ends with its final state.
fn resolve_and_continue(
    project: &Project,
    request: &Request,
    chooser: Option<Chooser>,
    report: &mut Report,
) -> Result<()> {
    let mut picker = Picker { take: request.take, ids: request.ids.clone(), chooser };
    // Suggestions are picked once each time that git stops.
    let mut has_picked = false;
    let mut continued_from = None;
    loop {
        let sessions = Sessions::load(project)?;
        let session = sessions.find(project, None)?;
        let repo = session.repo(project);
        let target = target_branch(project, session);
        let stopped = StoppedCheckout::load(project, &repo, &session.checkout, target.as_deref())?;
        let files = read_into_report(stopped.as_ref(), request, report)?;

        let writer = Writer { project, session, dry_run: request.dry_run };
        writer.record_open_conflicts(stopped.as_ref(), report);
        let Some(stopped) = stopped else { return refuse_unknown_ids(&picker) };

        if let Some(previous) = continued_from.take() {
            // A new conflict is no failure. Any other stop, such as for `edit` or `break`, is the user's turn.
            let has_new_conflicts = previous != stopped.in_progress && report.unmerged > 0;
            if !has_new_conflicts {
                return Ok(());
            }
            report.failure = None;
            has_picked = false;
        }

        if !has_picked {
            has_picked = true;
            let mut plans = Vec::new();
            for (file, explained) in files.iter().zip(&report.files) {
                plans.push(picker.plan(&stopped, report, file, explained.clone()));
            }
            plans.retain(|plan| !plan.picks.is_empty());
            refuse_unknown_ids(&picker)?;

            if !request.dry_run && !plans.is_empty() {
                writer.apply_plans(&stopped, &plans, report)?;
                add_plans_to_report(&plans, report);
                continue;
            }
            add_plans_to_report(&plans, report);
        }

        if !request.should_continue || request.dry_run || report.unmerged > 0 {
            return Ok(());
        }
        let Some(command) = stopped.in_progress.operation.command() else { return Ok(()) };
        let saved_as = writer.save_for_undo(&[], report)?;
        let continue_in_git =
            || repo.continue_operation(&session.checkout, command, request.is_interactive);
        report.failure = Autostash::around(project, session, saved_as, continue_in_git)?;
        report.continued += 1;
        continued_from = Some(stopped.in_progress);
    }
}

/// Returns the session's target, which is the likeliest branch for a stopped rebase to be onto.
fn target_branch(project: &Project, session: &Session) -> Option<RefName> {
    let branches = project.repo.branches().or_trace("cannot list the branches")?;
    ahead_behind::target(project, &branches, session)
}

/// Reads the requested files, and puts their explanations and the stopped operation into the report.
fn read_into_report(
    stopped: Option<&StoppedCheckout>,
    request: &Request,
    report: &mut Report,
) -> Result<Vec<UnmergedFile>> {
    let Some(stopped) = stopped else {
        report.files.clear();
        report.operation = None;
        report.ours = None;
        report.theirs = None;
        report.unmerged = 0;
        return Ok(Vec::new());
    };
    // A path that existed at first may be gone after a resolution, or at a later commit of a rebase.
    let is_first_reading = report.first_operation.is_none();
    if is_first_reading {
        stopped.refuse_unknown_paths(&request.paths)?;
    }
    let files = stopped.read_files_under(&request.paths)?;

    let [ours, theirs] = stopped.sides.clone();
    if is_first_reading {
        report.first_operation = Some((stopped.in_progress.operation, theirs.clone()));
    }
    report.files = in_parallel(&files, |file| stopped.explain(file));
    report.operation = Some(stopped.in_progress.operation);
    report.ours = Some(ours);
    report.theirs = Some(theirs);
    report.unmerged = stopped.unmerged.len();
    Ok(files)
}

fn add_plans_to_report(plans: &[Plan], report: &mut Report) {
    for plan in plans {
        for (hunk, suggestion) in &plan.picks {
            report.applied.push(Applied {
                path: plan.found.path.clone(),
                line: hunk.line,
                symbol: hunk.symbol.clone(),
                suggestion: suggestion.clone(),
            });
        }
        report.staged.extend(plan.staged().map(lossy_path));
        report.warnings.extend(plan.warning.clone());
    }
}

/// Fails if the picker was given an id that no suggestion has had.
fn refuse_unknown_ids(picker: &Picker) -> Result<()> {
    let Some(id) = picker.ids.first() else { return Ok(()) };
    let cause =
        format!("no file is named {id:?}, and no suggestion that can be applied has that id");
    let hint =
        "an id changes with its hunk, and a hunk takes one suggestion; see `git pcc conflicts`";
    Err(Error::usage(cause).hint(hint))
}

/// Makes the command's writes: to the history of conflicts, to the operation log, and to the checkout.
struct Writer<'a> {
    project: &'a Project,
    session: &'a Session,
    dry_run: bool,
}

impl Writer<'_> {
    /// Adds the report's conflicts to the history, and closes the recorded ones that are over. This is the only write
    /// of a command that merely lists conflicts.
    fn record_open_conflicts(&self, stopped: Option<&StoppedCheckout>, report: &mut Report) {
        if self.dry_run {
            return;
        }
        let recorded =
            history::record_open_conflicts(self.project, self.session, stopped, &report.files);
        warn_if_not_recorded(recorded, report);
    }

    /// Saves the session in the operation log, and returns the entry's number. That is done once for the whole
    /// command, since nobody can edit between its steps.
    fn save_for_undo(&self, plans: &[Plan], report: &mut Report) -> Result<u64> {
        if let Some(number) = report.undo {
            return Ok(number);
        }
        let paths =
            plans.iter().flat_map(Plan::paths).map(|path| StoredPath(path.to_owned())).collect();
        let transaction = Transaction::begin(self.project)?;
        let number = transaction.next_operation()?;
        let entry =
            oplog::capture_with_git_state(self.project, Kind::Resolve, self.session, paths)?;
        transaction.log(number, entry, &[])?;
        report.undo = Some(number);
        Ok(number)
    }

    /// Writes and stages the files as planned. Nothing is written if one of them has changed since it was read.
    fn apply_plans(
        &self,
        stopped: &StoppedCheckout,
        plans: &[Plan],
        report: &mut Report,
    ) -> Result<()> {
        let number = self.save_for_undo(plans, report)?;
        for plan in plans {
            plan.check_unchanged(stopped)?;
        }
        for plan in plans {
            plan.carry_out(stopped).map_err(|error| {
                error.hint(format!(
                    "correct that and run this again, or go back with `git pcc undo {number}`"
                ))
            })?;
        }

        let count = plans.iter().map(|plan| plan.picks.len()).sum();
        self.project.record_usage(pcc_store::usage::Event::ConflictsResolved { count });
        warn_if_not_recorded(self.record_applied(stopped, plans, number), report);
        Ok(())
    }

    fn record_applied(
        &self,
        stopped: &StoppedCheckout,
        plans: &[Plan],
        operation: u64,
    ) -> Result<()> {
        let mut records = Vec::new();
        for plan in plans {
            for (hunk, suggestion) in &plan.picks {
                let open =
                    history::open_record(self.project, self.session, stopped, &plan.found, hunk);
                records.push(history::applied_record(open, suggestion.strategy, operation));
            }
        }
        Store::open(&self.project.state)?.save_conflicts(&self.session.checkout.id, &records)
    }
}

/// Turns a failure to write the history into a warning, since it is no reason to fail the command.
fn warn_if_not_recorded(recorded: Result<()>, report: &mut Report) {
    if let Err(error) = recorded {
        let warning = format!("the history is not kept: {}", error.with_next_step());
        if !report.warnings.contains(&warning) {
            report.warnings.push(warning);
        }
    }
}
