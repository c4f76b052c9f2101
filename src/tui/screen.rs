//! Takes the terminal, and gives it back as it was however the dashboard ends.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::event::{self, EnableBracketedPaste, Event};
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::process::{env_var, is_signal_ignored};
use pcc_core::terminal::RESET;
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::iterator::Signals;

use super::updates::{Update, UpdateSender};
use super::{shell, view};

/// The exit status after a panic, which is the same as Rust's own.
const PANIC_STATUS: i32 = 101;

/// The terminal's modes from before the dashboard started.
static ORIGINAL_MODES: OnceLock<Termios> = OnceLock::new();
/// Whether the dashboard has the terminal. Like the screen itself, this is changed only under stdout's lock.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub fn require_a_terminal() -> Result<()> {
    let problem = if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        "the dashboard needs a terminal for its input and its output"
    } else if env_var("TERM").is_some_and(|name| name == "dumb") {
        "the dashboard needs a terminal that can move its cursor, and TERM is dumb"
    } else {
        return Ok(());
    };
    Err(Error::environment(problem).hint("run it in one, or use `git pcc status`"))
}

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_colour: bool,
}

impl Screen {
    pub fn enter(sender: UpdateSender) -> Result<Self> {
        let modes = termios::tcgetattr(io::stdin()).context("cannot read the terminal's modes")?;
        ORIGINAL_MODES.get_or_init(|| modes);
        exit_on_panic();
        watch_signals(sender)?;
        let screen = Self { terminal: new_terminal()?, has_colour: env_var("NO_COLOR").is_none() };
        take_terminal().map(|()| screen)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> Result<()> {
        let _stdout_lock = io::stdout().lock();
        let has_colour = self.has_colour;
        let drawn = self.terminal.draw(|frame| {
            render(frame);
            view::make_safe(frame.buffer_mut(), has_colour);
        });
        drawn.map(drop).context("cannot draw on the terminal")
    }

    /// Returns a key or another event that is waiting, without blocking.
    pub fn next_event(&self) -> Result<Option<Event>> {
        // Under `nohup`, no signal says that the terminal has closed.
        if !io::stdin().is_terminal() {
            return Err(Error::environment("the terminal has closed"));
        }
        // With a timeout of zero, crossterm would not even look.
        if !event::poll(Duration::from_millis(1)).context("cannot read the terminal")? {
            return Ok(None);
        }
        event::read().map(Some).context("cannot read the terminal")
    }

    /// Sets the terminal up again, since another program may have used it. The next frame is drawn in full.
    pub fn reset(&mut self) -> Result<()> {
        self.release_during(|| ())
    }

    /// Gives the terminal back while `work` runs. The next frame is drawn in full.
    pub fn release_during<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        restore_terminal();
        let result = work();
        // After `bg` or `kill %1`, touching the terminal would stop the process again.
        while termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp()) {
            std::thread::sleep(Duration::from_millis(100));
        }
        self.terminal = new_terminal()?;
        take_terminal().map(|()| result)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore_terminal();
    }
}

fn new_terminal() -> Result<Terminal<CrosstermBackend<BufWriter<Stdout>>>> {
    Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
        .context("cannot measure the terminal")
}

fn take_terminal() -> Result<()> {
    let mut out = io::stdout().lock();
    IS_TAKEN.store(true, Ordering::Relaxed);
    restore_modes();
    crossterm::terminal::enable_raw_mode()
        .and_then(|()| {
            crossterm::execute!(
                out,
                EnterAlternateScreen,
                Clear(ClearType::All),
                EnableBracketedPaste
            )
        })
        .context("cannot take over the terminal")
}

/// Restores the terminal's modes. A shell that was killed has left its own.
fn restore_modes() {
    if let Some(modes) = ORIGINAL_MODES.get() {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, modes)
            .or_trace("cannot restore the terminal's modes");
    }
}

/// Restores the terminal. Nothing can be done about a failure, which means that the terminal is gone.
fn restore_terminal() {
    let mut out = io::stdout().lock();
    if IS_TAKEN.swap(false, Ordering::Relaxed) {
        crossterm::terminal::disable_raw_mode().or_trace("cannot leave raw mode");
        out.write_all(RESET.as_bytes()).or_trace("cannot reset the terminal");
        crossterm::execute!(out, LeaveAlternateScreen)
            .or_trace("cannot leave the alternate screen");
    }
}

/// Restores the terminal and exits. It keeps stdout's lock to the end, so that no other thread draws again.
fn exit(status: i32, before_exit: impl FnOnce()) -> ! {
    let _stdout_lock = io::stdout().lock();
    restore_terminal();
    before_exit();
    std::process::exit(status)
}

/// Makes a panic in any thread end the process. A dashboard that had lost a thread would show stale data.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| exit(PANIC_STATUS, || report(panic))));
}

fn watch_signals(sender: UpdateSender) -> Result<()> {
    let fatal =
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|signal| !is_signal_ignored(*signal));
    let mut signals =
        Signals::new(fatal.chain([SIGWINCH, SIGCONT])).context("cannot catch signals")?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            match signal {
                SIGWINCH => sender.send(Update::Resized),
                SIGCONT => sender.send(Update::Continued),
                // Those keys were meant for the shell.
                SIGINT | SIGQUIT if shell::is_open() => {}
                _ => exit(128 + signal, || {
                    if shell::hang_up() {
                        restore_modes();
                    }
                }),
            }
        }
    });
    Ok(())
}

/// Suspends the whole process group, since the user's shell waits for the `git` that started this process.
pub fn suspend() {
    kill_current_process_group(Signal::TSTP).or_log("cannot suspend the dashboard");
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    use super::*;
    use crate::tui::updates::UpdateReceiver;

    /// Runs itself again on a terminal, and panics there.
    #[test]
    fn a_panic_in_any_thread_gives_the_terminal_back_before_it_is_reported() {
        const INSIDE: &str = "PANIC_ON_THE_SCREEN";
        if env_var(INSIDE).is_some() {
            let _screen = Screen::enter(UpdateReceiver::new().unwrap().sender()).unwrap();
            std::thread::spawn(|| panic!("a worker broke")).join().unwrap_err();
            std::process::exit(0);
        }
        let mut controller = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY;
        let path = std::ffi::OsStr::from_bytes(name.as_bytes());
        let terminal = File::from(rustix::fs::open(path, flags, 0.into()).unwrap());
        let size = termios::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&terminal, size).unwrap();
        let before = termios::tcgetattr(&terminal).unwrap().local_modes;
        let end = || terminal.try_clone().unwrap();
        let status = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "--exact", std::thread::current().name().unwrap()])
            .env_clear()
            .env(INSIDE, "1")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .status();
        assert_eq!(status.unwrap().code(), Some(PANIC_STATUS));
        assert_eq!(termios::tcgetattr(&terminal).unwrap().local_modes, before);
        rustix::io::ioctl_fionbio(&controller, true).unwrap();
        let mut shown = Vec::new();
        // The terminal is still open, so the read ends with `WouldBlock`.
        controller.read_to_end(&mut shown).unwrap_err();
        let shown = String::from_utf8_lossy(&shown);
        let places = ["\x1b[?1049h", "\x1b[?1049l", "a worker broke"].map(|text| shown.find(text));
        assert!(places[0].is_some() && places.is_sorted(), "{shown:?}");
    }
}
