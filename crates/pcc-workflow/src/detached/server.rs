//! The detached process's side: reads one request, carries it out, and replies.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::RunReport;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_repo::failure_log;
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_run::collect::{self, Needed};
use pcc_run::{EventSink, ToolServer, block_on};
use serde::Serialize;

use super::protocol::{ActionSummary, Message, Operation, ReportText, Request, write_line};
use crate::action::{Action, ActionReport, ActionRunner};
use crate::batch::{self, BatchRequest};
use crate::run_request::{RunRequest, launch_and_check};
use crate::watcher::unwatched;
use crate::work::{Work, WorkRequest};

/// The parts of the program that a detached process needs and that this crate cannot name.
#[derive(Clone, Copy)]
pub struct FrontEnd {
    /// Serves the MCP tools to a sandbox.
    pub tools: ToolServer,
    /// Puts an action's report into words.
    pub describe: fn(&Project, &ActionReport) -> ReportText,
    /// Is told the repository once it is open, so that later warnings can go to its failure log.
    pub on_project_opened: fn(&Project),
}

/// Serves the request on stdin. Returns an error only if the front end could not be told of it.
pub fn serve(front_end: FrontEnd) -> Result<()> {
    let socket = take_socket_from_stdin().context("cannot read the request")?;
    let request = read_request(&socket);
    let connection = Connection(Arc::new(Mutex::new(Some(socket))));

    let events = EventSink::new({
        let connection = connection.clone();
        move |entry| connection.send_event(Message::Event(entry.clone()))
    });
    let server = Server { front_end, connection, events };

    match request.and_then(|request| server.handle(request)) {
        Ok(()) => Ok(()),
        Err(error) if server.send_last(Message::<()>::from_error(&error)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Moves the socket off stdin, so that hooks and other child processes can neither read it nor keep it open.
fn take_socket_from_stdin() -> io::Result<UnixStream> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket.into())
}

fn read_request(socket: &UnixStream) -> Result<Request> {
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).context("cannot read the request")?;

    // The parser's own error could quote a secret from the request.
    serde_json::from_str(&line).map_err(|_| {
        Error::environment("the background process cannot understand its request")
            .hint("if git-pcc was just upgraded, restart this program")
    })
}

/// The socket to the front end. It is `None` once the last message has been sent.
#[derive(Clone)]
struct Connection(Arc<Mutex<Option<UnixStream>>>);

impl Connection {
    fn send_event(&self, message: Message<()>) {
        if let Some(socket) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            write_line(socket, &message).or_trace("the front end has gone");
        }
    }

    fn take_socket(&self) -> Option<UnixStream> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

struct Server {
    front_end: FrontEnd,
    connection: Connection,
    events: EventSink,
}

impl Server {
    fn handle(&self, request: Request) -> Result<()> {
        let project = Project::open(&request.dir.0)?;
        (self.front_end.on_project_opened)(&project);
        if request.collects_first {
            self.collect_needed_runs(&project, &request.operation);
        }

        let runner =
            ActionRunner { project: &project, tools: self.front_end.tools, events: &self.events };
        match request.operation {
            Operation::Run { request, replies_at_start } => {
                self.run(project, *request, replies_at_start)?;
            }
            Operation::Batch(request) => self.run_batch(project, *request)?,
            Operation::Work(request) => block_on(self.work(project, *request))?,
            Operation::Perform(action) => {
                let mut report = runner.perform(&action)?;
                let summary = self.summarize(&project, action, &report);
                if let Some(request) = report.take_run() {
                    return self.run_for_action(project, request, &summary);
                }
                let was_delivered = self.send_last(Message::Reply(&summary));
                if !was_delivered && !summary.is_good {
                    tracing::warn!("{}", summary.text.full);
                }
            }
            Operation::Preview(action) => {
                let (action, report) = runner.preview(action)?;
                self.send_last(Message::Reply(self.summarize(&project, action, &report)));
            }
        }
        Ok(())
    }

    fn summarize(&self, project: &Project, action: Action, report: &ActionReport) -> ActionSummary {
        let text = (self.front_end.describe)(project, report);
        ActionSummary { action, is_good: report.is_good(), text }
    }

    fn run(&self, project: Project, request: RunRequest, replies_at_start: bool) -> Result<()> {
        let request = request.into_launch_request(self.front_end.tools)?;
        let on_started = |report: &RunReport| {
            hide_from_failure_log(&report.secrets);
            if replies_at_start {
                self.send_last(Message::Reply(report));
            }
        };
        let report = block_on(launch_and_check(project, request, &self.events, on_started))?;

        // This sends nothing if the reply went out at the start.
        self.send_last(Message::Reply(report));
        Ok(())
    }

