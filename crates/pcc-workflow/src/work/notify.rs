//! Runs the user's `notify.command` when a task needs them, when the backlog pauses itself, and when it ends.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::process::{Process, wait_until};
use pcc_core::{config, lossy_path};
use pcc_repo::backlog::view::{Report, Row, Rows, State};
use pcc_repo::backlog::{Pause, Stage, StoredBacklog, Task};
use pcc_repo::project::Project;
use pcc_run::EventSink;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Serialize;

/// How long the command may take for one event.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    NeedsYou,
    Failed,
    Paused,
    BacklogEnded,
}

/// What the command reads on its stdin, as one line of JSON.
#[derive(Serialize)]
struct Event<'a> {
    event: Kind,
    repository: String,
    /// The event in one sentence.
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<&'a [Row]>,
}

/// Sends events one after another, on a thread of its own, so that a slow command holds up no task.
pub struct Notifier {
    repository: PathBuf,
    /// It is `None` if no command is set.
    worker: Option<(mpsc::Sender<String>, JoinHandle<()>)>,
    /// The trouble that was last reported.
    pause_reason: Option<String>,
}

impl Notifier {
    pub fn start(project: &Project, events: &EventSink) -> Self {
        let repository = project.repo.main_checkout();
        let worker = project.settings.text(None, config::NOTIFY_COMMAND).map(|line| {
            let (sender, queue) = mpsc::channel::<String>();
            let dir = repository.clone();
            let events = events.clone();
            let thread = thread::spawn(move || {
                for event in queue {
                    if let Err(error) = run_command(&line, &dir, &event) {
                        tracing::warn!("{error}");
                        events.warn(error.with_next_step());
                    }
                }
            });
            (sender, thread)
        });
        Self { repository, worker, pause_reason: None }
    }

    fn send(&self, event: Kind, message: String, task: Option<Row>, tasks: Option<&[Row]>) {
        let Some((sender, _)) = &self.worker else { return };
        let event = Event { event, repository: lossy_path(&self.repository), message, task, tasks };
        sender.send(serde_json::json!(event).to_string()).or_log("cannot run notify.command");
    }

    /// Reports each problem that has not been reported yet, by this process or an earlier one.
    pub fn report_problems(&mut self, backlog: &mut StoredBacklog) -> Result<()> {
        if self.worker.is_none() {
            return Ok(());
        }
        let pause_reason = match &backlog.control.pause {
            Some(Pause::Trouble(reason)) => Some(reason.clone()),
            _ => None,
        };
        if pause_reason != self.pause_reason
            && let Some(reason) = &pause_reason
        {
            self.send(Kind::Paused, format!("The backlog is paused: {reason}"), None, None);
        }
        self.pause_reason = pause_reason;

        if !backlog.tasks().any(has_unreported_problem) {
            return Ok(());
        }
        backlog.update(|editor| {
            let rows = Rows::new(editor, &[], editor.now);
            let tasks = editor.tasks().filter(|task| has_unreported_problem(task));
            for (id, row) in tasks.map(|task| (task.id, rows.row(task))).collect::<Vec<_>>() {
                let reason = row.reason.clone().unwrap_or_default();
                let kind = if row.state == State::Failed { Kind::Failed } else { Kind::NeedsYou };
                self.send(
                    kind,
                    format!("{} {}: {reason}", row.name, row.state.label()),
                    Some(row),
                    None,
                );
                editor.change(id, |progress| progress.notified_of = Some(reason));
            }
            Ok(())
        })
    }

    /// Reports the end of the backlog, and waits until the command has had every event.
    pub fn finish(self, report: &Report) {
        let message = format!("The backlog has ended: {}", report.summary());
        self.send(Kind::BacklogEnded, message, None, Some(&report.tasks));
        if let Some((sender, thread)) = self.worker {
            drop(sender);
            if thread.join().is_err() {
                tracing::error!("the thread that runs notify.command panicked");
            }
        }
    }
}

fn has_unreported_problem(task: &Task) -> bool {
    let has_problem = matches!(
        task.stage(),
        Stage::Proposed | Stage::ToApprove | Stage::NeedsYou(_) | Stage::Failed(_)
    ) || task.has_exhausted_its_delays() && task.progress.step.is_none();
    has_problem && !task.is_of_a_batch() && task.progress.notified_of.is_none()
}

fn run_command(line: &str, dir: &Path, event: &str) -> Result<()> {
    // Unlike pipes, files cannot block either side, whatever the command reads or leaves running.
    let files = || {
        let mut input = tempfile::tempfile()?;
        writeln!(input, "{event}")?;
        input.rewind()?;
        let errors = tempfile::tempfile()?;
        io::Result::Ok((input, errors.try_clone()?, errors))
    };
    let (input, stderr, errors) = files().context("cannot run notify.command")?;
    let process = Process::new("/bin/sh").arg("-c").arg(line).current_dir(dir).stdin(input);
    let mut child = process.spawn(Stdio::null(), stderr)?;

    let has_ended = wait_until(TIMEOUT, || !matches!(child.try_wait(), Ok(None)));
    if !has_ended {
        kill_process_group(Pid::from_child(&child), Signal::KILL)
            .or_trace("notify.command has just ended");
    }
    let status = child.wait().context("cannot wait for notify.command")?;
    let problem = match (has_ended, status.success()) {
        (true, true) => return Ok(()),
        (true, false) => format!("failed ({status}): {}", start_of(&errors)),
        (false, _) => format!("was stopped after {} seconds", TIMEOUT.as_secs()),
    };
    Err(Error::environment(format!("notify.command {problem}"))
        .hint("try it by hand, with a line of JSON on its stdin"))
}

fn start_of(file: &File) -> String {
    let mut bytes = [0; 500];
    let length = file.read_at(&mut bytes, 0).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..length]).trim().to_owned()
}
