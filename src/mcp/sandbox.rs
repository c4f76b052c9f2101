//! The tools that start a run and collect one. A detached process supervises each run, so that it outlives this server.

use pcc_core::error::{Error, Result};
use pcc_core::process::this_program;
use pcc_core::{RunReport, SessionName, terminal};
use pcc_repo::views::status::{self, Filter};
use pcc_run::collect::{self, Needed};
use pcc_run::{EventSink, RunOptions};
use pcc_workflow::detached::{Spawner, WaitUntil};
use pcc_workflow::run_request::{RunRequest, Work};
use rmcp::schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Caller;
use super::tool::{Reach, Tool};
use crate::plain_events;

/// How many bytes of a run's output the caller gets, from its start.
const MAX_OUTPUT_BYTES: usize = 16 << 10;

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(untagged)]
enum Command {
    Line(String),
    Words(Vec<String>),
}

// The doc comments of the fields are what the model reads.
/// No argument can widen a sandbox: the network, the image and the limits are the user's settings.
#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Execute {
    /// A task for another Claude Code agent
    #[serde(alias = "task")]
    prompt: Option<String>,
    /// Or else a shell line, or a program and its arguments
    command: Option<Command>,
    /// The session to make or continue; by default it is named after the task
    name: Option<String>,
    /// The commit that a new session starts from; by default your HEAD, without uncommitted work
    base: Option<String>,
    /// Return once it has started, rather than when it ends
    #[serde(default)]
    detach: bool,
    /// Let the command call the model API, as an agent with a prompt does. This spends the user's money
    #[serde(default)]
    allow_model: bool,
}

#[derive(Serialize)]
struct ExecuteResult {
    runs: [RunReport; 1],
    output: String,
}

fn execute(caller: &Caller, args: Execute) -> Result<ExecuteResult> {
    let allow_model = args.allow_model && args.command.is_some();
    let work = match (args.prompt, args.command) {
        (Some(prompt), None) => Work::prompt(prompt),
        (None, Some(Command::Line(line))) => {
            Work::Command(vec!["sh".into(), "-c".into(), line.into()])
        }
        (None, Some(Command::Words(words))) => {
            Work::Command(words.into_iter().map(Into::into).collect())
        }
        _ => {
            return Err(Error::usage("there is nothing to run, or two things")
                .hint("give either prompt or command"));
        }
    };
    let request = RunRequest {
        work,
        name: args.name.as_deref().map(SessionName::parse).transpose()?,
        base: args.base,
        options: RunOptions { allow_model, ..RunOptions::default() },
        ..RunRequest::default()
    };

    // This tells of a folder that is no repository, or that does not exist, more clearly than a failed spawn would.
    caller.project()?;

    let wait_until = if args.detach { WaitUntil::Started } else { WaitUntil::Ended };
    let mut output = String::new();
    let run =
        Spawner::in_folder(&this_program()?, &caller.dir).run(request, wait_until, |entry| {
            if output.len() < MAX_OUTPUT_BYTES {
                plain_events::append(&mut output, &entry.event);
            }
        })?;
    output.truncate(output.floor_char_boundary(MAX_OUTPUT_BYTES));
    Ok(ExecuteResult { runs: [run], output: terminal::sanitize_text(&output) })
}

/// Returns the status of every session, after the walked-away runs that have ended are
/// collected.
pub fn status_after_collecting(caller: &Caller) -> Result<status::Report> {
    let project = caller.project()?;
    let mut problems = Vec::new();
    // A caller in a sandbox must not make the host use its credentials or move branches.
    if caller.workspace.is_none() {
        let unwatched = |_: &_| EventSink::new(|_| ());
        problems = collect::collect_ended(project.clone(), &Needed::None, unwatched)?.problems;
    }
    let mut report = status::status(&project, Filter::Everything)?;
    super::backlog::hide_texts_from_sandbox(caller, &mut report.tasks);
    if caller.workspace.is_some() {
        for session in &mut report.sessions {
            session.question = None;
        }
    }
    report.warnings.extend(problems.iter().map(Error::with_next_step));
    Ok(report)
}

pub fn tool() -> Tool {
    let description = "Run a command, or another agent with a prompt, in an isolated sandbox on a branch of its own. Returns the outcome, \
        the branch with its commits, and the start of the output. Your own files are not touched.";
    Tool::new("execute_in_sandbox", Reach::Host, description, execute)
}
