//! Opens a shell inside a running sandbox. It gets a terminal of its own there, never the user's.

use std::ffi::OsString;
use std::io::{self, Write};

use pcc_core::error::{Error, OrLog, Result};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::Program;

use crate::console::signals::Interrupts;
use crate::console::terminal;

const BEST_SHELL: &str = "command -v bash >/dev/null && exec bash; exec sh";

/// Runs the command, or a shell if it is empty, and returns its exit status.
pub async fn shell(project: Project, name: &str, command: Vec<OsString>) -> Result<i32> {
    let found = runs::find(&project, name)?;
    let run = super::attach(project, found, None).await?;
    let channel = run.provider.connect(run.id()).await?;
    let size = terminal::size();
    let mut env: Vec<_> =
        run.manifest.env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    env.push(("PCC_SESSION".into(), run.manifest.report.name.as_str().into()));
    if size.is_some() {
        env.extend(terminal::environment());
    }
    let argv =
        if command.is_empty() { ["sh", "-c", BEST_SHELL].map(Into::into).into() } else { command };
    let running =
        channel.spawn(Program { argv, env, cwd: run.layout.workspace.clone(), terminal: size });

    let mut interrupts = Interrupts::catch()?;
    // What the shell left in the background would hold its outputs open.
    let exit = async {
        let exit = running.wait().await;
        channel.kill_all_programs().await.or_trace("cannot end what the shell left running");
        exit
    };
    let attached =
        async { tokio::try_join!(exit, terminal::attach(&running, terminal::Suspend::Allowed)) };
    let exit = tokio::select! {
        ended = attached => ended.map(|(exit, ())| exit),
        () = interrupts.next() => return Ok(128 + libc::SIGINT),
    };
    if exit.is_err() && size.is_some() {
        // The cursor is still at the shell's prompt.
        io::stdout().write_all(b"\r\n").or_trace("the terminal has gone");
    }
    match exit.map_err(|error| error.hint("the run may have ended; see `git pcc sandbox list`"))? {
        (_, Some(problem)) => {
            Err(Error::environment(format!("the command could not be started: {problem}")))
        }
        (status, None) => Ok(status),
    }
}
