//! `git pcc plan`, which has an agent write a task file.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use pcc_agent::prompt;
use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::units;
use pcc_repo::backlog::view::Row;
use pcc_repo::project::Project;
use pcc_workflow::plan::{PlanRequest, Report};

use super::args::PlanArgs;
use super::live::{Live, Streams};
use super::output::{ACCENT, BAD, BOLD, Output, hanging, paint, quoted};
use super::table::{self, or_dash, plain};
use super::{Exit, summary};

pub fn plan(dir: &Path, args: PlanArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let goal = match &args.prompt_file {
        Some(file) => prompt::read(&project.find_file(file))?,
        None => prompt::from_bytes(args.text.unwrap_or_default().as_bytes(), "the goal")?,
    };
    let request = PlanRequest {
        goal,
        output: args.output,
        force: args.force,
        options: args.options.into_run_options()?,
    };
    let mut live = Live::new(Streams::Stderr);
    let report = pcc_run::block_on(pcc_workflow::plan::plan(&project, request, move |entry| {
        live.show(entry);
    }))?;
    out.result(&report, || describe(&report));
    Ok(Exit::when(report.problem.is_none()))
}

fn describe(report: &Report) -> String {
    let problem = hanging(report.problem.as_deref().unwrap_or_default(), 2);
    let Some(file) = &report.file else {
        return format!("{} {problem}\n", paint(BAD, "No task file was written:"));
    };
    if report.problem.is_some() {
        return format!(
            "Wrote {}, {} {problem}\n",
            escape_line(file),
            paint(BAD, "which needs a correction:")
        );
    }

    let list = |items: Vec<String>| or_dash(Some(items.join(", ")).filter(|text| !text.is_empty()));
    let cells = |row: &Row| {
        let after = row.after.iter().map(ToString::to_string).collect();
        [(BOLD, row.name.to_string()), list(after), list(row.touches.clone()), plain(&row.task)]
    };
    format!(
        "{}Wrote {} to {}{}\n{} read and edit it, then run `git pcc work --task-file {} --land`\n",
        table::render(
            ["NAME", "AFTER", "TOUCHES", "TASK"],
            report.tasks.iter().map(cells).collect()
        ),
        units::count_noun(report.tasks.len(), "task"),
        escape_line(file),
        summary::cost_clause(report.run.cost_usd, report.run.sandbox_cost_usd),
        paint(ACCENT, "Next:"),
        quoted(file),
    )
}
