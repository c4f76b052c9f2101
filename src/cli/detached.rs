//! The entry point of a detached process, which `--detach`, the MCP server and the dashboard start.

use std::ffi::OsString;
use std::process::ExitCode;

use pcc_core::terminal;
use pcc_repo::project::Project;
use pcc_workflow::action::ActionReport;
use pcc_workflow::detached::{self, FrontEnd, ReportText, VERBOSE_ARGUMENT};
use pcc_workflow::steering::{Delivery, Route};

use super::output::Rendered;
use super::{Exit, land, messages, oplog, rebase, removal, review, sessions};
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
        ActionReport::Approve(approved) => review::render_approval(project, approved),
        ActionReport::RequestChanges(delivery) => messages::render_delivery(delivery),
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
    let first_line = result.lines().chain(full.lines()).next().unwrap_or_default();
    // Approved work or a message may go no further by itself, which the user has to see at once.
    let headline = match report {
        ActionReport::Approve(_) => Some(format!("{first_line}. {}", rendered.advice.join(" "))),
        ActionReport::Send(sent) => sent.deliveries.first().and_then(headline_with_detail),
        ActionReport::RequestChanges(delivery) => headline_with_detail(delivery),
        _ => None,
    };
    let headline = terminal::sanitize_text(headline.as_deref().unwrap_or(first_line));
    ReportText { headline, full }
}

/// Returns the headline for words that were sent, if there is more to know about their delivery.
fn headline_with_detail(delivery: &Delivery) -> Option<String> {
    match &delivery.detail {
        Some(detail) if delivery.route != Route::None => {
            Some(format!("Sent to {}; {detail}", delivery.name))
        }
        _ => None,
    }
}
