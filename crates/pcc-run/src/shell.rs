//! A shell inside a running sandbox. It gets a terminal of its own there, never the user's.

use std::ffi::OsString;
use std::io;

use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::Program;

use crate::signals::Interrupts;
use crate::{manage, terminal};

const BEST_SHELL: &str = "command -v bash >/dev/null && exec bash; exec sh";

/// Returns the command's exit status.
pub async fn shell(project: Project, name: &str, command: Vec<OsString>) -> Result<i32> {
    let found = runs::find(&project, name)?;
    let run = manage::attach(project, found, None).await?;
    let channel = run.provider.connect(&run.dir.id).await?;
    let size = terminal::size();
    let mut env: Vec<_> =
        run.manifest.env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    env.push(("PCC_SESSION".into(), run.manifest.report.name.as_str().into()));
    env.extend(size.iter().flat_map(|_| terminal::environment()));
    let argv =
        if command.is_empty() { ["sh", "-c", BEST_SHELL].map(Into::into).into() } else { command };
    let running =
        channel.spawn(Program { argv, env, cwd: run.layout.workspace.clone(), terminal: size });

    let mut interrupts = Interrupts::catch()?;
    // What the shell left in the background would hold its outputs open.
    let exit = async { (running.wait().await, channel.sweep().await).0 };
    let attached =
        async { tokio::try_join!(exit, terminal::attach(&running, terminal::Suspend::Allowed)) };
    let exit = tokio::select! {
        ended = attached => ended.map(|(exit, ())| exit),
        () = interrupts.next() => return Ok(128 + libc::SIGINT),
    };
    if exit.is_err() && size.is_some() {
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
