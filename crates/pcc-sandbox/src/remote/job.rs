//! A program that runs in a sandbox with no host attached. What the guest says of it is not trusted.

use std::time::Duration;

use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;

use super::Remote;
use super::install::finish;
use crate::JobEnd;
use crate::wire::{self, Kind, Request};
use crate::{Channel, Program, Running};

impl Remote {
    pub async fn start_job(
        &self,
        run: &RunId,
        program: Program,
        input: &[u8],
        limit: Duration,
    ) -> Result<()> {
        let sandbox = self.handle(run).await?;
        let memory = self.backend.options().memory.to_string();
        let argv = self.guest(run, &["job", "start", &limit.as_secs().to_string(), &memory]);
        let mut order = wire::frame(Kind::Open, 0, &Request::Exec(program).encode());
        order.extend(
            input.chunks(wire::MAX_PAYLOAD).flat_map(|piece| wire::frame(Kind::Data, 0, piece)),
        );
        order.extend(wire::frame(Kind::Eof, 0, &[]));
        match finish(self.backend.exec(&sandbox, &argv).await?, &order).await? {
            (0, _) => Ok(()),
            (_, said) => Err(Error::environment(format!(
                "the run did not start in the sandbox: {}",
                excerpt(&said, 300)
            ))
            .hint("try again")),
        }
    }

    /// Wakes nothing, so it is false for a sandbox that has reached its deadline.
    pub async fn job_runs(&self, run: &RunId) -> Result<bool> {
        let Some(sandbox) = self.find(run).await? else { return Ok(false) };
        Ok(match self.look_at(&sandbox).await? {
            super::SandboxState::Running => {
                self.ask_guest(&sandbox, &["job", "runs"]).await?.0 == 0
            }
            _ => self.tickets.is_held(run),
        })
    }

    /// Has the job's outputs from their start, and ends when the job has.
    pub fn follow_job(&self, run: &RunId, channel: &Channel) -> Running {
        channel.spawn(Program::of(self.guest(run, &["job", "follow"])))
    }

    pub async fn stop_job(&self, run: &RunId, channel: &Channel) -> Result<()> {
        channel.write_file(&self.backend.folder(run).join(wire::JOB_STOP), &b""[..]).await
    }

    /// `None` if it was killed before it could say.
    pub async fn job_end(
        &self,
        run: &RunId,
        channel: &Channel,
    ) -> Result<Option<(Duration, JobEnd)>> {
        let mut text = Vec::new();
        channel
            .read_file(&self.backend.folder(run).join(wire::JOB_ENDING), &mut text, 4096)
            .await?;
        Ok(parse_end(&String::from_utf8_lossy(&text)))
    }
}

fn parse_end(text: &str) -> Option<(Duration, JobEnd)> {
    let mut words = text.splitn(3, ' ');
    let took = Duration::from_millis(words.next()?.parse::<u32>().ok()?.into());
    let end = match (words.next()?, words.next()) {
        ("exited", Some(status)) => JobEnd::Exited(status.parse().ok()?),
        ("unstarted", Some(reason)) => JobEnd::Unstarted(excerpt(reason, 300)),
        ("timeout", None) => JobEnd::Timeout,
        ("stopped", None) => JobEnd::Stopped,
        _ => return None,
    };
    Some((took, end))
}
