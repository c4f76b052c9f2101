//! Chooses the way by which the user's words reach one agent, and sends them along it.

use std::time::Duration;

use pcc_agent::Agent;
use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_core::process::wait_until;
use pcc_repo::backlog::instructions::{Instruction, Source};
use pcc_repo::backlog::{Backlog, Stage, StoredBacklog, Task, observe};
use pcc_repo::integration::secrets;
use pcc_repo::notifications::{self, NotificationKind};
use pcc_repo::project::Project;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::run_folder::RunFolder;
use pcc_repo::state::runs::{self, State};
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{RepoState, prompts};
use pcc_run::{EventSink, RunOptions, RunReason, has_conversation};
use pcc_store::mailbox::Message;
use serde::Serialize;

use crate::run_request::{RunRequest, Work};

/// How long a sender waits for a sandbox that is still being set up.
const MAX_WAIT_FOR_START: Duration = Duration::from_secs(3600);

pub(crate) struct Words<'a> {
    /// The session in whose folder the user is.
    pub from: &'a SessionName,
    pub source: Source,
    pub text: &'a str,
    /// Whether a running agent is to stop what it is doing first.
    pub interrupts: bool,
}

/// The way that words take to an agent.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The stdin of a running Claude Code.
    Input,
    /// The same, after its present response or tool call was stopped.
    Interrupt,
    /// The prompt of its task's next run.
    Task,
    /// The prompt of a new run, which the caller is to start.
    Run,
    /// Its session's inbox, which a hook passes on.
    Inbox,
    /// No agent is there to get them.
    None,
}

/// What has become of words for one agent.
#[derive(Serialize)]
pub struct Delivery {
    pub name: SessionName,
    pub route: Route,
    /// What the sender should know besides, such as why they were not delivered.
    pub detail: Option<String>,
    #[serde(skip)]
    pub run: Option<RunRequest>,
}

impl Delivery {
    pub(super) fn new(name: &SessionName, route: Route) -> Self {
        Self { name: name.clone(), route, detail: None, run: None }
    }

    fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

/// A session, a task that has none yet, or both.
pub(crate) struct Recipient<'a> {
    project: &'a Project,
    name: &'a SessionName,
    pub session: Option<&'a Session>,
    pub task: Option<&'a Task>,
}

impl<'a> Recipient<'a> {
    pub fn of_session(project: &'a Project, backlog: &'a Backlog, session: &'a Session) -> Self {
        let task = backlog.of_session(session);
        Self { project, name: &session.name, session: Some(session), task }
    }

    pub fn of_unstarted_task(project: &'a Project, task: &'a Task) -> Self {
        Self { project, name: &task.spec.name, session: None, task: Some(task) }
    }

    pub fn named(
        project: &'a Project,
        state: &'a RepoState,
        backlog: &'a Backlog,
        name: &str,
    ) -> Result<Self> {
        let sessions = state.sessions();
        let found = sessions.find(project, Some(name));
        match backlog.named(name) {
            Some(task) if !task.stage().is_closed() || found.is_err() => {
                let session = sessions.all.iter().find(|session| task.has_session(session));
                Ok(Self { project, name: &task.spec.name, session, task: Some(task) })
            }
            _ => Ok(Self::of_session(project, backlog, found?)),
        }
    }

    /// Sends words by the first way that is open. An answer or review comments may start another run. A message does
    /// that only for a task which is not finished.
    pub fn tell(&self, words: &Words, events: &EventSink) -> Result<Delivery> {
        if let Some(delivery) = self.tell_running_agent(words, events)? {
            return Ok(delivery);
        }
        if let Some(delivery) = self.tell_task(words)? {
            return Ok(delivery);
        }
        let Some(session) = self.session else {
            let detail = format!("its task has ended; see `git pcc task show {}`", self.name);
            return Ok(Delivery::new(self.name, Route::None).with_detail(detail));
        };
        if words.source != Source::Message
            && let Some(request) = self.request_to_go_on(session, words)?
        {
            return Ok(Delivery { run: Some(request), ..Delivery::new(self.name, Route::Run) });
        }
        self.leave_in_inbox(session, words)
    }

    /// Like [`Self::tell`] for a message to everyone, which sends no finished work back to its agent.
    pub fn tell_if_at_work(&self, words: &Words, events: &EventSink) -> Result<Delivery> {
        let is_at_work =
            self.task.is_some_and(|task| matches!(task.stage(), Stage::ToRun | Stage::ToFix));
        match self.session {
            Some(session) if !is_at_work => match self.tell_running_agent(words, events)? {
                Some(delivery) => Ok(delivery),
                None => self.leave_in_inbox(session, words),
            },
            _ => self.tell(words, events),
        }
    }

    fn running_folder(&self) -> Option<RunFolder> {
        let session = self.task.and_then(Task::session).or(self.session.map(|own| &own.name))?;
        let mut unfinished = runs::unfinished(&self.project.state).into_iter();
        let run =
            unfinished.find(|run| run.report.name == *session && run.state == State::Running)?;
        Some(RunFolder::of(&self.project.state, &run.report.id))
    }

