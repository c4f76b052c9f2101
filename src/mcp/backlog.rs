//! The tools for the backlog. Their doc comments are what the model reads.

use pcc_core::error::{Error, Result};
use pcc_repo::backlog::view::{Report, Row, View};
use pcc_repo::state::sessions::Sessions;
use pcc_run::EventSink;
use pcc_workflow::run_request::Work;
use pcc_workflow::task_list::TaskList;
use pcc_workflow::tasks;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Caller;
use super::tool::{Nothing, Reach, Tool};

const MAX_PROPOSAL_BYTES: usize = 16 << 10;
const MAX_PATHS: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Proposal {
    /// What to do and why, for an agent that knows nothing of your conversation
    #[serde(alias = "text", alias = "prompt")]
    task: String,
    /// A short name, such as fix-login-test
    name: Option<String>,
    /// The files or folders that it would change
    #[serde(default)]
    touches: Vec<String>,
    /// Whether it needs your own work
    #[serde(default)]
    after_mine: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Question {
    /// The question, with the choices that you see, for someone who has not read your conversation
    question: String,
}

/// The run's supervisor reads the question in the agent's own output, so the call itself stores nothing.
pub fn ask_user() -> Tool {
    Tool::new(
        "ask_user",
        Reach::Reads,
        "Ask the user a question that the task cannot be finished without. Your work so far is kept, and their answer continues this conversation.",
        |_, Question { question }| {
            if question.trim().is_empty() {
                return Err(Error::usage("the question is empty").hint("say what you need to know"));
            }
            Ok(json!({ "next": "End your turn now. The answer will be the user's next message." }))
        },
    )
}

fn propose(caller: &Caller, args: Proposal) -> Result<Report> {
    if args.task.len() > MAX_PROPOSAL_BYTES || args.touches.len() > MAX_PATHS {
        return Err(Error::usage("the proposal is too long")
            .hint(format!("give at most {MAX_PROPOSAL_BYTES} bytes and {MAX_PATHS} paths")));
    }
    let project = caller.project()?;
    let sessions = Sessions::load(&project)?;
    let session = sessions.find(&project, None)?;
    let is_stacked = args.after_mine && !session.checkout.is_main();
    let list = TaskList {
        single: Work::prompt(args.task),
        name: args.name,
        default_after: if is_stacked { vec![session.name.to_string()] } else { Vec::new() },
        touches: caller.host_paths(&args.touches)?,
        ..TaskList::default()
    };
    Ok(tasks::propose(&project, session, list, &EventSink::new(|_| ()))?.report)
}

fn list(caller: &Caller) -> Result<Report> {
    let mut report = View::load(&caller.project()?)?.recent();
    hide_texts_from_sandbox(caller, &mut report.tasks);
    if caller.workspace.is_some() {
        report.paused = report.paused.map(|_| "it is paused".to_owned());
    }
    Ok(report)
}

/// A sandbox learns which tasks there are and what they touch, but not the user's prompts or other agents' words.
pub fn hide_texts_from_sandbox(caller: &Caller, rows: &mut [Row]) {
    if caller.workspace.is_none() {
        return;
    }
    for row in rows {
        row.task.clear();
        row.reason = None;
        row.question = None;
        row.warnings.clear();
        row.next_command = None;
    }
}

pub fn tools() -> [Tool; 2] {
    [
        Tool::new(
            "list_tasks",
            Reach::Reads,
            "List the tasks of the backlog: their state, what each builds on, and the paths that it is expected to change.",
            |caller, Nothing {}| list(caller),
        ),
        Tool::new(
            "propose_task",
            Reach::Session,
            "Suggest follow-up work that is outside your own task. It is stored, and starts only if the user accepts it.",
            propose,
        ),
    ]
}
