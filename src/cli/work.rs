//! `git pcc work`, which works through the backlog.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_repo::backlog::Goal;
use pcc_repo::backlog::view::{self, Row, State};
use pcc_repo::project::Project;
use pcc_workflow::detached::Spawner;
use pcc_workflow::task_list::{TaskFile, TaskList};
use pcc_workflow::work::{Report, Work, WorkRequest};

use super::args::WorkArgs;
use super::board::Board;
use super::live::{Live, Streams};
use super::output::{ACCENT, BAD, Output, hanging, paint};
use super::sandbox::with_events_async;
use super::{Exit, summary, task_table};
use crate::mcp::serve_sandbox;

pub fn work(dir: &Path, args: WorkArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let file = args.task_file.map(|path| TaskFile::read(&project, &path)).transpose()?;
    let request = WorkRequest {
        tasks: file.map(|file| TaskList { file: Some(file), ..TaskList::default() }),
        goal: match (args.land, args.push, args.pr) {
            (true, true, _) => Some(Goal::LandAndPush),
            (true, false, _) => Some(Goal::Land),
            (false, _, true) => Some(Goal::PullRequest),
            (false, _, false) => None,
        },
        check: args.check,
        retries: args.retries,
        review: args.review.to_rules(),
        max_concurrent: args.max_concurrent,
        options: args.options.into_run_options()?,
    };

    let report = if args.detach {
        let mut live = Live::new(Streams::Stderr);
        Spawner::for_command_line(&project.dir)?.start_work(request, move |entry| {
            live.show(entry);
        })?
    } else {
        work_here(project, request)?
    };

    if report.backlog.tasks.is_empty() {
        out.result(&report, String::new);
        out.advise("No tasks. Add one with `git pcc task add TEXT`, or give --task-file FILE.");
    } else if report.ended_at.is_none() {
        let backlog = since_it_began(&report);
        out.result(&report, || {
            task_table::table(&backlog.tasks)
                + "The work goes on in the background; see `git pcc task list`.\n"
        });
    } else {
        out.result(&report, || describe(&report));
    }
    Ok(Exit::when(report.ended_at.is_none() || report.is_good()))
}

/// Works in this process, and shows what happens.
pub fn work_here(project: Project, request: WorkRequest) -> Result<Report> {
    let work = with_events_async(async |events| {
        Work::begin(project, request, serve_sandbox, events).await
    })?;
    let board = Board::for_backlog(work.open_task_names());
    with_events_async(async |events| work.run(&board.watcher(), events).await)
}

/// Leaves out the tasks that were closed before this work began, unless there are no others.
fn since_it_began(report: &Report) -> view::Report {
    let is_current = |row: &Row| {
        !matches!(row.state, State::Landed | State::Cancelled) || row.updated_at >= report.since
    };
    let current = report.backlog.only(is_current);
    if current.tasks.is_empty() { report.backlog.clone() } else { current }
}

/// Renders the report with which `work` ends.
pub fn describe(report: &Report) -> String {
    let backlog = since_it_began(report);
    let text = task_table::describe(&backlog);
    let Some(check) = &report.failed_check else { return text + &task_table::next_steps(&backlog) };
    text + &format!(
        "{} it fails the check `{}` without any task: {}\n{}{} fix the target or correct the check, and run `git pcc work` again\n",
        paint(BAD, "Nothing was started, since the target is red:"),
        escape_line(&check.command),
        hanging(check.detail.as_deref().unwrap_or_default(), 2),
        summary::check_output(check),
        paint(ACCENT, "Next:"),
    )
}
