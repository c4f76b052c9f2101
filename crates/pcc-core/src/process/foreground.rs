//! Runs a program that has the terminal, and stays behind it to tidy up, whatever signal ends it.

use std::io::{self, IsTerminal, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};
use rustix::process::{Pid, Signal, WaitOptions, kill_current_process_group, waitpid};
use rustix::termios;

use super::Process;
use crate::error::{Context, Result};
use crate::terminal::RESET;

const MAIN_SCREEN: &str = "\x1b[?1049l";

static CHILD: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel gives a valid `info`, and `kill` may be called in a handler.
    unsafe {
        // A key such as Ctrl-C has reached the child already.
        let is_from_a_key = [SIGINT, SIGQUIT].contains(&signal) && (*info).si_pid() == 0;
        if child > 0 && !is_from_a_key {
            libc::kill(child, signal);
        }
    }
}

fn disposition(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    disposition(signal) == libc::SIG_IGN
}

pub(super) fn is_caught(signal: c_int) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&disposition(signal))
}

impl Process {
    /// Returns its status as a shell would. From here on, signals that would end this process go to it.
    pub fn attend(self, on_started: impl FnOnce(u32)) -> Result<u8> {
        for signal in
            [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|signal| !is_ignored(*signal))
        {
            // SAFETY: all zeros is a valid `sigaction`, and the handler does only what a handler may.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = pass_on as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
        let modes = termios::tcgetattr(io::stdin());
        let child = self.spawn(Stdio::inherit(), Stdio::inherit())?;
        let pid = Pid::from_child(&child);
        CHILD.store(pid.as_raw_nonzero().get(), Ordering::Relaxed);
        on_started(child.id());
        loop {
            let waited = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::UNTRACED));
            let Some((_, status)) = waited.context("cannot wait for a program")? else { continue };
            let has_the_terminal =
                termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
            let signal = status.terminating_signal();
            if let Some(modes) = modes
                .as_ref()
                .ok()
                .filter(|_| has_the_terminal && signal.is_some_and(|it| it != SIGINT))
            {
                // It had no chance to give the terminal back as it found it.
                let _ = termios::tcsetattr(io::stdin(), termios::OptionalActions::Flush, modes);
                if io::stdout().is_terminal() {
                    let _ = writeln!(io::stdout(), "{MAIN_SCREEN}{RESET}");
                }
            }
            if let Some(code) = status.exit_status().or(signal.map(|signal| 128 + signal)) {
                CHILD.store(0, Ordering::Relaxed);
                return Ok(code as u8);
            }
            // It has suspended itself, as on Ctrl-Z. The shell notices only if the whole job stops.
            if has_the_terminal {
                let _ = kill_current_process_group(Signal::TSTP);
            }
        }
    }
}
