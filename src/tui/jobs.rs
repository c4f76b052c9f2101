//! Runs actions as `git pcc` commands. Each has a session of its own and prints to a file, so that it
//! goes on to its end when the dashboard closes.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use pcc_core::error::{Context, Result};
use pcc_core::process::{Process, this_program};
use pcc_core::terminal;
use pcc_git::REPOSITORY_VARIABLES;
use pcc_repo::project::Project;
use pcc_repo::undo;

use super::action::{Action, Purpose};
use super::mailbox::{Post, Update};

const MAX_SHOWN: u64 = 16 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Jobs {
    project: Project,
    /// Found at the start, since an upgrade would make the running one nameless.
    program: PathBuf,
    /// The main checkout.
    home: PathBuf,
    /// The folder that the user began in, from whose `HEAD` a new task starts.
    start: PathBuf,
    post: Post,
}

/// A nameless file that a command prints to.
pub struct Printed(File);

impl Printed {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().in_tmpdir().map(Self)
    }

    pub fn sink(&self) -> Result<File> {
        self.0.try_clone().context("cannot share a temporary file")
    }

    /// Its end, cleaned for a terminal.
    pub fn text(&self) -> String {
        let length = self.0.metadata().map_or(0, |it| it.len());
        let mut bytes = vec![0; length.min(MAX_SHOWN) as usize];
        let read = self.0.read_at(&mut bytes, length.saturating_sub(MAX_SHOWN)).unwrap_or(0);
        terminal::block(&String::from_utf8_lossy(&bytes[..read])).trim_end().to_owned()
    }
}

impl Jobs {
    pub fn new(project: Project, home: PathBuf, start: PathBuf, post: Post) -> Result<Self> {
        Ok(Self { project, program: this_program()?, home, start, post })
    }

    pub fn command(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Process {
        let command = Process::new(&self.program).args(arguments);
        command.without_env(REPOSITORY_VARIABLES).current_dir(&self.home)
    }

    pub fn start(&self, number: usize, action: Action) {
        let jobs = self.clone();
        thread::spawn(move || {
            let tell = |output, has_succeeded| {
                jobs.post.send(Update::Job { number, output, has_succeeded })
            };
            match jobs.run(&action, &[], |output| tell(output, None)) {
                Ok((status, output)) => tell(output, Some(status == Some(0))),
                Err(error) => tell(format!("error: {}", error.sentence()), Some(false)),
            }
        });
    }

    pub fn preview(&self, number: usize, action: Action) {
        let jobs = self.clone();
        thread::spawn(move || {
            let preview = jobs.dry_run(action);
            let preview =
                preview.unwrap_or_else(|error| Err(format!("error: {}", error.sentence())));
            jobs.post.send(Update::Preview(number, preview));
        });
    }

    fn dry_run(&self, action: Action) -> Result<Result<(Action, String), String>> {
        let action = match action {
            Action::Kill(_) => {
                let text = "Ends its agent or its run. The work so far is kept.";
                return Ok(Ok((action, text.to_owned())));
            }
            Action::Undo(None) => {
                let request = undo::Request { number: None, keeps_later_work: true, dry_run: true };
                match undo::undo(&Project::at(self.project.repo.common_dir())?, &request)?.undone {
                    None => return Ok(Err("There is nothing to undo.".to_owned())),
                    number => Action::Undo(number),
                }
            }
            action => action,
        };
        match (self.run(&action, &["--dry-run"], drop)?, action) {
            ((Some(0), text), action) => Ok(Ok((action, text))),
            // Work would go with it, which the forced one lists.
            ((Some(1), _), Action::Remove { name, force: false }) => {
                self.dry_run(Action::Remove { name, force: true })
            }
            ((_, text), _) => Ok(Err(text)),
        }
    }

    /// Returns its exit status, unless a signal ended it, and what it printed.
    fn run(
        &self,
        action: &Action,
        flags: &[&str],
        on_progress: impl Fn(String),
    ) -> Result<(Option<i32>, String)> {
        let mut command = self.command(&action.arguments()).args(flags).detached();
        if matches!(action, Action::Write(Purpose::Task, _)) && self.start.is_dir() {
            command = command.current_dir(&self.start);
        }
        if let Some(prompt) = action.prompt() {
            let mut file = tempfile::tempfile().in_tmpdir()?;
            let written = file.write_all(prompt.as_bytes()).and_then(|()| file.rewind());
            written.context("cannot write the prompt to a temporary file")?;
            command = command.stdin(file);
        }
        let printed = Printed::new()?;
        let mut told = String::new();
        let mut child = command.spawn(printed.sink()?, printed.sink()?)?;
        loop {
            let ended = child.try_wait().context("cannot wait for a command")?;
            let text = printed.text();
            match ended {
                Some(status) if status.code().is_none() => {
                    return Ok((None, format!("{text}\nerror: it was ended by {status}")));
                }
                Some(status) => return Ok((status.code(), text)),
                None if text != told => on_progress(text.clone()),
                None => {}
            }
            told = text;
            thread::sleep(PROGRESS_INTERVAL);
        }
    }
}
