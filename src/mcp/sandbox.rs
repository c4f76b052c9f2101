//! The tools that start a run and collect one. A process of its own supervises a run, so that it outlives this server.

use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, this_program};
use pcc_repo::views::status::{self, Filter};
use pcc_run::EventSink;
use pcc_run::collect::{self, Needed};
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Caller;
use super::tool::{Reach, Tool};

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(untagged)]
enum Command {
    Line(String),
    Words(Vec<String>),
}

/// Nothing here can widen a sandbox: the network, the image and the limits are the user's settings.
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

fn execute(caller: &Caller, it: Execute) -> Result<Value> {
    let flags = [
        it.name.map(|name| format!("--name={name}")),
        it.base.map(|base| format!("--base={base}")),
        it.detach.then(|| "--detach".to_owned()),
        (it.allow_model && it.command.is_some()).then(|| "--allow-model".to_owned()),
    ];
    let run = Process::new(this_program()?)
        .current_dir(&caller.dir)
        .args(["sandbox", "--json"])
        .args(flags.into_iter().flatten());
    let output = match (it.prompt, it.command) {
        (Some(prompt), None) => run.arg("--prompt-file=-").input(prompt),
        (None, Some(Command::Line(line))) => run.args(["--", "sh", "-c", &line]),
        (None, Some(Command::Words(words))) => run.arg("--").args(words),
        _ => {
            return Err(Error::usage("there is nothing to run, or two things")
                .hint("give either prompt or command"));
        }
    }
    .output()?;
    let mut report: Value = serde_json::from_slice(&output.stdout)
        .map_err(|_| Error::environment(output.stderr.clone()))?;
    if let Some(message) = report["error"]["message"].as_str() {
        return Err(
            Error::environment(message).hint(report["error"]["hint"].as_str().unwrap_or_default())
        );
    }
    report["output"] = output.stderr.into();
    Ok(report)
}

/// The status of every session, once the walked-away runs that have ended are collected.
pub fn status_after_collecting(caller: &Caller) -> Result<status::Report> {
    let project = caller.project()?;
    let mut problems = Vec::new();
    // A caller in a sandbox must not make the host use its credentials or move branches.
    if caller.workspace.is_none() {
        let unwatched = |_: &_| EventSink::new(|_| ());
        problems = collect::collect_ended(project.clone(), &Needed::None, unwatched)?.problems;
    }
    let mut report = status::status(&project, Filter::Everything)?;
    report.warnings.extend(problems.iter().map(Error::sentence));
    Ok(report)
}

pub fn tool() -> Tool {
    let description = "Run a command, or another agent with a prompt, in an isolated sandbox on a branch of its own. Returns the outcome, \
        the branch with its commits, and the start of the output. Your own files are not touched.";
    Tool::new("execute_in_sandbox", Reach::Host, description, execute)
}
