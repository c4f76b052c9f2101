//! Writes results to stdout and everything else to stderr. A closed pipe is not an error.

use std::fmt::Display;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use pcc_core::error::Error;
use pcc_core::terminal;
use serde::Serialize;

use super::screen::{self, Stream};
use super::{pager, progress};

pub use pcc_core::units::format_short_list;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Returns a stream's width in columns, or `None` unless it is a terminal.
pub fn width(stream: impl std::os::fd::AsFd) -> Option<usize> {
    rustix::termios::tcgetwinsize(stream)
        .ok()
        .map(|size| size.ws_col.into())
        .filter(|columns| *columns > 0)
}

/// Cleans untrusted text for a terminal, and indents every line but the first.
pub fn hanging(text: &str, indent: usize) -> String {
    terminal::sanitize_text(text).trim_end().replace('\n', &format!("\n{:indent$}", ""))
}

/// Makes a file's line safe for a terminal. Tabs stay, and other control characters are spelled out rather than
/// dropped, since a reviewer must see all that is there.
pub fn spelled_out(text: &str) -> String {
    text.split('\t').map(terminal::escape_line).collect::<Vec<_>>().join("\t")
}

/// Prints to stdout, and returns false once nobody is reading. The text may hold git-pcc's own styles, and nothing
/// else that is unsafe.
pub fn print(text: &str) -> bool {
    progress::end();
    let mut stdout = AutoStream::new(std::io::stdout(), styling(text, Stream::Stdout)).lock();
    was_written(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

fn styling(text: &str, stream: Stream) -> ColorChoice {
    let is_kept = text.contains('\x1b') && screen::has_colour(stream);
    if is_kept { ColorChoice::AlwaysAnsi } else { ColorChoice::Never }
}

/// The first failure to write to stdout, other than a closed pipe.
static WRITE_FAILURE: OnceLock<std::io::Error> = OnceLock::new();

fn was_written(result: std::io::Result<()>) -> bool {
    let Err(error) = result else { return true };
    if error.kind() != std::io::ErrorKind::BrokenPipe {
        WRITE_FAILURE.get_or_init(|| error);
    }
    false
}

/// Fails if part of the result did not reach stdout, as on a full disk.
pub fn check_written() -> Result<(), Error> {
    let Some(error) = WRITE_FAILURE.get() else { return Ok(()) };
    Err(Error::environment(format!("cannot write the result: {error}"))
        .hint("the command itself has run; send its output somewhere else"))
}

/// Prints to stderr, and returns false once nobody is reading.
pub fn eprint(text: &str) -> bool {
    progress::end();
    let stderr = AutoStream::new(std::io::stderr(), styling(text, Stream::Stderr));
    stderr.lock().write_all(text.as_bytes()).is_ok()
}

/// Prints a line of progress on stderr.
pub fn note(text: String) {
    eprint(&format!("{}\n", paint(DIM, hanging(&text, 0))));
}

pub fn warn(text: &str) {
    eprint(&format!("{} {}\n", paint(CAUTION, "warning:"), hanging(text, 9)));
}

pub fn warn_all<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    for warning in warnings {
        warn(warning);
    }
}

/// Asks a question, and returns the answer trimmed and in lower case. Returns `None` once there is no more input.
pub fn ask(question: &str) -> Option<String> {
    eprint(question);
    std::io::stdin().lines().next()?.ok().map(|answer| answer.trim().to_lowercase())
}

/// Prints a path byte for byte, as a script needs it, unless a terminal would read its bytes as commands.
pub fn print_path(path: &Path) -> bool {
    if screen::ends_on_a_terminal() {
        return print(&format!("{}\n", terminal::escape_line(&path.to_string_lossy())));
    }
    print_bytes(&[path.as_os_str().as_bytes(), b"\n"].concat())
}

/// Prints bytes as they are. If stdout may be a terminal, the caller must have cleaned them.
pub fn print_bytes(bytes: &[u8]) -> bool {
    progress::end();
    was_written(std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush()))
}

/// Quotes a word for a shell command that the user may paste.
pub fn quoted(text: &str) -> String {
    terminal::escape_line(&shlex::try_quote(text).unwrap_or_default())
}

/// Returns an enum's name in JSON with spaces for underscores, or a dash if it has none.
pub fn words(value: impl Serialize) -> String {
    let name = pcc_core::variant_name(value);
    if name.is_empty() { "-".to_owned() } else { name.replace('_', " ") }
}

/// Prints JSON. The control characters that JSON allows are escaped too, since it may be read on a terminal.
pub fn print_json(value: &impl Serialize, pretty: bool) -> bool {
    let json =
        if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let mut safe = String::new();
    for letter in json.unwrap_or_default().chars() {
        if letter != '\n' && terminal::is_unsafe(letter) {
            safe.push_str(&format!("\\u{:04x}", letter as u32));
        } else {
            safe.push(letter);
        }
    }
    safe.push('\n');
    print_bytes(safe.as_bytes())
}

/// A report in words, for the commands whose reports the dashboard shows too.
#[derive(Default)]
pub struct Rendered {
    /// The text for stdout, which `--json` replaces.
    pub result: String,
    pub warnings: Vec<String>,
    /// Styled lines for stderr that say what was not done, and why.
    pub refusals: String,
    /// Notes for a person, which `--json` leaves out.
    pub advice: Vec<String>,
}

impl Rendered {
    pub fn new(result: String) -> Self {
        Self { result, ..Self::default() }
    }

    /// Joins all parts in the order in which a terminal shows them.
    pub fn to_text(&self) -> String {
        let mut text = self.result.clone();
        for warning in &self.warnings {
            text += &format!("warning: {warning}\n");
        }
        text += &self.refusals;
        for note in &self.advice {
            text += &format!("{note}\n");
        }
        text
    }
}

/// Prints a command's result, as text or as JSON.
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

    /// Prints a report that has been put into words already.
    pub fn rendered(self, value: &impl Serialize, rendered: Rendered) {
        self.result(value, || rendered.result);
        warn_all(&rendered.warnings);
        if !rendered.refusals.is_empty() {
            eprint(&rendered.refusals);
        }
        for note in rendered.advice {
            self.advise(note);
        }
    }

    /// Prints a result that may be longer than the screen.
    pub fn paged(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json {
            print_json(value, true);
        } else {
            pager::show(&text());
        }
    }

    /// Prints a note for a person, which a program that reads JSON has no use for.
    pub fn advise(self, text: impl Into<String>) {
        if !self.json {
            note(text.into());
        }
    }

    pub fn error(self, error: &Error) {
        eprint(&describe(error));
        if self.json {
            print_json(&serde_json::json!({ "error": error }), true);
        }
    }
}

/// Renders an error and its next step.
pub fn describe(error: &Error) -> String {
    let cause = hanging(&error.message, 7);
    let next_step = hanging(error.next_step(), 6);
    format!("{} {cause}\n{} {next_step}\n", paint(BAD, "error:"), paint(ACCENT, "hint:"))
}
