//! A shell for a session, which has the terminal until it exits.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use pcc_core::SessionName;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, variable};
use pcc_git::REPOSITORY_VARIABLES;
use rustix::process::{Pid, Signal, getpgrp, kill_process};

use super::jobs::{Jobs, Printed};

const HANG_UP_TIME: Duration = Duration::from_secs(2);

/// The shell's process, or zero.
static OPEN: AtomicI32 = AtomicI32::new(0);

pub struct Place {
    pub name: SessionName,
    /// `None` for its running sandbox.
    pub folder: Option<PathBuf>,
}

pub fn open(jobs: &Jobs, Place { name, folder }: &Place) -> Result<()> {
    let kind = if folder.is_some() { "worktree" } else { "sandbox" };
    let _ = writeln!(io::stdout(), "A shell in the {kind} of {name}. Exit it to go back.");
    if let Some(folder) = folder {
        let program = variable("SHELL").unwrap_or_else(|| "/bin/sh".to_owned());
        let shell =
            Process::attended(program).without_env(REPOSITORY_VARIABLES).current_dir(folder);
        let started = shell.spawn(Stdio::inherit(), Stdio::inherit());
        return attend(started.map_err(|error| error.hint("set SHELL to your shell's path"))?)
            .map(drop);
    }
    // Its complaint would vanish as the dashboard comes back.
    let errors = Printed::new()?;
    let shell = jobs.command(&["sandbox", "shell", name.as_str()]).in_foreground();
    let is_good = attend(shell.stdin(Stdio::inherit()).spawn(Stdio::inherit(), errors.sink()?)?)?;
    match errors.text() {
        text if is_good || text.is_empty() => Ok(()),
        text => Err(Error::environment(text.replace('\n', "; "))),
    }
}

fn attend(mut shell: Child) -> Result<bool> {
    OPEN.store(Pid::from_child(&shell).as_raw_nonzero().get(), Ordering::SeqCst);
    let status = shell.wait();
    // A shell that was killed has not handed the terminal back, and asking for it would stop us.
    // SAFETY: no handler is installed, and the earlier disposition is put back.
    unsafe {
        let before = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        let _ = rustix::termios::tcsetpgrp(io::stdin(), getpgrp());
        libc::signal(libc::SIGTTOU, before);
    }
    OPEN.store(0, Ordering::SeqCst);
    status.map(|status| status.success()).context("cannot wait for the shell")
}

pub fn is_open() -> bool {
    OPEN.load(Ordering::SeqCst) != 0
}

/// Ends the shell, so that it does not fight the user's own for the terminal. True if one has ended.
pub fn hang_up() -> bool {
    let Some(shell) = Pid::from_raw(OPEN.load(Ordering::SeqCst)) else { return false };
    let _ = kill_process(shell, Signal::HUP);
    let began = Instant::now();
    while is_open() && began.elapsed() < HANG_UP_TIME {
        std::thread::sleep(Duration::from_millis(10));
    }
    !is_open()
}
