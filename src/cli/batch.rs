//! `git pcc sandbox` with many tasks, attempts, a check or pull requests.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use pcc_agent::prompt;
use pcc_agent::tasks::{self, After, Listed};
use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, units};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_run::{Request, Task};
use pcc_workflow::batch::{Batch, Job, Report, Row, Rules, State};

use super::args::RunArgs;
use super::board::{self, verdict};
use super::output::{self, ACCENT, BOLD, Output, hanging, paint};
use super::sandbox::{self, agent_task, nothing_to_do, read_prompt, with_feed};
use super::table::{self, or_dash, plain};
use super::{Exit, detach, pulls, summary};

/// The jobs of a task file, in a batch that has `earlier` jobs before them.
fn jobs_of_file(project: &Project, args: &RunArgs, text: &str, earlier: usize) -> Result<Vec<Job>> {
    let file = tasks::parse(text)?;
    output::warn_all(&file.warnings);
    file.tasks.into_iter().map(|task| job_of(project, args, task, earlier)).collect()
}

fn job_of(project: &Project, args: &RunArgs, task: Listed, earlier: usize) -> Result<Job> {
    let after = match task.after {
        None => None,
        Some(After::Named(name)) => Some(name),
        Some(After::Open(place)) => Some((earlier + place + 1).to_string()),
        // The work of a ticked task is in its session if it still has one, and otherwise on the target.
        Some(After::Done(name)) => {
            let roster = Sessions::load(project)?;
            roster.all.iter().any(|it| it.name.as_str() == name).then_some(name)
        }
    };
    let mut job = Job {
        task: agent_task(&task.prompt, &args.common, false)?,
        name: None,
        after,
        line: task.line,
    };
    let name = task.name.as_deref().map(SessionName::parse).transpose();
    job.name = name.map_err(|error| job.locate(error))?;
    Ok(job)
}

/// Also returns the text that a detached process cannot read again.
fn jobs(project: &Project, args: &RunArgs) -> Result<(Vec<Job>, String)> {
    let given = &args.batch.tasks;
    let mut jobs = Vec::new();
    for (text, after) in &given.given {
        let mut task = tasks::from_argument(&prompt::from_bytes(text.as_bytes(), "a task")?)?;
        task.after = after.clone().map(After::Named).or(task.after);
        jobs.push(job_of(project, args, task, 0)?);
    }
    let text = match &args.batch.task_file {
        Some(_) if args.common.detach && detach::is_detached() => {
            Some(prompt::read(Path::new("-"))?)
        }
        Some(file) => Some(prompt::read_as("task", &project.find_file(file))?),
        None => read_prompt(project, &args.common)?,
    };
    let only_job = |task| Job { task, name: None, after: None, line: None };
    match &text {
        Some(text) if args.batch.task_file.is_some() => {
            jobs.extend(jobs_of_file(project, args, text, jobs.len())?);
        }
        Some(text) => jobs.push(only_job(agent_task(text, &args.common, false)?)),
        None if !args.command.is_empty() => {
            jobs.push(only_job(Task::Command(args.command.clone())))
        }
        None if jobs.is_empty() => return Err(nothing_to_do()),
        None => {}
    }
    if jobs.is_empty() {
        return Err(Error::usage("the task file has no open task")
            .hint("write one a line, or a Markdown list"));
    }
    let stem = args.name.as_ref().map(|it| it.to_string_lossy());
    let count = jobs.len();
    for (job, number) in jobs.iter_mut().zip(1..) {
        let name = stem
            .as_ref()
            .map(|stem| if count == 1 { stem.to_string() } else { format!("{stem}-{number}") });
        job.name = job.name.take().or(name.as_deref().map(SessionName::parse).transpose()?);
        job.after = job.after.take().or(given.all_after.clone());
    }
    Ok((jobs, text.unwrap_or_default()))
}

