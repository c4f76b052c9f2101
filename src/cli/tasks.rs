//! `git pcc task`, which adds, shows, cancels, retries, pauses and resumes the tasks of the backlog.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use pcc_agent::prompt;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::escape_line;
use pcc_core::units;
use pcc_repo::backlog::commands::{Command, Selection};
use pcc_repo::backlog::view::{Details, Report, View};
use pcc_repo::project::Project;
use pcc_workflow::task_list::{TaskArgument, TaskFile, TaskList};
use pcc_workflow::tasks::{self, AddRequest};
use serde_json::json;

use super::args::{AddTaskArgs, TaskCommand};
use super::output::{BAD, BOLD, DIM, GOOD, Output, hanging, paint, words};
use super::sandbox::{with_events, with_events_async};
use super::{Exit, summary, task_table, work};

pub fn dispatch(dir: &Path, command: TaskCommand, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    match command {
        TaskCommand::Add(args) => add(&project, *args, out)?,
        TaskCommand::List { all } => list(&project, all, out)?,
        TaskCommand::Show { name } => {
            let details = View::load(&project)?.details(&name)?;
            out.result(&json!({ "tasks": [&details] }), || describe_task(&details));
        }
        TaskCommand::Cancel(args) => change(&project, Command::Cancel, &args.names, out)?,
        TaskCommand::Retry(args) => change(&project, Command::Retry, &args.names, out)?,
        TaskCommand::Pause(args) => change(&project, Command::Pause, &args.names, out)?,
        TaskCommand::Resume(args) => change(&project, Command::Resume, &args.names, out)?,
        TaskCommand::Report => {
            let report = pcc_workflow::work::last_report(&project)?.ok_or_else(|| {
                Error::usage("`git pcc work` has not ended here yet")
                    .hint("see `git pcc task list`")
            })?;
            if let Some(time) = report.ended_at {
                out.advise(format!(
                    "`git pcc work` ended {} ago.",
                    units::format_age(time, project.now())
                ));
            }
            out.result(&report, || work::describe(&report));
        }
    }
    Ok(Exit::when(true))
}

fn add(project: &Project, args: AddTaskArgs, out: Output) -> Result<()> {
    let text = args.text.map(|text| prompt::from_bytes(text.as_bytes(), "the task")).transpose()?;
    let mut issues = Vec::new();
    if !args.issue.is_empty() || !args.label.is_empty() {
        issues = with_events_async(async |events| {
            pcc_workflow::issues::fetch(project, &args.issue, &args.label, events).await
        })?;
        if issues.is_empty() {
            out.result(&Report::default(), || "Added 0 tasks\n".to_owned());
            return Ok(());
        }
    }
    let request = AddRequest {
        list: TaskList {
            issues,
            arguments: text.map(|text| TaskArgument { text, after: None }).into_iter().collect(),
            file: args.file.map(|path| TaskFile::read(project, &path)).transpose()?,
            name: args.name,
            default_after: args.after,
            touches: args.touches,
            base: args.base,
            ..TaskList::default()
        },
        check: args.check,
        retries: args.retries,
        review: args.review.to_rules(),
        options: args.options.into_run_options()?,
    };
    let added = with_events(|events| tasks::add(project, request, events))?;
    out.result(&added.report, || {
        let known = added.report.tasks.len() - added.new_count;
        let rest =
            if known > 0 { format!("; the backlog had {known} already") } else { String::new() };
        let verb = if project.agent.is_some() { "Proposed" } else { "Added" };
        let new = units::count_noun(added.new_count, "task");
        task_table::table(&added.report.tasks) + &format!("{verb} {new}{rest}\n")
    });
    Ok(())
}

fn list(project: &Project, all: bool, out: Output) -> Result<()> {
    let view = View::load(project)?;
    let report = if all { view.report(|_| true) } else { view.recent() };
    if report.tasks.is_empty() && report.paused.is_none() {
        out.result(&report, String::new);
        out.advise("No tasks. Add one with `git pcc task add TEXT`, or many with `git pcc work --task-file FILE`.");
    } else {
        out.result(&report, || task_table::describe(&report) + &task_table::next_steps(&report));
    }
    Ok(())
}

fn change(project: &Project, command: Command, names: &[String], out: Output) -> Result<()> {
    let selection = if names.is_empty() { Selection::All } else { Selection::Named(names) };
    let report: Report = with_events(|events| tasks::command(project, command, selection, events))?;
    out.result(&report, || {
        let headline = match command {
            Command::Pause if names.is_empty() => "The backlog is paused.\n",
            Command::Resume if names.is_empty() => "The backlog is not paused any more.\n",
            _ if report.tasks.is_empty() => "There is no such task.\n",
            _ => "",
        };
        let next = match command {
            Command::Retry | Command::Resume => task_table::next_steps(&report),
            Command::Cancel | Command::Pause => String::new(),
        };
        task_table::table(&report.tasks) + headline + &next
    });
    Ok(())
}

fn describe_task(details: &Details) -> String {
    let row = &details.row;
    let mut text = format!(
        "{} {}",
        paint(BOLD, &row.name),
        paint(task_table::state_style(row.state), row.state.label())
    );
    if !row.state.needs_the_user()
        && let Some(reason) = &row.reason
    {
        text += &format!(": {}", hanging(reason, 2));
    }
    text += &format!("\n{}\n    {}\n\n", task_table::details(row), hanging(&details.prompt, 4));

    let list = |items: Vec<String>| if items.is_empty() { None } else { Some(items.join(", ")) };
    let cost = summary::cost_clause(row.cost_usd, row.sandbox_cost_usd);
    let runs = list(details.run_ids.iter().map(ToString::to_string).collect());
    let facts = [
        ("Goal", Some(words(row.goal))),
        ("Issue", row.issue.clone()),
        ("Target", row.target.clone()),
        ("After", list(row.after.iter().map(ToString::to_string).collect())),
        ("Touches", list(row.touches.clone())),
        ("Session", row.session.as_ref().map(ToString::to_string)),
        ("Commit", row.commit.as_ref().map(|commit| commit.short().to_owned())),
        ("Runs", runs.map(|ids| ids + &cost)),
    ];
    for (label, value) in facts {
        if let Some(value) = value {
            text += &format!("{} {}\n", paint(DIM, format!("{label:<8}")), escape_line(&value));
        }
    }
    if let Some(check) = &details.check {
        let verdict = if check.passed { paint(GOOD, "passed") } else { paint(BAD, "failed") };
        text +=
            &format!("{} `{}` {verdict}\n", paint(DIM, "Check   "), escape_line(&check.command));
        text += &summary::check_output(check);
    }

    text += "\n";
    for entry in &details.history {
        let time = entry
            .at
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%b %d %H:%M:%S")
            .to_string();
        text += &format!("{} {}\n", paint(DIM, time), escape_line(&entry.text));
    }
    text
}
