//! Defines what the user asks of a run: its task, its options, and the group of runs that it belongs to.

mod options;
mod repair;
mod run_group;
mod tool_server;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pcc_agent::api::ModelApi;
use pcc_agent::credential::{self, ModelAccess};
use pcc_core::error::{Error, Result};
use pcc_core::network::Mode;
use pcc_core::redact::Redactor;
use pcc_core::terminal::excerpt;
use pcc_core::{RefName, RunId, RunReport, SessionName};
use pcc_repo::project::Project;
use tokio_util::sync::CancellationToken;

use crate::events::EventSink;

pub use options::{ResolvedOptions, RunOptions};
pub use repair::{Repair, RepairStart, RunReason};
pub use run_group::RunGroup;
pub use tool_server::{McpConnection, ToolServer};

/// The program that a run starts.
#[derive(Clone)]
pub enum Task {
    /// An unattended agent. `title` is what the session is named after.
    Agent {
        prompt: String,
        title: String,
        resume: bool,
    },
    /// Claude Code at the user's terminal, with their arguments.
    Interactive(Vec<OsString>),
    Command(Vec<OsString>),
    /// A shell line that judges a commit. It has no session, and nothing that it does is kept.
    Check(String),
    /// No program, for a dry run that was given neither a prompt nor a command.
    Nothing,
}

impl Task {
    pub(crate) fn is_agent(&self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Interactive(_))
    }

    /// What an unattended agent gets on stdin.
    pub fn prompt(&self) -> Option<&str> {
        if let Self::Agent { prompt, .. } = self { Some(prompt) } else { None }
    }

    /// Returns the task for a later run of the same session. An agent that `resumes` its conversation is given only the
    /// feedback, and any other gets its prompt again.
    pub fn with_feedback(self, feedback: &str, resumes: bool) -> Self {
        match self {
            Self::Agent { prompt, title, .. } => Self::Agent {
                prompt: if resumes {
                    feedback.to_owned()
                } else {
                    format!("{prompt}\n\n{feedback}")
                },
                title,
                resume: resumes,
            },
            other => other,
        }
    }

    pub(crate) fn is_check(&self) -> bool {
        matches!(self, Self::Check(_))
    }

    /// Returns the redacted text that the run's record shows, and that its session is named after.
    pub fn title(&self, secrets: &Redactor) -> String {
        let title = match self {
            Self::Agent { title, .. } | Self::Check(title) => title.clone(),
            Self::Command(argv) => argv.join(" ".as_ref()).to_string_lossy().into_owned(),
            Self::Interactive(_) => RunReport::INTERACTIVE_TASK.to_owned(),
            Self::Nothing => "dry run".to_owned(),
        };
        excerpt(&secrets.redact(&title), 200)
    }
}

/// Where a new session of a batch belongs.
#[derive(Clone)]
pub struct Placement {
    /// The session's name, which gets a number if it has been taken meanwhile.
    pub name: SessionName,
    /// The target's full name, since the user may switch branches while the batch goes on.
    pub target: Option<RefName>,
    pub attempt_of: Option<SessionName>,
    /// The shell lines that its work must pass.
    pub check: Vec<String>,
}

/// What stands in for the settings that a repository lacks.
#[derive(Clone, Default)]
pub struct Detected {
    pub template: Option<String>,
    pub check: Vec<String>,
}

/// Everything that the caller decides about one run.
#[derive(Clone)]
pub struct Request {
    pub task: Task,
    pub reason: RunReason,
    /// How the sandbox catches up with the target before the program starts, if it is to.
    pub repair: Option<Repair>,
    pub name: Option<SessionName>,
    pub placement: Option<Placement>,
    pub base: Option<String>,
    /// Whether a new session's worktree stays empty until the run ends, or until a command needs its files.
    pub defers_checkout: bool,
    pub dry_run: bool,
    /// Whether the run is started with `--walk-away`, so that it goes on without this machine.
    pub walks_away: bool,
    /// Whether the agent only reads a commit. It has no session, and nothing that it writes is kept.
    pub is_a_reviewer: bool,
    /// Whether an agent from the git config that names no API is offered Anthropic's.
    pub offer_model: bool,
    /// The server for the agent's MCP client. Without one, the run takes no part in claims and notifications.
    pub tools: Option<ToolServer>,
    pub options: RunOptions,
    /// What `work` has detected, for the tasks that have no template or no check of their own.
    pub detected: Detected,
    /// The task of the backlog that the run is for. Its session may have another name.
    pub task_name: Option<SessionName>,
    /// How long Claude Code may give no sign of life before it is stopped. Without this, only the timeout stops it.
    pub stall_timeout: Option<Duration>,
    /// The id under which `--budget` is counted, if that is to outlast the group.
    pub budget_id: Option<RunId>,
    pub group: Arc<RunGroup>,
    /// Stops this run alone, whereas the group stops all of its runs.
    pub cancellation: CancellationToken,
}

