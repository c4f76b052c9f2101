//! Defines errors that name their cause and the next step. An expected negative result, such as a conflict, is a report
//! and never one of these.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde::ser::{Serialize, SerializeStruct, Serializer};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub const DISK_FULL_HINT: &str = "free some disk space, as `git pcc cleanup` does, and try again";
pub const PERMISSION_HINT: &str = "check its owner and permissions with `ls -ld`, and try again";
pub const GIT_LOCK_HINT: &str =
    "try again when other git commands have ended; if none is running, remove the .lock file";
pub const MISSING_OBJECT_HINT: &str =
    "if `git gc` was at work, try again when it has ended; if not, find the damage with `git fsck`";
pub const ENGINE_STOPPED_HINT: &str = "start the engine if it has stopped, and try again";

/// The hints for faults of the machine. No other step helps until such a fault is fixed, so a later hint never replaces
/// one of these.
const SYSTEM_FAULT_HINTS: [&str; 5] =
    [DISK_FULL_HINT, PERMISSION_HINT, GIT_LOCK_HINT, MISSING_OBJECT_HINT, ENGINE_STOPPED_HINT];

/// Whose fault an error is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The request itself is wrong.
    Usage,
    /// The request is sound, but the machine or the repository does not allow it.
    Environment,
}

/// A failure, with its cause and what the user can do about it.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The next step for this particular cause. The user is shown [`Self::next_step`], which has a fallback.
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

    /// Sets the hint. It replaces an earlier one, except that the hint for a fault of the machine stays in front.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        let earlier = self.hint.as_deref().unwrap_or_default();
        let mut hint = hint.into();
        let system_hint = SYSTEM_FAULT_HINTS.into_iter().find(|known| earlier.starts_with(known));
        if let Some(system_hint) = system_hint
            && !hint.contains(system_hint)
        {
            hint = format!("{system_hint}; {hint}");
        }
        Self { hint: Some(hint), ..self }
    }

    /// Adds the usual hint for the I/O error behind a library's error, if there is one.
    pub fn with_hint_for(self, cause: &(dyn std::error::Error + 'static)) -> Self {
        let mut chain = std::iter::successors(Some(cause), |error| error.source());
        match chain.find_map(|error| hint_for_io_error(error.downcast_ref()?)) {
            Some(hint) => self.hint(hint),
            None => self,
        }
    }

    /// Returns the hint, or a general one. It is never empty: an error that nobody foresaw still says how to find out
    /// more.
    pub fn next_step(&self) -> &str {
        self.hint.as_deref().filter(|hint| !hint.is_empty()).unwrap_or(match self.kind {
            Kind::Usage => "add -h to the command to see its options",
            // A sandbox's errors arrive as text.
            Kind::Environment if self.message.contains("No space left on device") => DISK_FULL_HINT,
            Kind::Environment => "`git pcc doctor` checks the set-up, and -v shows each step",
        })
    }

    /// Returns the cause and the next step on one line, for a report.
    pub fn with_next_step(&self) -> String {
        format!("{}; {}", self.message, self.next_step())
    }

    /// Puts what was being attempted in front of the cause.
    pub fn during(self, attempt: impl Display) -> Self {
        Self { message: format!("{attempt}: {}", self.message), ..self }
    }
}

fn hint_for_io_error(error: &io::Error) -> Option<&'static str> {
    use io::ErrorKind::*;
    Some(match error.kind() {
        StorageFull | QuotaExceeded => DISK_FULL_HINT,
        PermissionDenied | ReadOnlyFilesystem => PERMISSION_HINT,
        NotFound => "check that the path exists, and try again",
        NotADirectory | IsADirectory | AlreadyExists | DirectoryNotEmpty => {
            "see what is in the way with `ls -ld`, and move it"
        }
        _ if error.raw_os_error() == Some(libc::EMFILE) => {
            "allow more open files, with `ulimit -n`"
        }
        _ => return None,
    })
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_struct("Error", 3)?;
        fields.serialize_field("kind", &self.kind)?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("hint", self.next_step())?;
        fields.end()
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// Joins an error with its sources, since libraries often keep the real cause there.
pub fn describe_with_sources(error: &dyn std::error::Error) -> String {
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
    /// Puts what was being attempted in front of the cause.
    fn context(self, attempt: impl Display) -> Result<T>;

    /// Does the same as [`Self::context`], and adds a hint for a cause that the user can correct.
    fn or_hint(self, attempt: impl Display, hint: &str) -> Result<T>
    where
        Self: Sized,
    {
        self.context(attempt).map_err(|error| error.hint(hint))
    }

    /// Describes a failure to use a temporary file or folder.
    fn in_tmpdir(self) -> Result<T>
    where
        Self: Sized,
    {
        self.or_hint(
            "cannot use the temporary folder",
            "set TMPDIR to a folder that you can write and that has room",
        )
    }

    /// Describes a failure as "cannot VERB PATH", as in `.on_path("read", path)`.
    fn on_path(self, verb: &str, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.context(format_args!("cannot {verb} {}", path.display()))
    }
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T> {
        self.map_err(|error| {
            Error::environment(describe_with_sources(&error)).with_hint_for(&error).during(attempt)
        })
    }
}

/// Logs the failure of a step that must not stop the work that it belongs to.
pub trait OrLog<T> {
    /// Logs a failure as a warning. Background processes keep their warnings for `git pcc doctor`.
    fn or_log(self, attempt: impl Display) -> Option<T>;

    /// Logs a failure for `--verbose` alone. This is for failures that are normal, such as a peer that has hung up.
    fn or_trace(self, attempt: impl Display) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, attempt: impl Display) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("{attempt}: {error}")).ok()
    }

    fn or_trace(self, attempt: impl Display) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("{attempt}: {error}")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_without_a_hint_has_a_next_step_in_every_form() {
        for error in [Error::usage("cause"), Error::environment("cause").hint("")] {
            let step = error.next_step();
            assert!(step.contains("-h") || step.contains("git pcc doctor"), "{step}");
            assert_eq!(error.with_next_step(), format!("cause; {step}"));
            assert_eq!(serde_json::json!(error)["hint"], step);
        }
    }

    #[test]
    fn only_a_system_fault_hint_outlives_a_later_hint() {
        let after = |first| Error::environment("x").hint(first).hint("second").hint("third").hint;
        assert_eq!(after("first").unwrap(), "third");
        assert_eq!(after(DISK_FULL_HINT).unwrap(), format!("{DISK_FULL_HINT}; third"));
    }

    #[test]
    fn a_full_disk_is_told_from_a_refusal() {
        let hint =
            |code| Err::<(), _>(io::Error::from_raw_os_error(code)).context("x").unwrap_err().hint;
        assert_eq!(hint(libc::ENOSPC).as_deref(), Some(DISK_FULL_HINT));
        assert_eq!(hint(libc::EACCES).as_deref(), Some(PERMISSION_HINT));
    }
}
