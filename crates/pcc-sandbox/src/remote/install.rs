//! Makes a bare sandbox ready: waits for it, and puts in the folders, the guest and, if need be, the user's agent.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, Error, Result};
use pcc_core::terminal::excerpt;
use pcc_core::{RunId, units};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, sleep, timeout};

use super::backend::{Handle, SandboxState};
use super::{Remote, pipes};
use crate::agent_files::AgentFiles;
use crate::channel::read_start;
use crate::{Channel, Exec, GUEST, Program, Provider, docker, wire};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const ATTEMPTS: u32 = 3;

/// Says what processor it has, and is then sent the guest's length and the guest. Repeating it does no harm,
/// and only a whole guest replaces the one that is there.
const INSTALL: &str = r#"set -e
mkdir -p "$0"; [ ! -O "$0" ] || chmod u+rwx "$0"; cd "$0"; mkdir -p kit/bin workspace git home tmp channels
[ -e workspace/.git ] || echo "gitdir: $0/git" > workspace/.git
uname -m; read -r size; [ "$size" -gt 0 ]
head -c "$size" > "kit/new$$"; [ $(wc -c < "kit/new$$") = "$size" ]
chmod 755 "kit/new$$"; mv -f "kit/new$$" kit/guest; kit/guest greet || true"#;

impl Remote {
    /// With a `lease`, one that is asleep is woken.
    pub(super) async fn wait_until_running(
        &self,
        sandbox: &Handle,
        lease: Option<Duration>,
    ) -> Result<()> {
        let began = Instant::now();
        let limit = self.backend.options().remote.start_timeout;
        let mut told = None;
        loop {
            let waiting = match self.look_at(sandbox).await? {
                SandboxState::Running => return Ok(()),
                SandboxState::Starting(reason) => reason,
                SandboxState::Paused | SandboxState::Stopped if let Some(lease) = lease => {
                    self.backend.wake(sandbox, lease).await.map(|()| None)?
                }
                SandboxState::Paused | SandboxState::Stopped => {
                    return Err(Error::environment(
                        "the sandbox stopped as soon as it had started",
                    )
                    .hint("run `git pcc doctor`"));
                }
                SandboxState::Dead(cause) => return Err(cause),
                SandboxState::Gone => return Err(self.vanished()),
            };
            if began.elapsed() >= limit {
                let reason = waiting.map(|it| format!(": {it}")).unwrap_or_default();
                return Err(Error::environment(format!("the sandbox did not start within {}{reason}", units::duration(limit)))
                    .hint("ask for less with --memory, --cpus or --gpus, or raise pcc.remote.startTimeout"));
            }
            if let Some(reason) = waiting.filter(|it| Some(it) != told.as_ref()) {
                self.site.notes.note(format!("waiting: {}", told.insert(reason)));
            }
            sleep((began.elapsed() / 8).clamp(Duration::from_millis(100), Duration::from_secs(2)))
                .await;
        }
    }

    pub(super) async fn install(&self, sandbox: &Handle) -> Result<()> {
        let folder = self.backend.folder(&sandbox.run).to_string_lossy().into_owned();
        let argv = ["sh", "-c", INSTALL, &folder].map(str::to_owned);
        let attempt = || async {
            let mut exec = self.backend.exec(sandbox, &argv).await?;
            let mut line = String::new();
            let mut stdout = BufReader::new(exec.stdout);
            let said = timeout(COMMAND_TIMEOUT, (&mut stdout).take(100).read_line(&mut line)).await;
            let _ = said.map_err(|_| pipes::cut())?;
            exec.stdout = Box::pin(stdout);
            let is_a_name = line.trim().chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let guest = match line.trim() {
                processor if is_a_name && !processor.is_empty() => {
                    self.guest_for(processor).await?
                }
                _ => Cow::default(),
            };
            let input = [format!("{}\n", guest.len()).as_bytes(), &guest].concat();
            finish(exec, &input).await.map(|(status, said)| (status, format!("{line}{said}")))
        };
        match patiently(attempt).await? {
            (0, said) if said.contains(&*String::from_utf8_lossy(wire::GREETING)) => Ok(()),
            (0, said) => Err(Error::usage(format!("git-pcc's guest does not run in the sandbox: {}", excerpt(&said, 400)))
                .hint(format!("check the setting pcc.remote.guest, and that programs in {folder} may run"))),
            (status, said) => Err(Error::environment(format!(
                "cannot set up {folder} in the sandbox (status {status}): {}",
                excerpt(&said, 400)
            ))
            .hint("use an image that has sh, coreutils and git, such as the one from `git pcc sandbox image`")),
        }
    }

