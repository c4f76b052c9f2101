//! Runs a program on a pseudo-terminal, so that a test can type keys and read the screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcgetwinsize, tcsetwinsize};

use super::{eventually, ignore_failure};

/// A program that runs on a pseudo-terminal. If the test fails, its output is printed.
pub struct Terminal {
    /// The test's end, which sends keys and receives output.
    controller: File,
    /// The program's end.
    terminal: File,
    /// Everything that the program has written so far.
    output: Vec<u8>,
    pub child: Child,
}

impl Terminal {
    /// Starts the command on a new terminal of this size, which becomes its controlling terminal.
    pub fn run(command: &mut Command, rows: u16, columns: u16) -> Self {
        use rustix::fs::{Mode, OFlags};
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let controller = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        rustix::io::ioctl_fionbio(&controller, true).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        set_size(&terminal, rows, columns);

        let duplicate = || terminal.try_clone().unwrap();
        command
            .env("TERM", "xterm-256color")
            .stdin(duplicate())
            .stdout(duplicate())
            .stderr(duplicate());
        // SAFETY: these calls are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                // If a script runs the tests in the background, these signals start out ignored.
                for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            })
        };
        Self { child: command.spawn().unwrap(), controller, terminal, output: Vec::new() }
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        set_size(&self.terminal, rows, columns);
    }

    /// Sends keys to the program, without waiting for any effect.
    pub fn press(&mut self, keys: &str) {
        self.controller.write_all(keys.as_bytes()).unwrap();
    }

    /// Returns all output so far, escape sequences included.
    pub fn raw(&mut self) -> String {
        let result = self.controller.read_to_end(&mut self.output);
        ignore_failure(result, "a non-blocking read ends with an error when no output is left");
        String::from_utf8_lossy(&self.output).into_owned()
    }

    /// Returns all output so far, without escape sequences and carriage returns.
    pub fn text(&mut self) -> String {
        anstream::adapter::strip_str(&self.raw()).to_string().replace('\r', "")
    }

    /// Returns the text that follows the spinner, which a slow machine may have shown and erased.
    pub fn result(&mut self) -> String {
        let raw = self.raw();
        let after = raw.rsplit("\x1b[2K").next().unwrap();
        anstream::adapter::strip_str(after).to_string().replace('\r', "")
    }

    /// Returns the screen as a terminal of the present size would show it now.
    pub fn screen(&mut self) -> vt100::Screen {
        let size = tcgetwinsize(&self.terminal).unwrap();
        let [rows, columns] = [size.ws_row, size.ws_col].map(|length| length.try_into().unwrap());
        let mut emulator = vt100::Parser::new(rows, columns, 0);
        emulator.process(self.raw().as_bytes());
        emulator.screen().clone()
    }

    /// Returns whether the output so far contains this text. Spaces are not compared, since a
    /// full-screen program moves the cursor instead of writing them.
    pub fn shows(&mut self, part: &str) -> bool {
        self.text().replace([' ', '\n'], "").contains(&part.replace(' ', ""))
    }

    /// Waits until the terminal [shows](Self::shows) this text.
    #[track_caller]
    pub fn wait_for(&mut self, part: &str) {
        eventually(&format!("the screen shows {part:?}"), || self.shows(part));
    }

    /// Types a line, waits for its echo, and presses Enter. Within a burst of keys, Enter would be
    /// taken as part of a paste.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.press(line);
        self.wait_for(line);
        self.press("\r");
    }

    /// Waits for the program's exit status, and asserts that it has left the terminal's echo on.
    #[track_caller]
    pub fn finish(&mut self) -> i32 {
        eventually("the program exits", || {
            // The program cannot exit while it is blocked on output that nobody reads.
            self.raw();
            self.child.try_wait().unwrap().is_some()
        });
        assert!(tcgetattr(&self.controller).unwrap().local_modes.contains(LocalModes::ECHO));
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

fn set_size(terminal: &File, ws_row: u16, ws_col: u16) {
    tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.text());
        }
    }
}
