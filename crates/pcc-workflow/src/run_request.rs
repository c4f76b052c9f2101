//! A request for one run, as a front end takes it from the user.
//!
//! Unlike [`pcc_run::Request`], it is plain data, so it can be sent to a detached process.

use std::ffi::OsString;

use pcc_agent::{plan, prompt};
use pcc_core::error::{Error, Result};
use pcc_core::process::ProcessId;
use pcc_core::{CheckResult, RunReport, SessionName};
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_repo::state::sessions::Sessions;
use pcc_run::check::{Checker, record_verdict};
use pcc_run::{EventSink, RunOptions, RunReason, Task, ToolServer};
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
    pub reason: RunReason,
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
            reason: self.reason,
            base: self.base,
            dry_run: self.dry_run,
            walks_away: self.walks_away,
            tools: Some(tools),
            ..pcc_run::Request::new(task, self.options)
        })
    }
}

/// Runs a request. If it gives an agent more to do in a session that has a check of its own, that check runs again.
pub async fn launch_and_check(
    project: Project,
    request: pcc_run::Request,
    events: &EventSink,
    on_started: impl FnOnce(&RunReport),
) -> Result<RunReport> {
    let is_a_follow_up =
        request.name.is_some() && request.task.prompt().is_some() && !request.dry_run;
    let mut run = pcc_run::launch(project.clone(), request.clone(), events, on_started).await?;
    if is_a_follow_up && run.is_ok_so_far() && !run.walk_away {
        match check_again(&project, &request, &run, events).await {
            Ok(check) => run.check = check,
            Err(error) => {
                events.warn(format!("its work was not checked: {}", error.with_next_step()))
            }
        }
    }
    Ok(run)
}

async fn check_again(
    project: &Project,
    request: &pcc_run::Request,
    run: &RunReport,
    events: &EventSink,
) -> Result<Option<CheckResult>> {
    let sessions = Sessions::load(project)?;
    let Some((session, commit)) = sessions.named(&run.name).zip(run.end_commit.as_ref()) else {
        return Ok(None);
    };
    let checker = Checker::for_own_check(project, &own_check::load(project, session)?, request)?;
    if checker.commands.is_empty() {
        return Ok(None);
    }

    events.note("checking its work");
    own_check::update(project, session, |own| own.supervisor = ProcessId::current())?;
    let results = checker.run(project, commit, events).await;
    own_check::update(project, session, |own| own.supervisor = None)?;
    let check = results?.pop();
    if let Some(check) = &check {
        record_verdict(project, session, check)?;
    }
    Ok(check)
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
