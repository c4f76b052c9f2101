//! Takes the user's own words to a session's agent: a message, an answer, or review comments. `delivery` chooses the way.
//!
//! Only the user's commands come here. What an agent sends stays a notification that is labelled as its session's.

mod delivery;

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_repo::backlog::Stage;
use pcc_repo::backlog::instructions::Source;
use pcc_repo::backlog::view::View;
use pcc_repo::notifications;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{RepoState, runs, work_state};
use pcc_run::EventSink;
use serde::Serialize;

pub use delivery::{Delivery, Route};
pub(crate) use delivery::{Recipient, Words};

/// How many characters the user's words may have.
const MAX_CHARS: usize = 100_000;

/// The report of `send` and `answer`.
#[derive(Serialize)]
pub struct Sent {
    /// The session in whose folder the command was given.
    pub from: SessionName,
    pub to: Vec<SessionName>,
    /// Whether the words count as the user's own, and not as that session's.
    pub as_user: bool,
    pub deliveries: Vec<Delivery>,
}

impl Sent {
    fn by_user(from: SessionName, deliveries: Vec<Delivery>) -> Self {
        let to = deliveries.iter().map(|delivery| delivery.name.clone()).collect();
        Self { from, to, as_user: true, deliveries }
    }

    /// Whether someone has the words or will get them.
    pub fn is_good(&self) -> bool {
        self.deliveries.iter().any(|delivery| delivery.route != Route::None)
    }
}

/// Fails unless the text has a length that can be sent. Returns it without the white space around it.
pub(crate) fn require_sendable(text: &str) -> Result<&str> {
    let text = text.trim();
    let length = text.chars().count();
    if !(1..=MAX_CHARS).contains(&length) {
        return Err(Error::usage(format!("the message has {length} characters")).hint(format!(
            "write from 1 to {MAX_CHARS}; commit anything longer, and name the file"
        )));
    }
    Ok(text)
}

/// Fails if an agent has given the command.
pub(crate) fn require_user(project: &Project, action: &str) -> Result<()> {
    if project.agent.is_some() {
        return Err(Error::usage(format!(
            "only the user can {action}, and an agent has given this command"
        ))
        .hint("tell the user what you would do"));
    }
    Ok(())
}

/// Sends a message to the named session or task, or to `all` other sessions.
///
/// It is the user's own if they give the command in the main checkout or in the recipient's folder. In any other
/// session's folder it is that session's, since an agent that git-pcc does not recognise may be at work there.
pub fn send(
    project: &Project,
    to: &str,
    text: &str,
    interrupts: bool,
    events: &EventSink,
) -> Result<Sent> {
    let state = RepoState::load(project)?;
    let current = state.sessions().current(project);
    let named = state.sessions().lookup(project, to);
    let is_the_users_place = |session: &Session| {
        session.checkout.is_main() || named.is_some_and(|named| named.name == session.name)
    };
    if project.agent.is_none() && current.is_none_or(is_the_users_place) {
        return send_as_user(project, to, text, interrupts, events);
    }
    if interrupts {
        return Err(Error::usage(
            "only the user can interrupt an agent, and this message would be another session's",
        )
        .hint("leave out --now, or give the command in the main checkout"));
    }
    let notifications::Sent { from, to } = notifications::send(project, to, text)?;
    let deliveries = to.iter().map(|name| Delivery::new(name, Route::Inbox)).collect();
    Ok(Sent { from, to, as_user: false, deliveries })
}

/// Like [`send`], for a front end that knows the words to be the user's.
pub fn send_as_user(
    project: &Project,
    to: &str,
    text: &str,
    interrupts: bool,
    events: &EventSink,
) -> Result<Sent> {
    let (state, tasks) = load(project)?;
    let from = place_of_user(project, &state)?;
    let words =
        Words { from: &from, source: Source::Message, text: require_sendable(text)?, interrupts };
    let deliveries = if to == "all" {
        tell_all(project, &state, &tasks, &words, events)?
    } else {
        vec![Recipient::named(project, &state, &tasks.backlog, to)?.tell(&words, events)?]
    };
    Ok(Sent::by_user(from, deliveries))
}

/// Writes to all other sessions, and to the tasks that have none yet.
fn tell_all(
    project: &Project,
    state: &RepoState,
    tasks: &View,
    words: &Words,
    events: &EventSink,
) -> Result<Vec<Delivery>> {
    notifications::require_short(words.text)?;
    let sessions = &state.sessions().all;
    let mut recipients = Vec::new();
    for session in sessions.iter().filter(|session| session.name != *words.from) {
        recipients.push(Recipient::of_session(project, &tasks.backlog, session));
    }
    for task in tasks.backlog.tasks() {
        let has_session = sessions.iter().any(|session| task.has_session(session));
        if *task.stage() == Stage::ToRun && task.is_for_an_agent() && !has_session {
            recipients.push(Recipient::of_unstarted_task(project, task));
        }
    }
    recipients.iter().map(|recipient| recipient.tell_if_at_work(words, events)).collect()
}

/// Answers the question of an unattended agent.
pub fn answer(project: &Project, name: &str, text: &str, events: &EventSink) -> Result<Sent> {
    require_user(project, "answer an agent")?;
    let text = require_sendable(text)?;
    let (state, tasks) = load(project)?;
    let recipient = Recipient::named(project, &state, &tasks.backlog, name)?;
    let Some(session) = recipient.session else { return Err(has_no_question(name)) };
    if let Some(question) = state.agents().question(project, session) {
        return Err(Error::usage(format!(
            "the agent of {name} waits at its own terminal, with: {question}"
        ))
        .hint("answer it there"));
    }

    let runs = runs::of_session(project, session)?;
    let question = match recipient.task {
        Some(task) => task.question(),
        None => runs.last().and_then(|run| work_state::open_question(project, session, run)),
    };
    let question = question.ok_or_else(|| has_no_question(name))?;
    let text = format!("You asked: {question}\n\nMy answer: {text}\n\nNow go on with the task.");
    let from = place_of_user(project, &state)?;
    let words = Words { from: &from, source: Source::Answer, text: &text, interrupts: false };
    let delivery = recipient.tell(&words, events)?;
    Ok(Sent::by_user(from, vec![delivery]))
}

fn has_no_question(name: &str) -> Error {
    Error::usage(format!("{name} has no open question")).hint(format!(
        "write to a running agent with `git pcc send {name} TEXT`, or to a finished one with `git pcc review {name} --request-changes TEXT`"
    ))
}

fn load(project: &Project) -> Result<(RepoState, View)> {
    let tasks = View::read(project)?;
    let state = RepoState::load(project)?;
    let tasks = tasks.observe(project, &state)?;
    Ok((state, tasks))
}

/// Returns the session in whose folder the user has given the command. A bare repository's own folder is none.
pub(crate) fn place_of_user(project: &Project, state: &RepoState) -> Result<SessionName> {
    match state.sessions().current(project) {
        Some(session) => Ok(session.name.clone()),
        None => SessionName::parse("user"),
    }
}
