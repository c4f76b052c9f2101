//! Errors that name their cause and the next step. An expected negative result is a report, never one of these.

use std::fmt::{self, Display};
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The request itself is wrong.
    Usage,
    /// The request is sound, but the machine or the repository does not allow it.
    Environment,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { kind: Kind::Usage, message: message.into(), hint: None }
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self { kind: Kind::Environment, message: message.into(), hint: None }
    }

    pub fn no_home() -> Self {
        Self::environment("there is no home folder").hint("set HOME")
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The cause and the next step on one line, for a report.
    pub fn sentence(&self) -> String {
        self.hint.iter().fold(self.message.clone(), |cause, hint| format!("{cause}; {hint}"))
    }

    /// Puts what was being attempted in front of the cause.
    pub fn during(self, attempt: impl Display) -> Self {
        Self { message: format!("{attempt}: {}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// Joins an error with its sources, since libraries often keep the real cause there.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let cause = source.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Turns a library's error into ours.
pub trait Context<T> {
    fn context(self, attempt: impl Display) -> Result<T>;

    /// For example `.on_path("read", path)`.
    fn on_path(self, verb: &str, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.context(format_args!("cannot {verb} {}", path.display()))
    }
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T> {
        self.map_err(|error| Error::environment(causes(&error)).during(attempt))
    }
}
