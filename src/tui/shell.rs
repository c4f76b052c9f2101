//! Opens a shell for a session. The shell has the terminal until it exits.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use pcc_core::SessionName;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::process::{Process, env_var, wait_until};
use pcc_git::REPOSITORY_VARIABLES;
use rustix::process::{Pid, Signal, getpgrp, kill_process};

use super::output_file::OutputFile;

const HANG_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// The process id of the open shell, or zero.
static SHELL_PID: AtomicI32 = AtomicI32::new(0);

/// Where a shell is to be opened.
pub struct ShellTarget {
    pub name: SessionName,
    /// The session's worktree, or `None` for its running sandbox.
    pub folder: Option<PathBuf>,
}

/// Opens a shell, and returns when it exits. `program` is git-pcc's own.
pub fn open(program: &Path, main_checkout: &Path, target: &ShellTarget) -> Result<()> {
    let name = &target.name;
    let place = if target.folder.is_some() { "worktree" } else { "sandbox" };
    writeln!(io::stdout(), "A shell in the {place} of {name}. Exit it to go back.")
        .or_trace("cannot write to the terminal");

    match &target.folder {
        Some(folder) => open_in_worktree(folder),
        None => open_in_sandbox(program, main_checkout, name),
    }
}

fn open_in_worktree(folder: &Path) -> Result<()> {
    let program = env_var("SHELL").unwrap_or_else(|| "/bin/sh".to_owned());
    let shell = Process::interactive(program)
        .without_env(REPOSITORY_VARIABLES)
        .current_dir(folder)
        .spawn(Stdio::inherit(), Stdio::inherit())
        .map_err(|error| error.hint("set SHELL to your shell's path"))?;
    wait_for(shell)?;
    Ok(())
}

/// Runs `git pcc sandbox shell` as the shell. Within this process, its last read of the terminal could not be
/// cancelled, and would take a key from the dashboard.
fn open_in_sandbox(program: &Path, main_checkout: &Path, name: &SessionName) -> Result<()> {
    // An error on the terminal would vanish as the dashboard comes back.
    let errors = OutputFile::new()?;
    let shell = Process::new(program)
        .args(["sandbox", "shell", name.as_str()])
        .without_env(REPOSITORY_VARIABLES)
        .current_dir(main_checkout)
        .in_foreground()
        .stdin(Stdio::inherit())
        .spawn(Stdio::inherit(), errors.writer()?)?;
    let has_succeeded = wait_for(shell)?;

    let message = errors.tail();
    if has_succeeded || message.is_empty() {
        return Ok(());
    }
    Err(Error::environment(message.replace('\n', "; ")))
}

/// Waits for the shell and takes the terminal back. Returns whether the shell exited with status 0.
fn wait_for(mut shell: Child) -> Result<bool> {
    SHELL_PID.store(Pid::from_child(&shell).as_raw_nonzero().get(), Ordering::SeqCst);
    let status = shell.wait();

    // A shell that was killed has not handed the terminal back, and asking for it would stop this process.
    // SAFETY: no handler is installed, and the earlier disposition is put back.
    unsafe {
        let before = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        rustix::termios::tcsetpgrp(io::stdin(), getpgrp())
            .or_trace("cannot take the terminal back");
        libc::signal(libc::SIGTTOU, before);
    }
    SHELL_PID.store(0, Ordering::SeqCst);
    status.map(|status| status.success()).context("cannot wait for the shell")
}

pub fn is_open() -> bool {
    SHELL_PID.load(Ordering::SeqCst) != 0
}

/// Ends the open shell, so that it does not compete with the user's own for the terminal. Returns whether one ended.
pub fn hang_up() -> bool {
    let Some(shell) = Pid::from_raw(SHELL_PID.load(Ordering::SeqCst)) else { return false };
    kill_process(shell, Signal::HUP).or_trace("the shell has exited already");
    wait_until(HANG_UP_TIMEOUT, || !is_open())
}