    /// Carries out the run that takes the user's words to an agent. They only count as sent once it has started.
    fn run_for_action(
        &self,
        project: Project,
        request: RunRequest,
        summary: &ActionSummary,
    ) -> Result<()> {
        let request = request.into_launch_request(self.front_end.tools)?;
        let has_started = AtomicBool::new(false);
        let on_started = |report: &RunReport| {
            hide_from_failure_log(&report.secrets);
            has_started.store(true, Ordering::Relaxed);
            self.send_last(Message::Reply(summary));
        };
        let report = block_on(launch_and_check(project, request, &self.events, on_started))?;
        if has_started.load(Ordering::Relaxed) {
            return Ok(());
        }

        let cause = report.detail.as_deref().unwrap_or(report.outcome.description());
        let error =
            Error::environment(format!("the agent of {} did not start: {cause}", report.name));
        Err(Error { hint: report.hint, ..error })
    }

    fn run_batch(&self, project: Project, request: BatchRequest) -> Result<()> {
        let secret_sources = request.options.grants.secrets.clone();
        let plan = block_on(request.plan(project, self.front_end.tools, &self.events))?;
        hide_from_failure_log(&secret_sources);
        self.send_last(Message::Reply(plan.outline.tasks));
        let Some(batch) = plan.batch else { return Ok(()) };
        let report = block_on(batch.run(&unwatched(), &|_| (), &self.events))?;

        // These failures are only in the report, which nobody reads.
        for row in &report.tasks {
            if let (batch::State::NotStarted, Some(reason)) = (row.state, &row.reason) {
                tracing::warn!("{} was not started: {reason}", row.name);
            }
        }
        for refused in &report.published.refused {
            tracing::warn!("{} has no pull request: {}", refused.name, refused.reason);
        }
        Ok(())
    }

    async fn work(&self, project: Project, request: WorkRequest) -> Result<()> {
        let secret_sources = request.options.grants.secrets.clone();
        let work = Work::begin(project, request, self.front_end.tools, &self.events).await?;
        hide_from_failure_log(&secret_sources);
        if work.has_nothing_to_do()? {
            self.send_last(Message::Reply(work.run(&unwatched(), &self.events).await?));
            return Ok(());
        }

        let mut report = work.report()?;
        report.backlog.is_working = true;
        self.send_last(Message::Reply(report));
        if !work.is_following() {
            work.run(&unwatched(), &self.events).await?;
        }
        Ok(())
    }

    /// Collects the walked-away runs that have ended and whose work the operation needs.
    fn collect_needed_runs(&self, project: &Project, operation: &Operation) {
        let names = sessions_needed_by(operation);
        if names.is_empty() || !collect::has_any(project.repo.common_dir()) {
            return;
        }

        let unwatched = |_: &RunReport| EventSink::new(|_| ());
        match collect::collect_ended(project.clone(), &Needed::Named(names), unwatched) {
            Ok(report) => {
                for run in &report.collected {
                    self.events.note(format!(
                        "collected {}, which {}",
                        run.name,
                        run.outcome.description()
                    ));
                }
                for problem in &report.problems {
                    self.events.warn(problem.with_next_step());
                }
            }
            Err(error) => self.events.warn(error.with_next_step()),
        }
    }

    /// Sends the reply or the failure, after all events. Returns whether the front end was still there to get it.
    fn send_last(&self, message: Message<impl Serialize>) -> bool {
        self.events.finish();
        let Some(socket) = self.connection.take_socket() else { return false };

        // Whoever reads the front end's stderr through a pipe must not be kept waiting by this process.
        close_stderr().or_log("cannot close stderr");
        write_line(&socket, &message).or_trace("the front end has gone").is_some()
    }
}

fn sessions_needed_by(operation: &Operation) -> Vec<String> {
    match operation {
        Operation::Run { request, .. } => {
            let name = request.name.as_ref().map(ToString::to_string);
            name.into_iter().chain(request.base.clone()).collect()
        }
        Operation::Batch(request) => {
            request.tasks.name.iter().chain(&request.tasks.base).cloned().collect()
        }
        Operation::Perform(
            Action::Rebase(name) | Action::Land(name) | Action::Remove { name, .. },
        ) => vec![name.to_string()],
        Operation::Perform(
            Action::Send { .. }
            | Action::Answer { .. }
            | Action::Approve { .. }
            | Action::RequestChanges { .. }
            | Action::Stop(_)
            | Action::Undo(_),
        )
        | Operation::Work(_)
        | Operation::Preview(_) => Vec::new(),
    }
}

fn hide_from_failure_log(secret_sources: &[String]) {
    let (secrets, _unreadable) = secrets::read_stored_sources(secret_sources);
    failure_log::also_redact(secrets::redactor_of(&secrets));
}

fn close_stderr() -> io::Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    Ok(rustix::stdio::dup2_stderr(null)?)
}
