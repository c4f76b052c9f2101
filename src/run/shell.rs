//! A shell inside a running sandbox. It gets a terminal of its own there, never the user's.

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::manage;
use super::signals::Interrupts;
use crate::error::{Context, Error, Result};
use crate::model::terminal::Scrubber;
use crate::ops::{Project, runs};
use crate::process::variable;
use crate::sandbox::{Program, Stream, TerminalSize};

const BEST_SHELL: &str = "command -v bash >/dev/null && exec bash; exec sh";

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
        // Flushing discards replies that the terminal may have queued for the sandbox.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}

fn terminal_size() -> TerminalSize {
    let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
    size.map_or(TerminalSize { rows: 24, columns: 80 }, |size| TerminalSize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

/// Returns the command's exit status.
pub async fn shell(project: Project, name: &str, command: Vec<OsString>) -> Result<i32> {
    let found = runs::find(&project, name)?;
    let run = manage::attach(project, found).await?;
    let channel = run.provider.connect(&run.dir.id).await?;
    let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut env: Vec<_> =
        run.manifest.env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    env.extend(
        variable("TERM").filter(|_| is_interactive).map(|term| ("TERM".into(), term.into())),
    );
    let argv =
        if command.is_empty() { ["sh", "-c", BEST_SHELL].map(Into::into).into() } else { command };
    let running = channel.spawn(Program {
        argv,
        env,
        cwd: run.layout.workspace.clone(),
        terminal: is_interactive.then(terminal_size),
    });

    let (mut interrupts, mut resizes) = (
        Interrupts::catch()?,
        signal(SignalKind::window_change()).context("cannot catch signals")?,
    );
    let _raw = is_interactive.then(Raw::enter).transpose().context("cannot set up the terminal")?;
    let input = async {
        let mut stdin = running.stdio.clone();
        let keys = async {
            (tokio::io::copy(&mut tokio::io::stdin(), &mut stdin).await, stdin.shutdown().await)
        };
        let sizes = async {
            while resizes.recv().await.is_some() {
                running.resize(terminal_size());
            }
        };
        let _ = tokio::join!(keys, sizes);
        std::future::pending().await
    };
    let output = async {
        let scrubber =
            || if is_interactive { Scrubber::interactive() } else { Scrubber::default() };
        // What the shell left in the background would hold its outputs open.
        let exit = async { (running.wait().await, channel.sweep().await).0 };
        let stdout = show(running.stdio.clone(), tokio::io::stdout(), scrubber());
        let (exit, ..) = tokio::try_join!(
            exit,
            stdout,
            show(running.stderr.clone(), tokio::io::stderr(), scrubber())
        )?;
        Ok(exit)
    };
    let exit: Result<_> = tokio::select! {
        exit = output => exit,
        () = interrupts.next() => return Ok(128 + libc::SIGINT),
        never = input => never,
    };
    if exit.is_err() && is_interactive {
        // The cursor is still at the shell's prompt.
        let _ = io::Write::write_all(&mut io::stdout(), b"\r\n");
    }
    match exit.map_err(|error| error.hint("the run may have ended; see `git pcc sandbox list`"))? {
        (_, Some(problem)) => {
            Err(Error::environment(format!("the command could not be started: {problem}")))
        }
        (status, None) => Ok(status),
    }
}

async fn show(
    mut source: Stream,
    mut sink: impl AsyncWrite + Unpin,
    mut scrubber: Scrubber,
) -> Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(len @ 1..) = source.read(&mut buffer).await {
        let text = scrubber.push(&buffer[..len]);
        sink.write_all(text.as_bytes())
            .await
            .and(sink.flush().await)
            .context("cannot write the output")?;
    }
    Ok(())
}
