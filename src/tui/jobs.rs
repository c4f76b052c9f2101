//! Carries out the user's commands. Each is a request to a detached process, which finishes even if the dashboard
//! closes. A thread for each one passes its progress and its result to the screen.

use std::path::{Path, PathBuf};
use std::thread;

use pcc_core::error::{Error, Result};
use pcc_core::process::this_program;
use pcc_core::{LogEntry, Outcome, SessionName, terminal};
use pcc_workflow::action::Action;
use pcc_workflow::detached::{ReportText, Spawner, WaitUntil};
use pcc_workflow::run_request::{RunRequest, Work};

use super::command::{Command, InputKind};
use super::output_file::OutputFile;
use super::review::{self, Wanted};
use super::state::{JobProgress, Preview};
use super::updates::{Update, UpdateSender};
use crate::plain_events::{self, end_line};

/// How many bytes of a job's progress are kept, from its end.
const MAX_PROGRESS_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct JobRunner {
    /// The path of git-pcc itself. It is found at the start, since an upgrade would leave the running one nameless.
    pub program: PathBuf,
    pub main_checkout: PathBuf,
    /// The folder that the user began in, from whose `HEAD` a new task starts.
    start_dir: PathBuf,
    sender: UpdateSender,
}

/// How a job has ended.
struct JobResult {
    has_succeeded: bool,
    text: ReportText,
}

impl JobRunner {
    pub fn new(main_checkout: PathBuf, start_dir: PathBuf, sender: UpdateSender) -> Result<Self> {
        Ok(Self { program: this_program()?, main_checkout, start_dir, sender })
    }

    /// Starts a command, and reports on it as the job at `index`.
    pub fn start(&self, index: usize, command: Command) {
        let runner = self.clone();
        thread::spawn(move || {
            let mut output = String::new();
            let result = runner.run(index, command, &mut output).unwrap_or_else(|error| {
                let headline =
                    format!("error: {}", error.message.lines().next().unwrap_or_default());
                JobResult {
                    has_succeeded: false,
                    text: ReportText { headline, full: describe(&error) },
                }
            });

            let progress = JobProgress {
                output: terminal::sanitize_text(&(output + &result.text.full)),
                headline: Some(result.text.headline),
                has_succeeded: Some(result.has_succeeded),
            };
            runner.sender.send(Update::Job(index, progress));
        });
    }

    /// Starts the dry run of an action, for the dialog with this number.
    pub fn preview(&self, dialog_number: usize, action: Action) {
        let runner = self.clone();
        thread::spawn(move || {
            let preview =
                runner.dry_run(action).unwrap_or_else(|error| Preview::Refused(describe(&error)));
            runner.sender.send(Update::Preview(dialog_number, preview));
        });
    }

    /// Starts to read a review that the user has asked to see.
    pub fn load_review(&self, wanted: Wanted) {
        let runner = self.clone();
        thread::spawn(move || {
            runner.sender.send(Update::Review(review::load::load(&runner.main_checkout, &wanted)));
        });
    }

    fn dry_run(&self, action: Action) -> Result<Preview> {
        let hook_output = OutputFile::new()?;
        let mut text = String::new();
        let summary = Spawner::in_folder(&self.program, &self.main_checkout)
            .with_hook_output(hook_output.writer()?)
            .preview(action, |entry| append_event(&mut text, entry))?;

        append_hook_output(&mut text, &hook_output);
        let text = terminal::sanitize_text(&(text + &summary.text.full));
        if summary.is_good {
            Ok(Preview::Allowed { action: summary.action, text })
        } else {
            Ok(Preview::Refused(text))
        }
    }

    /// Runs a command to its end. Its events, and what the repository's hooks print, are appended to `output`.
    fn run(&self, index: usize, command: Command, output: &mut String) -> Result<JobResult> {
        let hook_output = OutputFile::new()?;
        let spawner = Spawner::in_folder(&self.program, self.folder_for(&command))
            .with_hook_output(hook_output.writer()?);
        let on_event = |entry: &LogEntry| {
            append_event(output, entry);
            let output = terminal::sanitize_text(output);
            let headline = output.lines().last().map(str::to_owned);
            self.sender
                .send(Update::Job(index, JobProgress { output, headline, has_succeeded: None }));
        };

        let result = match command {
            Command::Submit(InputKind::Task, text) => {
                start_run(spawner, None, Work::prompt(text), on_event)
            }
            Command::Submit(InputKind::TaskIn(name), text) => {
                start_run(spawner, Some(name), Work::prompt(text), on_event)
            }
            Command::Submit(InputKind::Resume(name), text) => {
                let work = Work::Prompt { text, phase: None, resumes: true };
                start_run(spawner, Some(name), work, on_event)
            }
            Command::Submit(InputKind::Message(to), text) => {
                perform(spawner, Action::Send { to, text, interrupts: false }, on_event)
            }
            Command::Submit(InputKind::Interruption(to), text) => {
                perform(spawner, Action::Send { to, text, interrupts: true }, on_event)
            }
            Command::Submit(InputKind::Answer(name), text) => {
                perform(spawner, Action::Answer { name, text }, on_event)
            }
            Command::Perform(action) => perform(spawner, action, on_event),
        };

        append_hook_output(output, &hook_output);
        result
    }

    fn folder_for(&self, command: &Command) -> &Path {
        let is_new_task = matches!(command, Command::Submit(InputKind::Task, _));
        if is_new_task && self.start_dir.is_dir() { &self.start_dir } else { &self.main_checkout }
    }
}

fn start_run(
    spawner: Spawner,
    name: Option<SessionName>,
    work: Work,
    on_event: impl FnMut(&LogEntry),
) -> Result<JobResult> {
    let request = RunRequest { work, name, ..RunRequest::default() };
    let run = spawner.run(request, WaitUntil::Started, on_event)?;

    let headline = match run.outcome {
        Outcome::Running => format!("{} is running on {}", run.name, run.branch),
        outcome => format!("{} {}", run.name, outcome.description()),
    };
    let mut full = headline.clone();
    if let Some(detail) = &run.detail {
        full += &format!("\n  {detail}");
    }
    if let Some(hint) = &run.hint {
        full += &format!("\nhint: {hint}");
    }
    Ok(JobResult { has_succeeded: run.is_ok_so_far(), text: ReportText { headline, full } })
}

fn perform(spawner: Spawner, action: Action, on_event: impl FnMut(&LogEntry)) -> Result<JobResult> {
    let summary = spawner.perform(action, on_event)?;
    Ok(JobResult { has_succeeded: summary.is_good, text: summary.text })
}

pub fn describe(error: &Error) -> String {
    format!("error: {}\nhint: {}", error.message, error.next_step())
}

/// Appends an event to a job's output, and drops the start of output that has grown too long.
fn append_event(output: &mut String, entry: &LogEntry) {
    plain_events::append(output, &entry.event);
    let excess = output.len().saturating_sub(MAX_PROGRESS_BYTES);
    output.drain(..output.ceil_char_boundary(excess));
}

fn append_hook_output(output: &mut String, hook_output: &OutputFile) {
    end_line(output);
    output.push_str(&hook_output.tail());
    end_line(output);
}
