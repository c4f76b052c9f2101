//! Takes the terminal, and gives it back as it was however the dashboard ends.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::event::{self, EnableBracketedPaste, Event};
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{is_ignored, variable};
use pcc_core::terminal::RESET;
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::iterator::Signals;

use super::mailbox::{Post, Update};
use super::{shell, view};

/// As Rust's own.
const PANIC_STATUS: i32 = 101;

static USERS_MODES: OnceLock<Termios> = OnceLock::new();
/// Changed, like the screen itself, only under stdout's lock.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub fn require_a_terminal() -> Result<()> {
    let problem = if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        "the dashboard needs a terminal for its input and its output"
    } else if variable("TERM").is_some_and(|name| name == "dumb") {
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
    pub fn enter(post: Post) -> Result<Self> {
        let modes = termios::tcgetattr(io::stdin()).context("cannot read the terminal's modes")?;
        USERS_MODES.get_or_init(|| modes);
        end_on_a_panic();
        watch_signals(post)?;
        let screen = Self { terminal: blank()?, has_colour: variable("NO_COLOR").is_none() };
        take().map(|()| screen)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> Result<()> {
        let _turn = io::stdout().lock();
        let has_colour = self.has_colour;
        let drawn = self.terminal.draw(|frame| {
            render(frame);
            view::make_safe(frame.buffer_mut(), has_colour);
        });
        drawn.map(drop).context("cannot draw on the terminal")
    }

    /// One that is waiting.
    pub fn next_event(&self) -> Result<Option<Event>> {
        // Under `nohup`, nothing else says so.
        if !io::stdin().is_terminal() {
            return Err(Error::environment("the terminal has closed"));
        }
        // With no time at all, it would not even look.
        let next = event::poll(Duration::from_millis(1))
            .and_then(|is_there| is_there.then(event::read).transpose());
        next.context("cannot read the terminal")
    }

    /// Gives the terminal back for a while. The next frame is drawn in full.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> Result<T> {
        give_back();
        let result = borrower();
        // After `bg` or `kill %1`, touching the terminal would stop the process again.
        while termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp()) {
            std::thread::sleep(Duration::from_millis(100));
        }
        self.terminal = blank()?;
        take().map(|()| result)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn blank() -> Result<Terminal<CrosstermBackend<BufWriter<Stdout>>>> {
    Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
        .context("cannot measure the terminal")
}

fn take() -> Result<()> {
    let mut out = io::stdout().lock();
    IS_TAKEN.store(true, Ordering::Relaxed);
    set_the_users_modes();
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

/// A shell that was killed has left its own.
fn set_the_users_modes() {
    if let Some(modes) = USERS_MODES.get() {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes);
    }
}

/// Nothing can be done about a failure, which means that the terminal is gone.
fn give_back() {
    let mut out = io::stdout().lock();
    if IS_TAKEN.swap(false, Ordering::Relaxed) {
        let _ = crossterm::terminal::disable_raw_mode();
        let _ = out.write_all(RESET.as_bytes());
        let _ = crossterm::execute!(out, LeaveAlternateScreen);
    }
}

/// Keeps stdout's lock to the end, so that no other thread draws again.
fn end(status: i32, last_words: impl FnOnce()) -> ! {
    let _turn = io::stdout().lock();
    give_back();
    last_words();
    std::process::exit(status)
}

/// In any thread, since a dashboard that had lost one would go on showing the past.
fn end_on_a_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| end(PANIC_STATUS, || report(panic))));
}

fn watch_signals(post: Post) -> Result<()> {
    let fatal = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|it| !is_ignored(*it));
    let mut signals =
        Signals::new(fatal.chain([SIGWINCH, SIGCONT])).context("cannot catch signals")?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            match signal {
                SIGWINCH => post.send(Update::Resized),
                SIGCONT => post.send(Update::Continued),
                // Those keys were meant for the shell.
                SIGINT | SIGQUIT if shell::is_open() => {}
                _ => end(128 + signal, || {
                    if shell::hang_up() {
                        set_the_users_modes();
                    }
                }),
            }
        }
    });
    Ok(())
}

/// The whole job, since the user's shell waits for the `git` above us.
pub fn suspend() {
    let _ = kill_current_process_group(Signal::TSTP);
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    use super::*;
    use crate::tui::mailbox::Mailbox;

    /// Runs itself again on a terminal, and panics there.
    #[test]
    fn a_panic_in_any_thread_gives_the_terminal_back_before_it_is_reported() {
        const INSIDE: &str = "PANIC_ON_THE_SCREEN";
        if variable(INSIDE).is_some() {
            let _screen = Screen::enter(Mailbox::new().unwrap().post()).unwrap();
            let _ = std::thread::spawn(|| panic!("a worker broke")).join();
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
        let _ = controller.read_to_end(&mut shown);
        let shown = String::from_utf8_lossy(&shown);
        let places = ["\x1b[?1049h", "\x1b[?1049l", "a worker broke"].map(|it| shown.find(it));
        assert!(places[0].is_some() && places.is_sorted(), "{shown:?}");
    }
}
