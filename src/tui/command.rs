//! What the user can ask the dashboard to do.

use pcc_core::SessionName;
use pcc_workflow::action::Action;

/// What the text in the input dialog is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum InputKind {
    /// The prompt of a new session.
    Task,
    /// A prompt that continues the conversation of a run that has ended.
    Resume(SessionName),
    /// The prompt of a new conversation, in a session that has none to continue.
    TaskIn(SessionName),
    Message(SessionName),
    /// A message for which a running agent stops what it is doing.
    Interruption(SessionName),
    Answer(SessionName),
}

impl InputKind {
    pub fn title(&self) -> String {
        match self {
            Self::Task => "New task, in a sandbox".to_owned(),
            Self::Resume(name) => format!("Follow-up for {name}, which resumes its conversation"),
            Self::TaskIn(name) => format!("Follow-up for {name}, by a new agent in a sandbox"),
            Self::Message(name) => format!("Message for {name}"),
            Self::Interruption(name) => format!("Message for {name}, which interrupts its agent"),
            Self::Answer(name) => format!("Answer for {name}"),
        }
    }
}

#[derive(Clone)]
pub enum Command {
    /// Sends text that the user has typed.
    Submit(InputKind, String),
    /// Performs an action that the user has confirmed.
    Perform(Action),
}

impl Command {
    /// Returns the `git pcc` command that does the same, without any typed text. It is only shown, and never run.
    pub fn label(&self) -> String {
        match self {
            Self::Submit(InputKind::Task, _) => "git pcc sandbox".to_owned(),
            Self::Submit(InputKind::Resume(name), _) => format!("git pcc sandbox resume {name}"),
            Self::Submit(InputKind::TaskIn(name), _) => format!("git pcc sandbox --name {name}"),
            Self::Submit(InputKind::Message(name), _) => format!("git pcc send {name}"),
            Self::Submit(InputKind::Interruption(name), _) => format!("git pcc send --now {name}"),
            Self::Submit(InputKind::Answer(name), _) => format!("git pcc answer {name}"),
            Self::Perform(action) => action_label(action),
        }
    }
}

/// Returns the `git pcc` command that does the same as an action.
pub fn action_label(action: &Action) -> String {
    match action {
        Action::Send { to, interrupts: false, .. } => format!("git pcc send {to}"),
        Action::Send { to, interrupts: true, .. } => format!("git pcc send --now {to}"),
        Action::Answer { name, .. } => format!("git pcc answer {name}"),
        Action::Approve { name, .. } => format!("git pcc review {name} --approve"),
        Action::RequestChanges { name, .. } => format!("git pcc review {name} --request-changes"),
        Action::Rebase(name) => format!("git pcc rebase {name}"),
        Action::Land(name) => format!("git pcc land {name}"),
        Action::Stop(name) => format!("git pcc stop {name}"),
        Action::Remove { name, force: false } => format!("git pcc remove {name}"),
        Action::Remove { name, force: true } => format!("git pcc remove --force {name}"),
        Action::Undo(Some(number)) => format!("git pcc undo {number} --keep"),
        Action::Undo(None) => "git pcc undo".to_owned(),
    }
}
