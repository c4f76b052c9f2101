//! The front end's side: starts a detached process, sends it a request, and waits for the reply.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use pcc_core::error::{Context, Error, Kind, OrLog, Result};
use pcc_core::process::{Process, this_program};
use pcc_core::{LogEntry, RunReport, StoredPath};
use pcc_git::REPOSITORY_VARIABLES;
use serde::de::DeserializeOwned;

use super::protocol::{
    ActionSummary, Message, Operation, PROGRAM_ARGUMENT, Request, VERBOSE_ARGUMENT, write_line,
};
use crate::action::Action;
use crate::batch::{self, BatchRequest};
use crate::run_request::RunRequest;
use crate::work::{self, WorkRequest};

/// The moment at which [`Spawner::run`] returns.
#[derive(Clone, Copy, PartialEq)]
pub enum WaitUntil {
    Started,
    Ended,
}

/// Starts one detached process. Each method that consumes it reports progress to `on_event` until it returns.
pub struct Spawner {
    process: Process,
    dir: PathBuf,
    collects_first: bool,
    stderr: Stdio,
}

impl Spawner {
    /// Creates a spawner for a command with `--detach`, which has already collected the runs that it needs.
    ///
    /// The process gets this one's folder and environment, so that the user's relative paths keep their meaning. It
    /// shares this one's stderr until its work has started.
    pub fn for_command_line(dir: &Path) -> Result<Self> {
        Ok(Self {
            process: Process::new(this_program()?),
            dir: dir.to_owned(),
            collects_first: false,
            stderr: Stdio::inherit(),
        })
    }

    /// Creates a spawner for a long-lived front end. The process works in the repository at `dir`, whatever git's
    /// variables say. `program` is git-pcc's own.
    pub fn in_folder(program: &Path, dir: &Path) -> Self {
        Self {
            process: Process::new(program).without_env(REPOSITORY_VARIABLES).current_dir(dir),
            dir: PathBuf::from("."),
            collects_first: true,
            stderr: Stdio::null(),
        }
    }

    /// Sends what the repository's own hooks print to a file. Unlike a pipe, a file outlives its reader.
    pub fn with_hook_output(self, file: File) -> Self {
        Self { stderr: file.into(), ..self }
    }

    pub fn run(
        self,
        request: RunRequest,
        wait_until: WaitUntil,
        on_event: impl FnMut(&LogEntry),
    ) -> Result<RunReport> {
        let replies_at_start = wait_until == WaitUntil::Started;
        self.call(Operation::Run { request: Box::new(request), replies_at_start }, on_event)
    }

    /// Starts a batch, and returns its outline once it is planned.
    pub fn start_batch(
        self,
        request: BatchRequest,
        on_event: impl FnMut(&LogEntry),
    ) -> Result<batch::Report> {
        let rows = self.call(Operation::Batch(Box::new(request)), on_event)?;
        Ok(batch::Report::new(rows, false))
    }

    /// Starts working through the backlog, and returns once the targets have been checked.
    pub fn start_work(
        self,
        request: WorkRequest,
        on_event: impl FnMut(&LogEntry),
    ) -> Result<work::Report> {
        self.call(Operation::Work(Box::new(request)), on_event)
    }

    pub fn perform(self, action: Action, on_event: impl FnMut(&LogEntry)) -> Result<ActionSummary> {
        self.call(Operation::Perform(action), on_event)
    }

    /// Previews an action. A dry run can start hooks and signing programs, which must not get the caller's terminal.
    pub fn preview(self, action: Action, on_event: impl FnMut(&LogEntry)) -> Result<ActionSummary> {
        self.call(Operation::Preview(action), on_event)
    }

    fn call<T: DeserializeOwned>(
        self,
        operation: Operation,
        on_event: impl FnMut(&LogEntry),
    ) -> Result<T> {
        let (socket, childs_socket) = UnixStream::pair().context("cannot create a socket")?;
        let mut process = self.process.arg(PROGRAM_ARGUMENT).stdin(OwnedFd::from(childs_socket));
        if tracing::enabled!(tracing::Level::DEBUG) {
            process = process.arg(VERBOSE_ARGUMENT);
        }
        let mut child = process.detached().spawn(Stdio::null(), self.stderr)?;

        // If the process has died already, its exit status says more than this error does.
        let request =
            Request { dir: StoredPath(self.dir), collects_first: self.collects_first, operation };
        write_line(&socket, &request).or_trace("cannot send the request");

        let Some(reply) = read_reply(&socket, on_event) else {
            return Err(unexpected_exit(&mut child));
        };
        // The process may work on for hours. A long-lived front end must not leave it as a zombie afterwards.
        std::thread::spawn(move || child.wait());
        reply
    }
}

/// Reads messages up to the reply. Returns `None` if the process ends without one.
fn read_reply<T: DeserializeOwned>(
    socket: &UnixStream,
    mut on_event: impl FnMut(&LogEntry),
) -> Option<Result<T>> {
    for line in BufReader::new(socket).lines() {
        let line = line.or_trace("cannot read from the background process")?;
        match serde_json::from_str(&line) {
            Ok(Message::Event(entry)) => on_event(&entry),
            Ok(Message::Reply(reply)) => return Some(Ok(reply)),
            Ok(Message::Failure { is_usage, message, hint }) => {
                let kind = if is_usage { Kind::Usage } else { Kind::Environment };
                return Some(Err(Error { kind, message, hint }));
            }
            Err(_) => {
                let error = Error::environment("cannot understand the background process").hint(
                    "see `git pcc status`; if git-pcc was just upgraded, restart this program",
                );
                return Some(Err(error));
            }
        }
    }
    None
}

fn unexpected_exit(child: &mut Child) -> Error {
    let status = match child.wait() {
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Error::environment(format!("the background process ended unexpectedly ({status})"))
        .hint("run `git pcc cleanup`, and then `git pcc doctor`")
}