    /// Returns `None` unless an unattended Claude Code is running, and still takes messages.
    fn tell_running_agent(&self, words: &Words, events: &EventSink) -> Result<Option<Delivery>> {
        // These words must not overtake earlier ones that wait for the task's next run.
        if !words.interrupts && self.task.is_some_and(Task::has_new_instructions) {
            return Ok(None);
        }
        let Some(folder) = self.running_folder() else { return Ok(None) };
        if !folder.manifest().load()?.is_some_and(|manifest| manifest.takes_messages()) {
            return Ok(None);
        }
        let mailbox = folder.dir().mailbox();
        let has_started = || mailbox.is_open() || mailbox.is_closed() || !folder.dir().is_owned();
        if !has_started() {
            events.note(format!("waiting for the agent of {} to start", self.name));
            wait_until(MAX_WAIT_FOR_START, has_started);
        }

        let message = Message {
            id: uuid::Uuid::new_v4().to_string(),
            text: words.text.to_owned(),
            interrupts: words.interrupts,
            sent_at: self.project.now(),
        };
        let route = if words.interrupts { Route::Interrupt } else { Route::Input };
        Ok(mailbox.post(&message)?.then(|| Delivery::new(self.name, route)))
    }

    /// Returns `None` unless there is a task of the backlog that can go back to its agent.
    fn tell_task(&self, words: &Words) -> Result<Option<Delivery>> {
        let project = self.project;
        let Some(task) = self.task.filter(|task| task.is_for_an_agent()) else { return Ok(None) };
        let instruction =
            Instruction { source: words.source, text: self.without_secrets(words.text)? };

        let mut backlog = StoredBacklog::open(project)?;
        let live_owners = backlog.dir.live_owners();
        backlog.update(|editor| {
            observe::sessions(project, &RepoState::load(project)?, editor)?;
            let task = editor.task(task.id);
            let takes_words = match task.stage() {
                Stage::ToCleanUp | Stage::Landed | Stage::Cancelled(_) => false,
                stage if task.is_of_a_batch() => stage.is_open(),
                Stage::Ready | Stage::Failed(_) => words.source != Source::Message,
                _ => true,
            };
            if !takes_words {
                return Ok(None);
            }

            let id = task.id;
            let delivery = Delivery::new(self.name, Route::Task);
            let delivery = if live_owners.is_empty() {
                delivery.with_detail(
                    "nothing is working on the backlog now; `git pcc work` goes on with it",
                )
            } else if words.interrupts && task.progress.step.is_some() {
                delivery.with_detail("its present step cannot be interrupted")
            } else {
                delivery
            };
            editor.instruct(id, instruction);
            Ok(Some(delivery))
        })
    }

    /// Puts a placeholder in place of each secret that the session's runs were given, since the text is to be stored.
    fn without_secrets(&self, text: &str) -> Result<String> {
        let Some(session) = self.session else { return Ok(text.to_owned()) };
        let runs = runs::of_session(self.project, session)?;
        let sources = runs.last().map(|run| run.secrets.as_slice()).unwrap_or_default();
        Ok(secrets::conceal(text, &secrets::read_stored_sources(sources).0))
    }

    /// Returns the run that gives the words to the session's last unattended agent, if it has had one.
    fn request_to_go_on(&self, session: &Session, words: &Words) -> Result<Option<RunRequest>> {
        let project = self.project;
        let runs = runs::of_session(project, session)?;
        let Some(last) = runs.iter().rfind(|run| run.agent.is_some()) else { return Ok(None) };
        let agents = LiveAgents::load(project);
        if last.is_interactive() || agents.live_heartbeats(session).next().is_some() {
            return Ok(None);
        }
        if agents.unfinished_run(session).is_some() {
            return Err(Error::usage(format!("{} has a run that takes no messages", self.name))
                .hint(format!(
                    "try again once that has ended; `git pcc sandbox collect {}` waits for it",
                    self.name
                )));
        }

        let resumes = last.agent.as_deref() == Some(Agent::Claude.name())
            && has_conversation(project, &session.name);
        let mut texts = Vec::new();
        let mut options = RunOptions::default();
        if !resumes {
            texts.extend(prompts::whole_task(project, &runs));
            options.agent.clone_from(&last.agent);
            options.template.clone_from(&last.template);
        }
        texts.push(words.text.to_owned());
        Ok(Some(RunRequest {
            work: Work::Prompt { text: texts.join("\n\n"), phase: None, resumes },
            name: Some(session.name.clone()),
            reason: if words.source == Source::Review {
                RunReason::Review
            } else {
                RunReason::Continue
            },
            options,
            ..RunRequest::default()
        }))
    }

    /// Only an agent at a terminal has hooks that read the inbox soon, and only a session on the host can expect one.
    fn leave_in_inbox(&self, session: &Session, words: &Words) -> Result<Delivery> {
        let project = self.project;
        if words.source == Source::Message {
            notifications::require_short(words.text)?;
        }
        notifications::post_message(
            project,
            words.from,
            &[session],
            NotificationKind::UserMessage,
            words.text,
        )?;
        let agents = LiveAgents::load(project);
        let run = self.running_folder().and_then(|folder| folder.read());
        let is_at_a_terminal = agents.live_heartbeats(session).next().is_some()
            || run.as_ref().is_some_and(|run| run.manifest.is_attended);

        let name = self.name;
        let in_inbox = Delivery::new(name, Route::Inbox);
        let undelivered = Delivery::new(name, Route::None);
        Ok(if is_at_a_terminal && words.interrupts {
            in_inbox.with_detail("its agent can only be interrupted at its own terminal")
        } else if is_at_a_terminal {
            in_inbox
        } else if run.is_some_and(|run| !run.manifest.takes_messages()) {
            undelivered.with_detail(
                "only a Claude Code that this machine supervises takes messages while it runs, so the message stays in the session's inbox",
            )
        } else if session.is_sandboxed() {
            undelivered.with_detail(format!(
                "its agent has finished, so the message stays in the session's inbox; `git pcc review {name} --request-changes TEXT` gives it more to do"
            ))
        } else {
            in_inbox.with_detail("no agent is running there, so the next one gets it")
        })
    }
}
