//! What the keys can ask for, and the command that does each.

use pcc_core::SessionName;

/// What typed text is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Purpose {
    Task,
    /// Continues the conversation of a run that has ended.
    Resume(SessionName),
    /// A new conversation, in a session that has none to continue.
    TaskIn(SessionName),
    Message(SessionName),
}

#[derive(Clone)]
pub enum Action {
    Write(Purpose, String),
    Rebase(SessionName),
    Land(SessionName),
    Kill(SessionName),
    Remove {
        name: SessionName,
        force: bool,
    },
    /// The preview finds the number, so that what is undone is what was shown.
    Undo(Option<u64>),
}

impl Purpose {
    pub fn title(&self) -> String {
        match self {
            Self::Task => "New task, in a sandbox".to_owned(),
            Self::Resume(name) => format!("Follow-up for {name}, which resumes its conversation"),
            Self::TaskIn(name) => format!("Follow-up for {name}, by a new agent in a sandbox"),
            Self::Message(name) => format!("Message for {name}, which gets it on its next hook"),
        }
    }
}

impl Action {
    /// What follows `git pcc`. A prompt goes on stdin, where no length is too long.
    pub fn arguments(&self) -> Vec<String> {
        let prompt = "--detach --prompt-file -";
        // No session's name holds a space or begins with a dash.
        let words = match self {
            Self::Write(Purpose::Message(name), text) => {
                return ["send", name.as_str(), "--", text].map(str::to_owned).into();
            }
            Self::Write(Purpose::Task, _) => format!("sandbox {prompt}"),
            Self::Write(Purpose::Resume(name), _) => format!("sandbox resume {name} {prompt}"),
            Self::Write(Purpose::TaskIn(name), _) => format!("sandbox --name {name} {prompt}"),
            Self::Rebase(name) => format!("rebase {name}"),
            Self::Land(name) => format!("land {name}"),
            Self::Kill(name) => format!("stop {name}"),
            Self::Remove { name, force: false } => format!("remove {name}"),
            Self::Remove { name, force: true } => format!("remove --force {name}"),
            Self::Undo(Some(number)) => format!("undo {number} --keep"),
            Self::Undo(None) => "undo".to_owned(),
        };
        words.split(' ').map(str::to_owned).collect()
    }

    pub fn prompt(&self) -> Option<&str> {
        match self {
            Self::Write(Purpose::Message(_), _) => None,
            Self::Write(_, text) => Some(text),
            _ => None,
        }
    }

    /// Without its flags for the prompt, or its text.
    pub fn command_line(&self) -> String {
        let words = self.arguments().into_iter().take_while(|it| it != "--detach" && it != "--");
        format!("git pcc {}", Vec::from_iter(words).join(" "))
    }
}