impl Request {
    /// Makes a request for a new session, in a group of its own.
    pub fn new(task: Task, options: RunOptions) -> Self {
        Self {
            task,
            reason: RunReason::default(),
            repair: None,
            name: None,
            placement: None,
            base: None,
            defers_checkout: false,
            dry_run: false,
            walks_away: false,
            is_a_reviewer: false,
            offer_model: true,
            tools: None,
            options,
            detected: Detected::default(),
            task_name: None,
            stall_timeout: None,
            budget_id: None,
            group: RunGroup::new(),
            cancellation: CancellationToken::new(),
        }
    }

    /// Whether the run has a session, to which its work is delivered.
    pub(crate) fn keeps_its_work(&self) -> bool {
        !self.task.is_check() && !self.is_a_reviewer
    }

    /// Returns the id of the runs that share this one's `--budget`.
    pub fn batch_id(&self) -> RunId {
        self.budget_id.clone().unwrap_or_else(|| self.group.id.clone())
    }

    /// Waits until the run is cancelled or its group is stopped, and returns the reason.
    pub(crate) async fn until_stopped(&self) -> &'static str {
        tokio::select! {
            reason = self.group.until_stopped() => reason,
            () = self.cancellation.cancelled() => "its result is no longer needed",
        }
    }

    /// Finds the credential for the model API, if the task is to have one. An agent always reaches its model. A command
    /// does only if the user asks, and only through the relay.
    pub(crate) async fn model_access(
        &self,
        project: &Project,
        resolved: &ResolvedOptions,
        events: &EventSink,
    ) -> Result<Option<ModelAccess>> {
        let checkouts = checkouts(project);
        let has_a_network = resolved.policy.mode != Mode::None;
        match (&self.task, resolved.agent.api()) {
            (Task::Agent { .. } | Task::Interactive(_), Some(api)) => {
                match ModelAccess::find(api, &checkouts).await? {
                    None if !self.dry_run => Err(credential::missing_credential_error(api)),
                    access => Ok(access),
                }
            }
            // An agent that names no API may need none, so it runs even where Anthropic's cannot be used.
            (Task::Agent { .. }, None) if self.offer_model && has_a_network && !self.walks_away => {
                match ModelAccess::find(ModelApi::Anthropic, &checkouts).await {
                    Ok(access) => Ok(access.filter(|access| !access.is_subscription())),
                    Err(error) => {
                        events.warn(format!("the agent gets no model API: {}", error.message));
                        Ok(None)
                    }
                }
            }
            (Task::Command(_), _) if self.options.allow_model => {
                if !has_a_network {
                    return Err(Error::usage(
                        "the network is set to none, yet --allow-model is given",
                    )
                    .hint("pass --network allowlist, or leave --allow-model out"));
                }
                match ModelAccess::find(ModelApi::Anthropic, &checkouts).await? {
                    Some(access) if !access.is_subscription() => Ok(Some(access)),
                    _ => Err(Error::environment("--allow-model needs an API key").hint(
                        "set ANTHROPIC_API_KEY; a subscription token goes to Claude Code alone",
                    )),
                }
            }
            _ => Ok(None),
        }
    }
}

/// Lists the folders whose Claude Code settings apply when the user works in this repository.
pub fn checkouts(project: &Project) -> Vec<PathBuf> {
    let current = project.repo.checkout().map(PathBuf::from);
    current.into_iter().chain([project.repo.main_checkout()]).collect()
}
