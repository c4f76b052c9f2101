//! The messages between a front end and a detached process. They are not stored, and are no part of the interface.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use pcc_core::error::{Error, Kind};
use pcc_core::{LogEntry, StoredPath};
use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::batch::BatchRequest;
use crate::run_request::RunRequest;
use crate::work::WorkRequest;

/// The first argument of a detached process, which makes the program call [`super::serve`].
pub const PROGRAM_ARGUMENT: &str = "detached-process";
/// The second argument of a detached process whose front end was given `--verbose`.
pub const VERBOSE_ARGUMENT: &str = "--verbose";

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// A folder of the repository, as `-C` gives it.
    pub dir: StoredPath,
    /// Whether to begin by collecting the walked-away runs whose work the operation needs.
    pub collects_first: bool,
    pub operation: Operation,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Operation {
    /// The reply is a `RunReport`.
    Run { request: Box<RunRequest>, replies_at_start: bool },
    /// The reply is the batch's rows, once it is planned.
    Batch(Box<BatchRequest>),
    /// The reply is the report of `work`, once the targets have been checked.
    Work(Box<WorkRequest>),
    /// The reply is an [`ActionSummary`].
    Perform(Action),
    /// The reply is an [`ActionSummary`].
    Preview(Action),
}

/// A message from the detached process. Any message but an event is the last.
#[derive(Serialize, Deserialize)]
pub(super) enum Message<T> {
    Event(LogEntry),
    Reply(T),
    Failure { is_usage: bool, message: String, hint: Option<String> },
}

/// How an action ended, or how it would end.
#[derive(Serialize, Deserialize)]
pub struct ActionSummary {
    /// The action that the summary is about. A preview makes the requested one exact.
    pub action: Action,
    pub is_good: bool,
    pub text: ReportText,
}

/// A report in the front end's words.
#[derive(Serialize, Deserialize)]
pub struct ReportText {
    /// The result in one line.
    pub headline: String,
    /// The whole result, with its warnings and next steps.
    pub full: String,
}

impl<T> Message<T> {
    pub fn from_error(error: &Error) -> Self {
        Self::Failure {
            is_usage: error.kind == Kind::Usage,
            message: error.message.clone(),
            hint: error.hint.clone(),
        }
    }
}

/// Writes a value to the socket as one line of JSON.
pub(super) fn write_line(mut socket: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    socket.write_all(&line)
}
