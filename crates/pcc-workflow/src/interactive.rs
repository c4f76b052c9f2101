//! Runs Claude Code in a sandbox at the user's terminal, for `git pcc start --sandbox`.

use std::ffi::OsString;

use pcc_core::RunReport;
use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::session::start::{self, ExitCleanup};
use pcc_run::{EventSink, RunOptions, Task, ToolServer, block_on, launch};

pub struct Request {
    /// The session to create or continue.
    pub name: Option<String>,
    /// The commit that a new session starts from.
    pub base: Option<String>,
    /// The arguments for Claude Code.
    pub agent_args: Vec<OsString>,
    pub options: RunOptions,
    pub tools: ToolServer,
}

pub struct Report {
    pub run: RunReport,
    /// What became of a session that was created for this run and that the run left unchanged. It is `None` for any
    /// other session, which is never removed.
    pub cleanup: Option<Result<ExitCleanup>>,
}

/// Runs the agent until the user leaves it. A new session in which nothing has changed is then removed.
///
/// This finishes `events` once the agent has the screen. Later events go only to the run's log.
pub fn run_in_sandbox(project: &Project, request: Request, events: &EventSink) -> Result<Report> {
    let (name, is_new_session) = start::choose_sandbox_session(project, request.name.as_deref())?;
    let launch_request = pcc_run::Request {
        name,
        base: request.base,
        tools: Some(request.tools),
        ..pcc_run::Request::new(Task::Interactive(request.agent_args), request.options)
    };
    let run = block_on(launch(project.clone(), launch_request, events, |_| events.finish()))?;

    let has_changed_nothing = run.is_ok_so_far()
        && run.end_commit.as_ref() == Some(&run.start_commit)
        && run.kept.is_empty();
    let cleanup = if is_new_session && has_changed_nothing {
        Some(start::clean_up_after_exit(project, &run.name, is_new_session))
    } else {
        None
    };
    Ok(Report { run, cleanup })
}
