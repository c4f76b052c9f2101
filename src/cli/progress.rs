//! Shows on a terminal that a slow command is at work, until it has something of its own to say.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use pcc_core::error::OrLog;
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

use super::args::Command;

/// How long a command works before its progress is shown.
const DELAY: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(100);

static INDICATOR: Mutex<Option<ProgressBar>> = Mutex::new(None);

enum Form {
    Spinner,
    /// One plain line. This is for work in which a hook may print or a key may ask for its passphrase, which a
    /// spinner would draw over.
    Line,
}

fn activity(command: &Command) -> Option<(Form, &'static str)> {
    Some(match command {
        Command::Status(_) => (Form::Spinner, "Looking at the sessions"),
        Command::Diff(_) => (Form::Spinner, "Collecting the changes"),
        Command::Review(args) if args.request_changes.is_none() => {
            (Form::Spinner, "Reading the work")
        }
        Command::Forecast(_) => (Form::Spinner, "Trying the merges"),
        Command::Merges(args) if !args.watch => (Form::Spinner, "Looking for merges"),
        Command::Stop(_) => (Form::Spinner, "Waiting for it to stop"),
        Command::Remove(_) => (Form::Spinner, "Saving and removing"),
        Command::Cleanup(_) => (Form::Spinner, "Cleaning up"),
        Command::Doctor => (Form::Spinner, "Checking"),
        Command::Compare(_) => (Form::Spinner, "Comparing"),
        Command::New(_) => (Form::Line, "Making the worktree"),
        Command::Undo(_) => (Form::Line, "Restoring"),
        Command::Rebase(_) => (Form::Line, "Rebasing"),
        Command::Land(_) => (Form::Line, "Preparing to land"),
        Command::Pr(_) => (Form::Line, "Waiting for the remote"),
        // With --continue, git may open an editor.
        Command::Conflicts(args) if !args.continues => (Form::Line, "Reading the conflicts"),
        _ => return None,
    })
}

fn indicator() -> MutexGuard<'static, Option<ProgressBar>> {
    INDICATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether stderr is a terminal. As with git, a job in the background keeps off the screen.
fn may_draw() -> bool {
    io::stderr().is_terminal() && !tcgetpgrp(io::stderr()).is_ok_and(|group| group != getpgrp())
}

pub fn begin(command: &Command) {
    let Some((form, message)) = activity(command) else { return };
    if !may_draw() {
        return;
    }

    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden());
    *indicator() =
        Some(bar.with_style(style.expect("the template is valid")).with_message(message));
    std::thread::spawn(move || {
        std::thread::sleep(DELAY);
        match (indicator().as_ref(), form) {
            (None, _) => {}
            (Some(bar), Form::Spinner) => {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(TICK);
            }
            (Some(_), Form::Line) => {
                writeln!(io::stderr(), "{message}…").or_trace("cannot write to the terminal");
            }
        }
    });
}

/// Shows how many of a command's items are done, until something is printed.
pub fn show_count(done: usize, total: usize, message: String) {
    if !may_draw() {
        return;
    }
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {wide_msg}");
    let mut indicator = indicator();
    let bar = indicator.get_or_insert_with(|| ProgressBar::new(total as u64));
    bar.set_style(style.expect("the template is valid"));
    bar.set_position(done as u64);
    bar.set_message(message);
}

/// Clears the progress. Whatever prints calls this first.
pub fn end() {
    if let Some(bar) = indicator().take() {
        bar.disable_steady_tick();
        bar.finish_and_clear();
    }
}
