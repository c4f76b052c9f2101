//! A pseudo-terminal, and a program that has it as a user's terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcgetwinsize, tcsetwinsize};

use super::eventually;

pub struct Terminal {
    controller: File,
    terminal: File,
    screen: Vec<u8>,
    pub child: Child,
}

impl Terminal {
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
        let end = || terminal.try_clone().unwrap();
        command.env("TERM", "xterm-256color").stdin(end()).stdout(end()).stderr(end());
        // SAFETY: these calls are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                // A suite that a script runs in the background inherits them ignored.
                for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            })
        };
        Self { child: command.spawn().unwrap(), controller, terminal, screen: Vec::new() }
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        set_size(&self.terminal, rows, columns);
    }

    pub fn press(&mut self, keys: &str) {
        self.controller.write_all(keys.as_bytes()).unwrap();
    }

    /// All that has been written, escape sequences included.
    pub fn raw(&mut self) -> String {
        let _ = self.controller.read_to_end(&mut self.screen);
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    pub fn text(&mut self) -> String {
        anstream::adapter::strip_str(&self.raw()).to_string().replace('\r', "")
    }

    /// The text after the spinner that a slow machine may have shown and erased.
    pub fn result(&mut self) -> String {
        let raw = self.raw();
        let after = raw.rsplit("\x1b[2K").next().unwrap();
        anstream::adapter::strip_str(after).to_string().replace('\r', "")
    }

    /// As a terminal of its present size would show it now.
    pub fn screen(&mut self) -> vt100::Screen {
        let size = tcgetwinsize(&self.terminal).unwrap();
        let [rows, columns] = [size.ws_row, size.ws_col].map(|it| it.try_into().unwrap());
        let mut emulator = vt100::Parser::new(rows, columns, 0);
        emulator.process(self.raw().as_bytes());
        emulator.screen().clone()
    }

    /// Spaces do not count, since a full-screen program moves the cursor in their place.
    pub fn shows(&mut self, part: &str) -> bool {
        self.text().replace([' ', '\n'], "").contains(&part.replace(' ', ""))
    }

    #[track_caller]
    pub fn wait_for(&mut self, part: &str) {
        eventually(&format!("the screen shows {part:?}"), || self.shows(part));
    }

    /// Types a line once the program echoes it, since Enter within a burst of keys is taken as pasted.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.press(line);
        self.wait_for(line);
        self.press("\r");
    }

    /// Its exit status. The terminal must have been left as it was found.
    #[track_caller]
    pub fn finish(&mut self) -> i32 {
        eventually("the program exits", || {
            (self.raw(), self.child.try_wait().unwrap()).1.is_some()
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