    async fn guest_for(&self, processor: &str) -> Result<Cow<'static, [u8]>> {
        let options = self.backend.options();
        if let Some(path) = &options.remote.guest {
            let read = std::fs::read(&**path).on_path("read", path);
            return read.map(Into::into).map_err(|it| {
                Error::usage(it.message).hint("correct the setting pcc.remote.guest")
            });
        }
        if cfg!(target_os = "linux") && processor == std::env::consts::ARCH {
            return Ok(GUEST.into());
        }
        docker::guest_for(processor, options, &self.site.notes).await.map_err(|error| {
            Error::usage(format!("there is no guest program for Linux on {processor}: {error}"))
                .hint("start a Docker engine of that kind once, or build docker/guest.Dockerfile and set pcc.remote.guest")
        })
    }

    /// Runs the guest outside any channel, for a verb that is harmless to repeat.
    pub(super) async fn ask_guest(&self, sandbox: &Handle, args: &[&str]) -> Result<(i32, String)> {
        let argv = self.guest(&sandbox.run, args);
        patiently(|| async { finish(self.backend.exec(sandbox, &argv).await?, b"").await }).await
    }

    /// An image without the agent gets the user's own, if that can run there.
    pub async fn bring_agent(&self, run: &RunId, channel: &Channel) -> Result<()> {
        let Some(agent) =
            AgentFiles::of(self.backend.options()).filter(|_| cfg!(target_os = "linux"))
        else {
            return Ok(());
        };
        let files = agent.on_path();
        let bin = self.backend.folder(run).join("kit/bin");
        let shell = |line: &str, arg: &Path| {
            Program::of(["sh".as_ref(), "-c".as_ref(), line.as_ref(), arg])
        };
        let found = channel
            .output(shell(r#"command -v "$0" || uname -m"#, agent.name.as_ref()), b"")
            .await?;
        if found.stdout.trim_ascii() != std::env::consts::ARCH.as_bytes()
            || files.iter().any(|(it, _)| it.is_dir())
        {
            return Ok(());
        }
        self.site.notes.note(format!(
            "the image has no {}, so it gets yours; an image with it starts sooner",
            agent.name
        ));
        for (file, name) in &files {
            self.upload(run, file, &bin.join(name), agent.name).await?;
        }
        channel.output(shell(r#"chmod +x "$0"/*"#, &bin), b"").await.map(drop)
    }
}

/// Tries again after a failure that may pass.
pub async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for number in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.kind != pcc_core::error::Kind::Usage => {
                tracing::debug!(%error, "trying again")
            }
            result => return result,
        }
        sleep(Duration::from_millis(300) * number).await;
    }
    attempt().await
}

/// The status, and the start of both outputs.
pub async fn finish(
    Exec { mut stdin, stdout, stderr, status }: Exec,
    input: &[u8],
) -> Result<(i32, String)> {
    let feed = async {
        let _ = stdin.write_all(input).await.and(stdin.flush().await);
        std::future::pending().await
    };
    let collect = async {
        let (stdout, stderr, status) = tokio::join!(read_start(stdout), read_start(stderr), status);
        Ok((status?, format!("{stdout}\n{stderr}").trim().to_owned()))
    };
    let ended = timeout(COMMAND_TIMEOUT, async {
        tokio::select! { ended = collect => ended, never = feed => never }
    });
    ended.await.unwrap_or_else(|_| Err(pipes::cut()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use pcc_core::process::Process;

    #[test]
    fn only_a_whole_guest_replaces_the_one_that_is_there() {
        let folder = tempfile::tempdir().unwrap();
        let install = |input: &str| {
            let order = folder.path().join("order");
            std::fs::write(&order, input).unwrap();
            let script = Process::new("sh").args(["-c", INSTALL]).arg(folder.path());
            let ended = script.stdin(std::fs::File::open(order).unwrap()).output().unwrap();
            (ended.success(), std::fs::read_to_string(folder.path().join("kit/guest")).unwrap())
        };
        assert_eq!(install("4\ntrue"), (true, "true".to_owned()));
        for input in ["0\n", "", "9\nfalse"] {
            assert_eq!(install(input), (false, "true".to_owned()), "{input:?}");
        }
    }
}
