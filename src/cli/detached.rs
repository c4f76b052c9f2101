//! The entry point of a detached process, which `--detach`, the MCP server and the dashboard start.

use std::ffi::OsString;
use std::process::ExitCode;

use pcc_core::terminal;
use pcc_repo::project::Project;
use pcc_workflow::action::ActionReport;
use pcc_workflow::detached::{self, FrontEnd, ReportText, VERBOSE_ARGUMENT};

use super::output::Rendered;
use super::{Exit, land, messages, oplog, rebase, removal, sessions};
use crate::logging::{self, Repository};

/// Serves the request on stdin. `args` are those after [`detached::PROGRAM_ARGUMENT`].
pub fn main(args: &[OsString]) -> ExitCode {
    logging::print_events_if_asked(args.iter().any(|arg| arg == VERBOSE_ARGUMENT));
    logging::record_failures_as("detached run".to_owned(), Repository::Containing(".".into()));

    let front_end = FrontEnd {
        tools: crate::mcp::serve_sandbox,
        describe,
        on_project_opened: |project| {
            logging::set_repository(Repository::GitDir(project.repo.common_dir().to_owned()));
        },
    };
    match detached::serve(front_end) {
        Ok(()) => Exit::when(true),
        Err(error) => {
            logging::record_failure(&error.with_next_step());
            ExitCode::from(Exit::Error as u8)
        }
    }
}

/// Puts an action's report into the words of the corresponding command.
fn describe(project: &Project, report: &ActionReport) -> ReportText {
    let rendered = match report {
        ActionReport::Send(sent) => messages::render_sent(sent),
        ActionReport::Rebase(report) => rebase::render(report),
        ActionReport::Land(report) => {
            let mut rendered = Rendered::new(land::describe(report));
            rendered.warnings = report.warnings.clone();
            if let Some(id) = report.operation {
                rendered.advice.push(format!("`git pcc undo {id}` takes this back."));
            }
            rendered
        }
        ActionReport::WouldStop => {
            Rendered::new("Stops its agent or its run. The work so far is kept.".to_owned())
        }
        ActionReport::Stop(stopped) => sessions::render_stopped(stopped),
        ActionReport::Remove { report, dry_run } => removal::render(project, report, *dry_run),
        ActionReport::Undo { report, dry_run } => oplog::render_undo(report, *dry_run),
    };

    let full = terminal::sanitize_text(&rendered.to_text()).trim_end().to_owned();
    let result = terminal::sanitize_text(&rendered.result);
    let headline = result.lines().chain(full.lines()).next().unwrap_or_default().to_owned();
    ReportText { headline, full }
}