pub fn batch(project: Project, args: RunArgs, out: Output) -> Result<ExitCode> {
    let (jobs, text) = jobs(&project, &args)?;
    let detaches = args.common.detach;
    if detaches && !detach::is_detached() {
        return detach::start(&text);
    }
    let common = Request {
        base: args.base,
        dry_run: args.dry_run,
        ..sandbox::request(
            Task::Nothing,
            pcc_run::RunOptions { allow_model: args.allow_model, ..args.common.choices()? },
        )
    };
    let rules = Rules {
        attempts: args.batch.attempts,
        check: args.batch.check,
        retries: args.batch.retries.unwrap_or(0),
        max_concurrent: args.batch.max_concurrent,
        fail_fast: args.batch.fail_fast,
        pull_requests: args.batch.pr.then(|| pcc_workflow::publish::Options {
            includes_prompt: args.batch.include_prompt,
            includes_unpushed: args.batch.include_unpushed,
            ..Default::default()
        }),
    };
    let batch = with_feed(async |feed| Batch::plan(project, jobs, common, rules, feed).await)?;
    let outline = batch.outline();
    if detaches || args.dry_run {
        out.result(&outline, || {
            table(&outline.tasks)
                + if detaches {
                    "They go on in the background; see `git pcc sandbox list`.\n"
                } else {
                    ""
                }
        });
        if args.dry_run {
            return Ok(Exit::when(true));
        }
        detach::release();
    }
    let watcher = board::watcher(outline.tasks.iter().map(|it| &it.name));
    let report = with_feed(async |feed| batch.run(&watcher, feed).await)?;
    out.result(&report, || describe(&report));
    Ok(Exit::when(report.is_good()))
}

fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let after = row.after.as_ref().map(|name| format!("after {name}: ")).unwrap_or_default();
        [
            (BOLD, row.name.to_string()),
            verdict(row),
            or_dash((row.runs > 0).then(|| units::milliseconds(row.duration_ms))),
            or_dash(row.cost_usd.map(units::dollars)),
            or_dash((row.commit_count > 0).then(|| row.commit_count.to_string())),
            plain(after + &row.task),
        ]
    };
    table::render(
        ["NAME", "STATE", "TIME", "COST", "COMMITS", "TASK"],
        rows.iter().map(cells).collect(),
    )
}

pub fn describe(report: &Report) -> String {
    let mut text = table(&report.tasks);
    for row in &report.tasks {
        let mut details = row
            .reason
            .iter()
            .map(|reason| format!("  {}\n", hanging(reason, 2)))
            .collect::<String>();
        details.extend(row.check.iter().map(summary::check_output));
        details.extend(row.earlier_runs.iter().map(summary::kept_work));
        row.last_run.iter().for_each(|run| summary::cautions(&mut details, run));
        if !details.is_empty() {
            text += &format!("{}:\n{details}", paint(BOLD, &row.name));
        }
    }
    text += &pulls::describe(&report.published);
    let done = report.tasks.iter().filter(|it| it.state == State::Done).count();
    let cost = summary::cost(report.cost_usd, report.sandbox_cost_usd)
        .map(|cost| format!(", at a cost of {cost}"));
    text += &format!("{done} of {} done{}\n", report.tasks.len(), cost.unwrap_or_default());
    let chosen: Vec<_> = report.tasks.iter().filter(|it| it.is_chosen).collect();
    // A session keeps its own check, so only work without one needs the flag.
    let check = if chosen.iter().any(|it| it.check.is_some()) { "" } else { " --check COMMAND" };
    let compare = chosen
        .iter()
        .find_map(|it| it.attempt_of.as_ref())
        .map(|task| format!("git pcc compare {task}"));
    let land = match &chosen[..] {
        [] => None,
        [only] => Some(format!("git pcc land {}{check}", only.name)),
        _ => Some(format!("git pcc land --all{check}")),
    };
    let next =
        compare.into_iter().chain(land.filter(|_| report.published.pull_requests.is_empty()));
    text + &next
        .map(|command| format!("{} {command}\n", paint(ACCENT, "Next:")))
        .collect::<String>()
}
