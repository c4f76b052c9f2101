//! Runs a template's shell lines, and shows their output.

use std::time::Duration;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::terminal::excerpt;
use pcc_core::{Event, config};
use pcc_sandbox::{Program, Running, Stream};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use super::{SetupRun, shell};
use crate::events::output::show;
use crate::prepare::program::environment;
use crate::provision::StartError;
use crate::provision::background::Background;
use crate::provision::probe::COMMAND_NOT_FOUND;
use crate::templates::{DETECTED, DETECTED_PLAIN, tools};

/// How long the guest gets to kill what a line left running.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the output of a line that has ended is still shown, if something that it started holds that open.
const OUTPUT_GRACE: Duration = Duration::from_millis(300);

/// A tool, with the version that the project asks for and the one that the sandbox has.
pub(super) struct PinnedVersion<'a> {
    name: &'a str,
    wanted: &'a str,
    pub found: String,
}

impl SetupRun<'_> {
    /// Returns the program that runs a shell line in the workspace, with the run's variables.
    pub(super) fn program(&self, line: &str) -> Program {
        let env = environment(self.run, self.prepared, self.env);
        Program { env, cwd: self.run.layout.workspace.clone(), ..shell(line) }
    }

    /// Runs shell lines in order, up to the first that fails. What a line leaves running is killed, since it would
    /// write on while a cache is filled.
    pub(super) async fn run_lines(&self, lines: &[String]) -> Result<(), StartError> {
        for line in lines {
            self.announce(line);
            let running = self.channel.spawn(self.program(line));
            let exit = async {
                let exit = running.wait().await;
                timeout(SWEEP_TIMEOUT, self.channel.kill_all_programs())
                    .await
                    .or_trace("what a set-up line left running has not ended");
                exit
            };
            let (exit, ()) = tokio::join!(exit, self.show_outputs(&running));
            self.require_success(line, exit?.0)?;
        }
        Ok(())
    }

    /// Runs shell lines as [`Self::run_lines`] does, and lets what they start run for as long as the program.
    pub(super) async fn run_lasting_lines(
        &self,
        lines: &[String],
        background: &mut Background,
    ) -> Result<(), StartError> {
        for line in lines {
            self.announce(line);
            let running = background.channel(self.run).await?.spawn(self.program(line));
            let grace = async {
                running.wait().await.or_trace("the sandbox has gone");
                sleep(OUTPUT_GRACE).await;
            };
            tokio::select! { () = self.show_outputs(&running) => {}, () = grace => {} }
            self.require_success(line, running.wait().await?.0)?;
            background.discard_outputs(running);
        }
        Ok(())
    }

    /// Asks each tool whose version the project pins for the version that it has in the sandbox.
    pub(super) async fn pinned_versions(&self) -> Result<Vec<PinnedVersion<'_>>> {
        let mut versions = Vec::new();
        for (name, wanted) in &self.template.tools {
            let Some(tool) = tools::named(name) else { continue };
            if !tools::is_number(wanted) {
                continue;
            }
            let printed = self.channel.output(self.program(&tool.version_command), b"").await?;
            if printed.status == 0
                && let Some(found) = tools::version_in(&String::from_utf8_lossy(&printed.stdout))
            {
                versions.push(PinnedVersion { name, wanted, found: found.to_owned() });
            }
        }
        Ok(versions)
    }

    /// Warns of each tool that the sandbox has in another version than the project asks for. The project's files must
    /// be there, since a version manager reads them.
    pub(super) async fn warn_of_other_versions(&self) -> Result<()> {
        for PinnedVersion { name, wanted, found } in self.pinned_versions().await? {
            if !tools::is_version_of(&found, wanted) {
                self.events.warn(format!(
                    "the project asks for {name} {wanted}, but this runs with {found}; install {wanted} \
                     with a version manager such as mise, or name an image that has it"
                ));
            }
        }
        Ok(())
    }

    fn announce(&self, line: &str) {
        self.events.note(format!("set-up: {}", excerpt(line, 100)));
    }

    /// Closes a line's input, and shows both of its outputs as stderr until they end.
    async fn show_outputs(&self, running: &Running) {
        running.stdio.clone().shutdown().await.or_trace("a set-up line has closed its stdin");
        let show_as_stderr = |output: &Stream| {
            show(output.clone(), &self.run.redactor, self.events, |text| Event::Stderr { text })
        };
        tokio::join!(show_as_stderr(&running.stdio), show_as_stderr(&running.stderr));
    }

    fn require_success(&self, line: &str, status: i32) -> Result<(), StartError> {
        if status == 0 {
            return Ok(());
        }
        let template = self.template;
        let hint = match self.prepared.gateway.refused().first() {
            Some(refused) => format!("it may need {}", refused.allow_with),
            None if status == COMMAND_NOT_FOUND => {
                "a command was not found; install it on this machine or name an image that has it, \
                 and try that with `git pcc init`"
                    .to_owned()
            }
            None if [DETECTED, DETECTED_PLAIN].contains(&template.name.as_str()) => {
                "see its output; `git pcc init` writes the environment down for you to edit"
                    .to_owned()
            }
            None if template.is_the_projects() => {
                format!("see its output, and [environment] in {}", config::COMMITTED_FILE)
            }
            None => format!("see its output, and `git pcc templates show {}`", template.name),
        };
        let message = format!(
            "the set-up of {} failed with status {status}: {}",
            template.title(),
            excerpt(line, 100)
        );
        Err(StartError::Setup(Error::environment(message).hint(hint)))
    }
}
