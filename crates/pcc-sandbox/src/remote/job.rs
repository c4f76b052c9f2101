//! Starts and inspects a job, which is a program that runs in a sandbox with no host attached. What the guest
//! says about a job is not trusted.

use std::path::Path;
use std::time::Duration;

use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;

use super::Remote;
use crate::backend::{BackendResult, SandboxState};
use crate::channel::Channel;
use crate::provider::JobEnd;
use crate::wire::{self, Kind, Program, Request};

/// The most bytes that are read of the file in which the guest records a job's end.
const MAX_ENDING_LEN: u64 = 4096;

pub(super) async fn start(
    remote: &Remote,
    run: &RunId,
    program: Program,
    input: &[u8],
    timeout: Duration,
) -> BackendResult<()> {
    let sandbox = remote.handle(run).await?;
    let seconds = timeout.as_secs().to_string();
    let memory = remote.backend.options().memory.to_string();
    let argv = remote.guest_argv(run, &["job", "start", &seconds, &memory]);

    let mut frames = wire::frame(Kind::Open, 0, &Request::Exec(program).encode());
    for piece in input.chunks(wire::MAX_PAYLOAD) {
        frames.extend(wire::frame(Kind::Data, 0, piece));
    }
    frames.extend(wire::frame(Kind::Eof, 0, &[]));

    let output = remote.backend.exec(&sandbox, &argv).await?.finish(&frames).await?;
    if output.status != 0 {
        let message =
            format!("the run did not start in the sandbox: {}", excerpt(&output.text, 300));
        return Err(Error::environment(message).hint("try again").into());
    }
    Ok(())
}

pub(super) async fn is_running(remote: &Remote, run: &RunId) -> BackendResult<bool> {
    let Some(sandbox) = remote.find(run).await? else { return Ok(false) };
    match remote.state(&sandbox).await? {
        SandboxState::Running => {
            Ok(remote.run_guest_command(&sandbox, &["job", "runs"]).await?.status == 0)
        }
        _ => Ok(remote.records.is_paused_by_user(run)),
    }
}

/// Reads how long the job in a sandbox's `folder` took and how it ended.
pub(super) async fn read_end(
    folder: &Path,
    channel: &Channel,
) -> Result<Option<(Duration, JobEnd)>> {
    let mut text = Vec::new();
    channel.read_file(&folder.join(wire::JOB_ENDING), &mut text, MAX_ENDING_LEN).await?;
    Ok(parse_end(&String::from_utf8_lossy(&text)))
}

fn parse_end(text: &str) -> Option<(Duration, JobEnd)> {
    let mut words = text.splitn(3, ' ');
    let milliseconds: u32 = words.next()?.parse().ok()?;
    let end = match (words.next()?, words.next()) {
        ("exited", Some(status)) => JobEnd::Exited(status.parse().ok()?),
        ("unstarted", Some(reason)) => JobEnd::FailedToStart(excerpt(reason, 300)),
        ("timeout", None) => JobEnd::Timeout,
        ("stopped", None) => JobEnd::Stopped,
        _ => return None,
    };
    Some((Duration::from_millis(milliseconds.into()), end))
}
