//! Joins the user's terminal to a program in a sandbox, which has a terminal of its own there. Keys and
//! sizes go in; what comes out can draw, but cannot give the terminal commands.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use pcc_core::error::{Context, OrLog, Result};
use pcc_core::terminal::{RESET, TerminalSanitizer};
use pcc_sandbox::{Running, Stream, TerminalSize};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

/// Ctrl-Z as a byte, and in the two protocols for modified keys.
const SUSPEND_KEYS: [&[u8]; 3] = [b"\x1a", b"\x1b[122;5u", b"\x1b[27;5;122~"];

/// Whether Ctrl-Z is passed on to the program.
#[derive(Clone, Copy, PartialEq)]
pub enum Suspend {
    Allowed,
    /// The program has no shell above it that could wake it again.
    Declined,
}

/// The user's terminal in raw mode, until dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let mut stdout = io::stdout();
        stdout
            .write_all(RESET.as_bytes())
            .and(stdout.flush())
            .or_trace("cannot reset the terminal");
        // Flushing discards replies that the terminal may have queued for the sandbox.
        termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.0)
            .or_trace("cannot leave raw mode");
    }
}

/// Returns the size of the user's terminal, or `None` if they are not at one.
pub fn size() -> Option<TerminalSize> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return None;
    }
    Some(match termios::tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 => TerminalSize { rows: size.ws_row, columns: size.ws_col },
        _ => TerminalSize { rows: 24, columns: 80 },
    })
}

/// Returns the user's variables that describe their terminal.
pub fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    ["TERM", "COLORTERM", "NO_COLOR"]
        .into_iter()
        .filter_map(|name| Some((name.into(), std::env::var_os(name)?)))
}

/// Connects the user's terminal to the program until its outputs close. Without a terminal, it connects plain pipes.
pub async fn attach(running: &Running, suspend: Suspend) -> Result<()> {
    let is_interactive = size().is_some();
    let mut resizes = signal(SignalKind::window_change()).context("cannot catch signals")?;
    let _raw_mode = if is_interactive {
        Some(RawMode::enter().context("cannot set up the terminal")?)
    } else {
        None
    };
    let input = async {
        let sizes = async {
            while resizes.recv().await.is_some() {
                if let Some(size) = size() {
                    running.resize(size);
                }
            }
        };
        tokio::join!(
            send_keys(running.stdio.clone(), is_interactive && suspend == Suspend::Declined),
            sizes
        );
        std::future::pending().await
    };
    let scrubber = || {
        if is_interactive { TerminalSanitizer::interactive() } else { TerminalSanitizer::default() }
    };
    // A file or a pipe gets the program's stdout byte for byte.
    let for_stdout = if io::stdout().is_terminal() { Some(scrubber()) } else { None };
    let stdout = show(running.stdio.clone(), tokio::io::stdout(), for_stdout);
    let stderr = show(running.stderr.clone(), tokio::io::stderr(), Some(scrubber()));
    tokio::select! {
        shown = async { tokio::try_join!(stdout, stderr) } => shown.map(drop),
        never = input => never,
    }
}

async fn send_keys(mut sink: Stream, drops_suspend: bool) {
    let mut keys = tokio::io::stdin();
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(len @ 1..) = keys.read(&mut buffer).await {
        let is_dropped = drops_suspend && SUSPEND_KEYS.contains(&&buffer[..len]);
        if !is_dropped && sink.write_all(&buffer[..len]).await.is_err() {
            break;
        }
    }
    sink.shutdown().await.or_trace("the program has closed its stdin");
}

async fn show(
    mut source: Stream,
    mut sink: impl AsyncWrite + Unpin,
    mut scrubber: Option<TerminalSanitizer>,
) -> Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        let text = scrubber.as_mut().map(|scrubber| scrubber.push(&buffer[..len]));
        let bytes = text.as_ref().map_or(&buffer[..len], String::as_bytes);
        sink.write_all(bytes).await.context("cannot write the output")?;
        sink.flush().await.context("cannot write the output")?;
    }
    Ok(())
}
