//! Writes results to stdout and everything else to stderr. A closed pipe is not an error.

use std::fmt::{Display, Write as _};
use std::io::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::error::Error;
use crate::model::terminal;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// `None` unless it is a terminal.
pub fn width(stream: impl std::os::fd::AsFd) -> Option<usize> {
    rustix::termios::tcgetwinsize(stream)
        .ok()
        .map(|size| size.ws_col.into())
        .filter(|columns| *columns > 0)
}

/// Untrusted lines, cleaned, with every line but the first indented.
pub fn hanging(text: &str, indent: usize) -> String {
    terminal::block(text).trim_end().replace('\n', &format!("\n{:indent$}", ""))
}

/// False once nobody is reading. The text may hold our own styles, and nothing else unsafe.
pub fn print(text: &str) -> bool {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).is_ok()
}

pub fn eprint(text: &str) -> bool {
    anstream::stderr().lock().write_all(text.as_bytes()).is_ok()
}

/// JSON leaves some control characters as they are, and it may be read on a terminal.
pub fn print_json(value: &impl Serialize, pretty: bool) -> bool {
    let json =
        if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let mut safe = String::new();
    for letter in json.unwrap_or_default().chars() {
        if letter != '\n' && terminal::is_unsafe(letter) {
            let _ = write!(safe, "\\u{:04x}", letter as u32);
        } else {
            safe.push(letter);
        }
    }
    safe.push('\n');
    std::io::stdout().write_all(safe.as_bytes()).is_ok()
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn result(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json {
            print_json(value, true)
        } else {
            print(&text())
        };
    }

    pub fn error(self, error: &Error) {
        eprint(&describe(error));
        if self.json {
            print_json(&serde_json::json!({ "error": error }), true);
        }
    }
}

pub fn describe(error: &Error) -> String {
    let hint = error.hint.as_ref().filter(|hint| !hint.is_empty());
    let hint = hint
        .map(|hint| format!("{} {}\n", paint(ACCENT, "hint:"), hanging(hint, 6)))
        .unwrap_or_default();
    format!("{} {}\n{hint}", paint(BAD, "error:"), hanging(&error.message, 7))
}
