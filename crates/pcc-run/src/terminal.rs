//! Joins the user's terminal to a program in a sandbox, which has a terminal of its own there. Keys and
//! sizes go in; what comes out can draw, but cannot give the terminal commands.

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use pcc_core::error::{Context, Result};
use pcc_core::terminal::{RESET, Scrubber};
use pcc_sandbox::{Running, Stream, TerminalSize};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

/// Ctrl-Z as a byte, and in the two protocols for modified keys.
const SUSPEND_KEYS: [&[u8]; 3] = [b"\x1a", b"\x1b[122;5u", b"\x1b[27;5;122~"];

#[derive(Clone, Copy, PartialEq)]
pub enum Suspend {
    Allowed,
    /// For a program with no shell above it to wake it again.
    Declined,
}

/// The user's terminal in raw mode, until dropped.
struct Raw(Termios);

impl Raw {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = io::Write::write_all(&mut io::stdout(), RESET.as_bytes())
            .and(io::Write::flush(&mut io::stdout()));
        // Flushing discards replies that the terminal may have queued for the sandbox.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}

/// `None` unless the user is at a terminal.
pub fn size() -> Option<TerminalSize> {
    let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
    let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row, size.ws_col));
    (io::stdin().is_terminal() && io::stdout().is_terminal())
        .then_some(TerminalSize { rows, columns })
}

pub fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    ["TERM", "COLORTERM", "NO_COLOR"]
        .into_iter()
        .filter_map(|name| Some((name.into(), std::env::var_os(name)?)))
}

/// Returns when the program's outputs have closed. Without a terminal, it joins plain pipes.
pub async fn attach(running: &Running, suspend: Suspend) -> Result<()> {
    let is_interactive = size().is_some();
    let mut resizes = signal(SignalKind::window_change()).context("cannot catch signals")?;
    let _raw = is_interactive.then(Raw::enter).transpose().context("cannot set up the terminal")?;
    let input = async {
        let sizes = async {
            while resizes.recv().await.is_some() {
                size().into_iter().for_each(|size| running.resize(size));
            }
        };
        tokio::join!(
            send_keys(running.stdio.clone(), is_interactive && suspend == Suspend::Declined),
            sizes
        );
        std::future::pending().await
    };
    let scrubber = || if is_interactive { Scrubber::interactive() } else { Scrubber::default() };
    // A file or a pipe gets the program's stdout byte for byte.
    let for_stdout = io::stdout().is_terminal().then(scrubber);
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
    let _ = sink.shutdown().await;
}

async fn show(
    mut source: Stream,
    mut sink: impl AsyncWrite + Unpin,
    mut scrubber: Option<Scrubber>,
) -> Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        let text = scrubber.as_mut().map(|scrubber| scrubber.push(&buffer[..len]));
        sink.write_all(text.as_ref().map_or(&buffer[..len], String::as_bytes))
            .await
            .and(sink.flush().await)
            .context("cannot write the output")?;
    }
    Ok(())
}
