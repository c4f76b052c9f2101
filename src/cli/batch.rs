//! `git pcc sandbox` with many tasks, attempts, a check or pull requests.

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use pcc_agent::prompt;
use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::project::Project;
use pcc_run::RunOptions;
use pcc_workflow::batch::{BatchRequest, Plan, PullRequestRules, Report, Row, Rules, State};
use pcc_workflow::detached::Spawner;
use pcc_workflow::run_request::Work;
use pcc_workflow::task_list::{TaskArgument, TaskFile, TaskList};

use super::args::RunArgs;
use super::board::Board;
use super::live::{Live, Streams};
use super::output::{ACCENT, BOLD, Output, hanging, paint};
use super::sandbox::{read_prompt, with_events_async};
use super::table::{self, number, or_dash, plain};
use super::{Exit, board, pulls, summary};
use crate::mcp::serve_sandbox;

pub fn batch(project: Project, args: RunArgs, out: Output) -> Result<ExitCode> {
    let detaches = args.common.detach;
    let request = read_request(&project, args)?;

    if detaches {
        let mut live = Live::new(Streams::Stderr);
        let outline =
            Spawner::for_command_line(&project.dir)?.start_batch(request, move |entry| {
                live.show(entry);
            })?;
        out.result(&outline, || {
            table(&outline.tasks) + "They go on in the background; see `git pcc task list`.\n"
        });
        return Ok(Exit::when(true));
    }

    let Plan { outline, batch } =
        with_events_async(async |events| request.plan(project, serve_sandbox, events).await)?;
    let Some(batch) = batch else {
        out.result(&outline, || table(&outline.tasks));
        return Ok(Exit::when(true));
    };

    let board = Board::for_batch(outline.tasks.iter().map(|row| &row.name));
    let report = with_events_async(async |events| {
        batch.run(&board.watcher(), &|row| board.end(row), events).await
    })?;
    out.result(&report, || describe(&report));
    Ok(Exit::when(report.is_good()))
}

/// Reads the flags and the files that they name. A file may be a pipe that only this process can read.
fn read_request(project: &Project, args: RunArgs) -> Result<BatchRequest> {
    let flags = args.batch;
    let mut task_arguments = Vec::new();
    for task in flags.tasks.given {
        let text = prompt::from_bytes(task.text.as_bytes(), "a task")?;
        task_arguments.push(TaskArgument { text, after: task.after });
    }
    let file = flags.task_file.map(|path| TaskFile::read(project, &path)).transpose()?;
    let prompt = read_prompt(project, &args.common, false)?;

    let pull_request_rules = PullRequestRules {
        includes_prompt: flags.include_prompt,
        includes_unpushed: flags.include_unpushed,
    };
    Ok(BatchRequest {
        tasks: TaskList {
            issues: Vec::new(),
            arguments: task_arguments,
            file,
            single: prompt.unwrap_or(Work::Command(args.command)),
            name: args.name.map(|name| name.to_string_lossy().into_owned()),
            default_after: flags.tasks.all_after.into_iter().collect(),
            touches: Vec::new(),
            base: args.base,
        },
        dry_run: args.dry_run,
        options: RunOptions { allow_model: args.allow_model, ..args.common.into_run_options()? },
        rules: Rules {
            attempts: flags.attempts,
            check: flags.check,
            retries: flags.retries,
            max_concurrent: flags.max_concurrent,
            fail_fast: flags.fail_fast,
            pull_requests: if flags.pr { Some(pull_request_rules) } else { None },
        },
    })
}

fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let after = row.after.as_ref().map(|name| format!("after {name}: ")).unwrap_or_default();
        let time =
            if row.runs > 0 { Some(units::format_milliseconds(row.duration_ms)) } else { None };
        [
            (BOLD, row.name.to_string()),
            board::state_cell(row),
            or_dash(time),
            or_dash(row.cost_usd.map(units::format_dollars)),
            number(row.commit_count),
            plain(after + &row.task),
        ]
    };
    table::render(
        ["NAME", "STATE", "TIME", "COST", "COMMITS", "TASK"],
        rows.iter().map(cells).collect(),
    )
}

fn describe(report: &Report) -> String {
    let mut text = table(&report.tasks);
    for row in &report.tasks {
        let details = details(row);
        if !details.is_empty() {
            text += &format!("{}:\n{details}", paint(BOLD, &row.name));
        }
    }
    text += &pulls::describe(&report.published);

    let done = report.tasks.iter().filter(|row| row.state == State::Done).count();
    let cost = summary::cost_clause(report.cost_usd, report.sandbox_cost_usd);
    text += &format!("{done} of {} done{cost}\n", report.tasks.len());

    for command in next_commands(report) {
        text += &format!("{} {command}\n", paint(ACCENT, "Next:"));
    }
    text
}

/// Renders what the user should know about one session beyond its row. It is empty if there is nothing.
fn details(row: &Row) -> String {
    let mut text = String::new();
    if let Some(reason) = &row.reason {
        text += &format!("  {}\n", hanging(reason, 2));
    }
    if let Some(check) = &row.check {
        text += &summary::check_output(check);
    }
    for run in &row.earlier_runs {
        text += &summary::kept_work(run);
    }
    if let Some(run) = &row.last_run {
        text += &summary::cautions(run);
    }
    text
}

fn next_commands(report: &Report) -> Vec<String> {
    let chosen: Vec<&Row> = report.tasks.iter().filter(|row| row.is_chosen).collect();
    let mut commands = Vec::new();
    if let Some(task) = chosen.iter().find_map(|row| row.attempt_of.as_ref()) {
        commands.push(format!("git pcc compare {task}"));
    }

    if report.published.pull_requests.is_empty() {
        // A session keeps its own check, so only work without one needs the flag.
        let check =
            if chosen.iter().any(|row| row.check.is_some()) { "" } else { " --check COMMAND" };
        match &chosen[..] {
            [] => {}
            [only] => commands.push(format!("git pcc land {}{check}", only.name)),
            _ => commands.push(format!("git pcc land --all{check}")),
        }
    }
    commands
}
