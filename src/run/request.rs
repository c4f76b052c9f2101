//! What the user asks of a run.

use std::ffi::OsString;
use std::sync::Arc;

use super::Choices;
use super::choices::Settled;
use super::crew::Crew;
use crate::agent::api::Api;
use crate::agent::credential::{self, ModelAccess};
use crate::error::Result;
use crate::model::SessionName;
use crate::model::network::Mode;
use crate::model::redact::Redactor;
use crate::model::terminal::excerpt;

/// The task of a run that the user attends.
pub const INTERACTIVE: &str = "(interactive)";

#[derive(Clone)]
pub enum Task {
    /// `title` is what the session is named after.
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
    /// A dry run that was given neither.
    Nothing,
}

impl Task {
    pub(super) fn is_agent(&self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Interactive(_))
    }

    /// What an unattended agent gets on stdin.
    pub(super) fn prompt(&self) -> Option<&str> {
        if let Self::Agent { prompt, .. } = self { Some(prompt) } else { None }
    }

    pub(super) fn is_check(&self) -> bool {
        matches!(self, Self::Check(_))
    }

    /// What names its session and its record.
    pub(super) fn title(&self, secrets: &Redactor) -> String {
        let whole = match self {
            Self::Agent { title, .. } | Self::Check(title) => title.clone(),
            Self::Command(argv) => argv.join(" ".as_ref()).to_string_lossy().into_owned(),
            Self::Interactive(_) => INTERACTIVE.to_owned(),
            Self::Nothing => "dry run".to_owned(),
        };
        excerpt(&secrets.text(&whole), 200)
    }
}

/// Where a new session of a batch belongs.
#[derive(Clone)]
pub struct Placing {
    /// Numbered if it has been taken meanwhile.
    pub name: SessionName,
    /// A full name, since the user may switch branches while the batch goes on.
    pub target: Option<String>,
    pub attempt_of: Option<SessionName>,
    /// The shell lines that its work must pass.
    pub check: Vec<String>,
}

#[derive(Clone)]
pub struct Request {
    pub task: Task,
    pub name: Option<SessionName>,
    pub placing: Option<Placing>,
    pub base: Option<String>,
    pub dry_run: bool,
    /// It is to go on without this machine.
    pub walks_away: bool,
    /// False keeps the model API from a command, whatever credential is set.
    pub offer_model: bool,
    /// Without this, the run takes no part in claims and news.
    pub tools: Option<super::ToolServer>,
    pub choices: Choices,
    pub crew: Arc<Crew>,
}

impl Request {
    /// For a new session, on its own.
    pub fn new(task: Task, choices: Choices) -> Self {
        Self {
            task,
            name: None,
            placing: None,
            base: None,
            dry_run: false,
            walks_away: false,
            offer_model: true,
            tools: None,
            choices,
            crew: Crew::new(),
        }
    }

    /// An agent always reaches its model. A command does only through the relay, never with a subscription.
    pub(super) fn model_access(&self, settled: &Settled) -> Result<Option<ModelAccess>> {
        match (&self.task, settled.agent.api().filter(|_| self.task.is_agent())) {
            (_, Some(api)) if self.dry_run => ModelAccess::from_environment(api),
            (_, Some(api)) => ModelAccess::from_environment(api)?
                .ok_or_else(|| credential::missing(api))
                .map(Some),
            (Task::Command(_) | Task::Agent { .. }, None)
                if self.offer_model && !self.walks_away && settled.policy.mode != Mode::None =>
            {
                Ok(ModelAccess::from_environment(Api::Anthropic)?
                    .filter(|access| !access.is_subscription()))
            }
            _ => Ok(None),
        }
    }
}
