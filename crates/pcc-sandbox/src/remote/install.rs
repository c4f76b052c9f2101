//! Makes a bare sandbox usable by putting in its folders, the guest and, if the image lacks it, the user's agent.

use std::borrow::Cow;
use std::path::Path;

use pcc_agent::claude;
use pcc_core::RunId;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::retry::Failure;
use pcc_core::terminal::excerpt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::timeout;

use super::Remote;
use crate::agent_files::{AgentFile, AgentFiles};
use crate::backend::{BackendResult, Handle};
use crate::channel::Channel;
use crate::docker;
use crate::exec::{COMMAND_TIMEOUT, ShortOutput, retry_command, stream_cut};
use crate::provider::Provider;
use crate::wire::{self, Program};
use crate::{guest_binary, linux_agent};

/// The script that creates the sandbox's folders and prints its processor, and then reads the guest's length and
/// the guest. Repeating it does no harm, and only a complete guest replaces the one that is there.
const INSTALL_SCRIPT: &str = r#"set -e
mkdir -p "$0"; [ ! -O "$0" ] || chmod u+rwx "$0"; cd "$0"; mkdir -p kit/bin workspace git home tmp channels
[ -e workspace/.git ] || echo "gitdir: $0/git" > workspace/.git
uname -m; read -r size; [ "$size" -gt 0 ]
head -c "$size" > "kit/new$$"; [ $(wc -c < "kit/new$$") = "$size" ]
chmod 755 "kit/new$$"; mv -f "kit/new$$" kit/guest; kit/guest greet || true"#;

impl Remote {
    pub(super) async fn install_guest(&self, sandbox: &Handle) -> BackendResult<()> {
        let folder = self.backend.folder(&sandbox.run).to_string_lossy().into_owned();
        let argv = ["sh", "-c", INSTALL_SCRIPT, &folder].map(str::to_owned);
        let ShortOutput { status, text } =
            retry_command(|| self.run_install_script(sandbox, &argv)).await?;

        if status != 0 {
            let message = format!(
                "cannot set up {folder} in the sandbox (status {status}): {}",
                excerpt(&text, 400)
            );
            let hint = "use an image that has sh, coreutils and git, such as the one from `git pcc sandbox image`";
            return Err(Error::environment(message).hint(hint).into());
        }
        if !text.contains(&*String::from_utf8_lossy(wire::GREETING)) {
            let message =
                format!("git-pcc's guest does not run in the sandbox: {}", excerpt(&text, 400));
            let hint = format!(
                "check the setting pcc.remote.guest, and that programs in {folder} may run"
            );
            return Err(Failure::permanent(Error::usage(message).hint(hint)));
        }
        Ok(())
    }

    async fn run_install_script(
        &self,
        sandbox: &Handle,
        argv: &[String],
    ) -> BackendResult<ShortOutput> {
        let mut exec = self.backend.exec(sandbox, argv).await?;
        let mut stdout = BufReader::new(exec.stdout);
        let mut first_line = String::new();
        let read =
            timeout(COMMAND_TIMEOUT, (&mut stdout).take(100).read_line(&mut first_line)).await;
        read.map_err(|_| stream_cut())?.or_trace("cannot read the sandbox's processor");
        exec.stdout = Box::pin(stdout);

        // If the script failed before it named a processor, it gets no guest, and its output says why.
        let processor = first_line.trim();
        let is_processor_name = !processor.is_empty()
            && processor.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let guest = if is_processor_name {
            self.guest_for(processor).await.map_err(Failure::permanent)?
        } else {
            Cow::default()
        };

        let input = [format!("{}\n", guest.len()).as_bytes(), &guest].concat();
        let mut output = exec.finish(&input).await?;
        output.text.insert_str(0, &first_line);
        Ok(output)
    }

    /// Returns a guest program that runs on Linux on this processor.
    async fn guest_for(&self, processor: &str) -> Result<Cow<'static, [u8]>> {
        let options = self.backend.options();
        if let Some(path) = &options.remote.guest {
            return match std::fs::read(&**path).on_path("read", path) {
                Ok(guest) => Ok(guest.into()),
                Err(error) => {
                    Err(Error::usage(error.message).hint("correct the setting pcc.remote.guest"))
                }
            };
        }
        if let Some(guest) = guest_binary::for_linux(processor) {
            return Ok(guest.into());
        }
        docker::guest_for_processor(processor, options, &self.scope.events).await.map_err(|error| {
            Error::usage(format!("there is no guest program for Linux on {processor}: {error}"))
                .hint("start a Docker engine of that kind once, or build docker/guest.Dockerfile and set pcc.remote.guest")
        })
    }

    /// Runs the guest outside any channel. The command must be harmless to repeat.
    pub(super) async fn run_guest_command(
        &self,
        sandbox: &Handle,
        args: &[&str],
    ) -> BackendResult<ShortOutput> {
        let argv = self.guest_argv(&sandbox.run, args);
        retry_command(|| async {
            let exec = self.backend.exec(sandbox, &argv).await?;
            Ok(exec.finish(b"").await?)
        })
        .await
    }

    /// Uploads the agent if the image has none: the user's own if that can run there, or else Claude Code for Linux.
    pub(super) async fn install_agent(
        &self,
        run: &RunId,
        channel: &Channel,
        name: &str,
    ) -> Result<()> {
        let Some(processor) = linux_agent::processor_if_missing(channel, name).await? else {
            return Ok(());
        };
        let options = self.backend.options();
        let events = &self.scope.events;
        let mut files = Vec::new();
        if guest_binary::runs_host_programs(processor) {
            files.extend(
                AgentFiles::from_options(options).iter().flat_map(AgentFiles::files_for_bin_folder),
            );
        } else if name == claude::PROGRAM {
            let source = linux_agent::claude(processor, options, events).await?;
            files.push(AgentFile { source, relative_path: name.into() });
        }
        let is_package = files.iter().any(|file| file.source.is_dir());
        if files.is_empty() || is_package {
            return Ok(());
        }

        events.note(format!(
            "the image has no {name}, so it gets yours; an image with it starts sooner"
        ));
        let bin = self.backend.folder(run).join("kit/bin");
        for file in &files {
            self.upload(run, &file.source, &bin.join(&file.relative_path), name).await?;
        }
        channel.output(shell(r#"chmod +x "$0"/*"#, &bin), b"").await?;
        Ok(())
    }
}

/// Returns a program that runs a shell script with `argument` as its `$0`.
fn shell(script: &str, argument: &Path) -> Program {
    Program::of(["sh".as_ref(), "-c".as_ref(), script.as_ref(), argument])
}

#[cfg(test)]
mod tests {
    use super::*;
    use pcc_core::process::Process;

    #[test]
    fn only_a_whole_guest_replaces_the_one_that_is_there() {
        let folder = tempfile::tempdir().unwrap();
        let install = |input: &str| {
            let input_file = folder.path().join("input");
            std::fs::write(&input_file, input).unwrap();
            let script = Process::new("sh").args(["-c", INSTALL_SCRIPT]).arg(folder.path());
            let ended = script.stdin(std::fs::File::open(input_file).unwrap()).output().unwrap();
            (ended.success(), std::fs::read_to_string(folder.path().join("kit/guest")).unwrap())
        };
        assert_eq!(install("4\ntrue"), (true, "true".to_owned()));
        for input in ["0\n", "", "9\nfalse"] {
            assert_eq!(install(input), (false, "true".to_owned()), "{input:?}");
        }
    }
}
