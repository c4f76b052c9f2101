//! A request for one run, as a front end takes it from the user.
//!
//! Unlike [`pcc_run::Request`], it is plain data, so it can be sent to a detached process.

use std::ffi::OsString;

use pcc_agent::{plan, prompt};
use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_run::{RunOptions, Task, ToolServer};
use serde::{Deserialize, Serialize};

/// What a run is to do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Work {
    /// A prompt for an agent.
    Prompt {
        text: String,
        /// If this is set, the text is a plan, and only this phase of it is carried out.
        phase: Option<String>,
        /// Whether the agent continues the session's last conversation.
        resumes: bool,
    },
    /// A program and its arguments.
    Command(Vec<OsString>),
    /// Nothing, which only a dry run accepts.
    #[default]
    Nothing,
}

impl Work {
    /// Creates the prompt of a new conversation.
    pub fn prompt(text: String) -> Self {
        Self::Prompt { text, phase: None, resumes: false }
    }

    pub(crate) fn into_task(self) -> Result<Task> {
        match self {
            Self::Prompt { text, phase, resumes } => {
                let text = prompt::from_bytes(text.as_bytes(), "the prompt")?;
                let (title, prompt) = match phase {
                    Some(phase) => plan::phase_prompt(&text, &phase)?,
                    None => (prompt::title(text.trim()).to_owned(), text.trim().to_owned()),
                };
                Ok(Task::Agent { prompt, title, resume: resumes })
            }
            Self::Command(words) if words.is_empty() => Ok(Task::Nothing),
            Self::Command(words) => Ok(Task::Command(words)),
            Self::Nothing => Ok(Task::Nothing),
        }
    }
}

/// A request to run an agent or a command in a sandbox.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunRequest {
    pub work: Work,
    /// The session to create or continue. By default, a new one is named after the work.
    pub name: Option<SessionName>,
    /// The commit that a new session starts from. By default it is `HEAD`.
    pub base: Option<String>,
    pub dry_run: bool,
    /// Whether the run is to continue without this machine.
    pub walks_away: bool,
    #[serde(with = "all_options")]
    pub options: RunOptions,
}

impl RunRequest {
    /// Converts this to what [`pcc_run::launch`] takes. `tools` serves the MCP tools to the sandbox.
    pub fn into_launch_request(self, tools: ToolServer) -> Result<pcc_run::Request> {
        let task = self.work.into_task()?;
        if matches!(task, Task::Nothing) && !self.dry_run {
            return Err(nothing_to_run());
        }
        Ok(pcc_run::Request {
            name: self.name,
            base: self.base,
            dry_run: self.dry_run,
            walks_away: self.walks_away,
            tools: Some(tools),
            ..pcc_run::Request::new(task, self.options)
        })
    }
}

/// Returns the error for a request that has neither a prompt nor a command.
pub fn nothing_to_run() -> Error {
    Error::usage("there is nothing to run")
        .hint("give --prompt TEXT, --prompt-file FILE, --task TEXT, or a command after --")
}

/// Serializes every field of [`RunOptions`]. Its own format is the one that is stored with a conversation, which
/// leaves out the options that apply to a single command. A detached process needs those too.
pub(crate) mod all_options {
    use pcc_run::RunOptions;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct AllOptions {
        stored: RunOptions,
        budget: Option<f64>,
        allow_model: bool,
    }

    pub fn serialize<S: Serializer>(options: &RunOptions, out: S) -> Result<S::Ok, S::Error> {
        let RunOptions { budget, allow_model, .. } = *options;
        AllOptions { stored: options.clone(), budget, allow_model }.serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<RunOptions, D::Error> {
        let AllOptions { stored, budget, allow_model } = AllOptions::deserialize(input)?;
        Ok(RunOptions { budget, allow_model, ..stored })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn a_serialized_request_keeps_its_budget_and_the_bytes_of_its_command() {
        let options = RunOptions {
            budget: Some(2.5),
            allow_model: true,
            model: Some("opus".to_owned()),
            ..RunOptions::default()
        };
        let command = vec![OsString::from_vec(b"caf\xe9".to_vec())];
        let request = RunRequest {
            work: Work::Command(command.clone()),
            options: options.clone(),
            ..RunRequest::default()
        };

        let json = serde_json::to_string(&request).unwrap();
        let received: RunRequest = serde_json::from_str(&json).unwrap();

        assert_eq!(received.options, options);
        assert!(matches!(received.work, Work::Command(words) if words == command));
    }
}
