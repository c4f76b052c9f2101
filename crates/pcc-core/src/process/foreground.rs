//! Runs a program that has the terminal. This process outlives it in order to clean up, whatever signal ends it.

use std::io::{self, IsTerminal, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};
use rustix::process::{Pid, Signal, WaitOptions, kill_current_process_group, waitpid};
use rustix::termios;

use super::Process;
use crate::error::{Context, OrLog, Result};
use crate::terminal::RESET;

const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";

/// The process to which signals are forwarded, or 0 while there is none.
static CHILD_PID: AtomicI32 = AtomicI32::new(0);

extern "C" fn forward_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let child = CHILD_PID.load(Ordering::Relaxed);
    // SAFETY: the kernel gives a valid `info`, and `kill` may be called in a handler.
    unsafe {
        // A key such as Ctrl-C has reached the child already.
        let is_from_a_key = [SIGINT, SIGQUIT].contains(&signal) && (*info).si_pid() == 0;
        if child > 0 && !is_from_a_key {
            libc::kill(child, signal);
        }
    }
}

/// Returns a signal's current handler, which may be `SIG_DFL` or `SIG_IGN`.
fn disposition(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction
    }
}

/// Whether this process ignores a signal, as it does SIGHUP under `nohup`.
pub fn is_signal_ignored(signal: c_int) -> bool {
    disposition(signal) == libc::SIG_IGN
}

/// Whether this process has a handler for a signal.
pub(super) fn is_caught(signal: c_int) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&disposition(signal))
}

/// Does something while this thread has a signal blocked. One that arrives meanwhile is handled afterwards.
pub(super) fn with_blocked<T>(signal: c_int, action: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid `sigset_t`, and each call gets pointers to such sets.
    unsafe {
        let mut blocked: libc::sigset_t = std::mem::zeroed();
        let mut before: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut blocked);
        libc::sigaddset(&mut blocked, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

/// Makes the signals that would end this process go to the child. A signal that is ignored stays ignored.
fn forward_terminating_signals() {
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        if is_signal_ignored(signal) {
            continue;
        }
        // SAFETY: all zeros is a valid `sigaction`, and the handler does only what a handler may.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = forward_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Restores the terminal after a program that was killed, and so had no chance to do that itself.
fn restore_terminal(modes: &termios::Termios) {
    termios::tcsetattr(io::stdin(), termios::OptionalActions::Flush, modes)
        .or_trace("cannot restore the terminal's modes");
    if io::stdout().is_terminal() {
        writeln!(io::stdout(), "{LEAVE_ALTERNATE_SCREEN}{RESET}")
            .or_trace("cannot reset the terminal");
    }
}

impl Process {
    /// Runs the program on the terminal, and returns its exit status as a shell would. `on_started` is given its process
    /// id. From here on, signals that would end this process go to the program.
    pub fn run_on_terminal(self, on_started: impl FnOnce(u32)) -> Result<u8> {
        forward_terminating_signals();
        let modes = termios::tcgetattr(io::stdin());
        let child = self.spawn(Stdio::inherit(), Stdio::inherit())?;
        let pid = Pid::from_child(&child);
        CHILD_PID.store(pid.as_raw_nonzero().get(), Ordering::Relaxed);
        on_started(child.id());

        loop {
            let waited = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::UNTRACED));
            let Some((_, status)) = waited.context("cannot wait for a program")? else { continue };
            let has_the_terminal =
                termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
            let signal = status.terminating_signal();
            let was_killed = signal.is_some_and(|signal| signal != SIGINT);
            if was_killed
                && has_the_terminal
                && let Ok(modes) = &modes
            {
                restore_terminal(modes);
            }
            if let Some(code) = status.exit_status().or(signal.map(|signal| 128 + signal)) {
                CHILD_PID.store(0, Ordering::Relaxed);
                return Ok(code as u8);
            }

            // The program has suspended itself, as on Ctrl-Z. The shell notices only if the whole job stops.
            if has_the_terminal {
                kill_current_process_group(Signal::TSTP).or_log("cannot suspend the job");
            }
        }
    }
}
