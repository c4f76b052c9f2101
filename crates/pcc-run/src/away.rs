//! A run that is walked away from: the guest runs it alone. Any process may follow it for a while, taking
//! checkpoints, and the one that sees it end collects its work.

use std::time::Duration;

use futures_util::future::OptionFuture;
use pcc_agent::Agent;
use pcc_agent::stream::Reader;
use pcc_core::error::{Error, Result};
use pcc_core::{Outcome, RunReport, Setup, units};
use pcc_repo::state::manifest::{AWAY, ENDING, JOB_STARTED, STOP};
use pcc_repo::state::runs;
use pcc_sandbox::remote::{JobEnd, LEASE, Remote};
use pcc_sandbox::{Channel, Health};
use serde::{Deserialize, Serialize};
use tokio::sync::{SetOnce, mpsc};

use crate::checkpoints::Schedule;
use crate::finish::Live;
use crate::launch::Ready;
use crate::output::show_all;
use crate::prepare::Prepared;
use crate::program::program;
use crate::signals::Interrupts;
use crate::verdict::{Ending, reported_cost};
use crate::{EventSink, Run};

const TICK: Duration = Duration::from_millis(200);

/// What a follower needs, beside the manifest.
#[derive(Serialize, Deserialize)]
struct Terms {
    timeout: Duration,
    checkpoint_interval: Duration,
    /// The agent, if it is one whose events we can read.
    agent: Option<String>,
    /// Of the conversation that it resumes.
    earlier_cost: f64,
    setup: Option<Setup>,
}

impl Run {
    fn remote(&self) -> Result<&Remote> {
        self.provider
            .as_remote()
            .ok_or_else(|| Error::environment("this provider runs on this machine"))
    }

    pub(super) async fn send_away(&self, prepared: &Prepared, ready: &Ready) -> Result<()> {
        let Prepared { request, settled, .. } = prepared;
        let prompt = request.task.prompt().unwrap_or_default();
        let terms = Terms {
            timeout: settled.timeout,
            checkpoint_interval: settled.checkpoint_interval,
            agent: (request.task.is_agent() && !settled.agent.is_configured())
                .then(|| settled.agent.name().to_owned()),
            earlier_cost: prepared.earlier_cost(),
            setup: ready.setup,
        };
        self.dir.save(AWAY, &terms)?;
        let program = program(self, prepared, &ready.env);
        self.remote()?.start_job(&self.dir.id, program, prompt.as_bytes(), settled.timeout).await?;
        self.dir.mark(JOB_STARTED)
    }

    /// Asks the sandbox.
    pub(super) async fn is_still_away(&self) -> Result<bool> {
        self.remote()?.job_runs(&self.dir.id).await
    }

    /// Until the run has ended and its work is in. A signal or a lost connection leaves it running.
    /// Only the process that has just started the run has `interrupts`.
    pub(super) async fn follow(
        &self,
        interrupts: Option<&mut Interrupts>,
        feed: &EventSink,
    ) -> Result<RunReport> {
        let remote = self.remote()?;
        let id = &self.dir.id;
        let terms: Terms = self
            .dir
            .load(AWAY)?
            .ok_or_else(|| Error::environment("the run was not walked away from"))?;
        let mut report =
            RunReport { setup: terms.setup, ..runs::report_so_far(&self.dir, &self.manifest) };
        let new_reader = || {
            Agent::built_in(terms.agent.as_deref())
                .map(|it| Reader::new(it, &self.layout.workspace))
        };
        let mut reader = new_reader();
        let lease = self.spec.lifetime.max(LEASE);
        let is_fresh = interrupts.is_some();
        let watch = async {
            if !is_fresh {
                remote.revive(id, lease).await?;
            }
            let watched = self.watch(&terms, reader.as_mut(), feed).await;
            if watched.is_ok() || !matches!(self.provider.health(id).await, Ok(Health::Stopped)) {
                return watched;
            }
            // The sandbox stopped with its files, perhaps while this machine slept. It gives all its output again.
            reader = new_reader();
            runs::remove_log(&self.project, id);
            feed.log_to(self.project.state.log(id));
            remote.revive(id, lease).await?;
            self.watch(&terms, reader.as_mut(), feed).await
        };
        let watched = tokio::select! {
            watched = watch => watched,
            Some(()) = OptionFuture::from(interrupts.map(Interrupts::next)) => return Ok(report),
        };
        let (live, end) = match watched {
            // If it was cut off, some of its processes may still be running.
            Ok((live, end)) => (Some(live).filter(|_| end.is_some()), end),
            Err(_) if remote.loss(id).await.is_some() => (None, None),
            Err(error) => {
                let again = format!(
                    "its work stays there; try again with `git pcc sandbox collect {}`",
                    report.name
                );
                return Err(remote
                    .trouble()
                    .unwrap_or(error)
                    .during(format_args!("cannot follow {}", report.name))
                    .hint(again));
            }
        };
        self.dir.beat();
        let ending = match end.as_ref().map(|(_, end)| end) {
            Some(JobEnd::Exited(status)) => Ending::Exited(*status, None),
            Some(JobEnd::Unstarted(reason)) => Ending::Exited(127, Some(reason.clone())),
            Some(JobEnd::Timeout) => Ending::out_of_time(terms.timeout),
            Some(JobEnd::Stopped) => Ending::Stopped(Outcome::Killed, None),
            None => Ending::Lost(Error::environment("it was cut off in the sandbox")),
        };
        self.judge(&mut report, ending, reader.as_ref()).await;
        if let (Some(reader), Some(live)) = (&reader, &live) {
            self.judge_denied_edits(&mut report, reader, &live.channel).await;
        }
        report.duration_ms = end.map_or(report.duration_ms, |(took, _)| took.as_millis() as u64);
        report.cost_usd =
            reader.and_then(|it| reported_cost(&it, terms.earlier_cost)).map(units::round_cost);
        // First, so that it is not paid for twice.
        self.dir.save(ENDING, &self.without_secrets(report.clone()))?;
        let model = report.cost_usd.unwrap_or(0.0);
        self.pay_arrears(&mut report, model, feed).await?;
        self.finish(live, report, feed).await
    }

    async fn watch(
        &self,
        terms: &Terms,
        reader: Option<&mut Reader>,
        feed: &EventSink,
    ) -> Result<(Live, Option<(Duration, JobEnd)>)> {
        let remote = self.remote()?;
        let id = &self.dir.id;
        let channel = self.provider.connect_for_the_run(id).await?;
        let following = remote.follow_job(id, &channel);
        let stopped = SetOnce::new();
        // Its output cannot be cleaned of a secret that this process does not know.
        let unseen = EventSink::new(|_| ());
        let shown_to = if self.unknown_secrets.is_empty() { feed } else { &unseen };
        if let Some(secret) = self.unknown_secrets.first() {
            feed.warn(format!(
                "the run's output is not shown, since its secret {secret} cannot be read here"
            ));
        }
        let lifecycle = async {
            let followed = async {
                tokio::join!(
                    following.wait(),
                    show_all(&following, reader, &self.redactor, shown_to)
                )
                .0
            };
            let ended = tokio::select! { ended = followed => ended, failure = self.pass_on_a_stop(&channel) => Err(failure) };
            let _ = stopped.set(());
            ended
        };
        let schedule = Schedule {
            interval: terms.checkpoint_interval,
            asked: mpsc::channel(1).1,
            tells_others: false,
        };
        let (ended, ()) =
            tokio::join!(lifecycle, self.checkpoint_until(&channel, &stopped, schedule, feed));
        ended?;
        let end = remote.job_end(id, &channel).await?;
        Ok((Live { channel, seeded: None }, end))
    }

    /// Returns only if it cannot.
    async fn pass_on_a_stop(&self, channel: &Channel) -> Error {
        while !self.dir.has(STOP) {
            self.dir.beat();
            tokio::time::sleep(TICK).await;
        }
        match async { self.remote()?.stop_job(&self.dir.id, channel).await }.await {
            Ok(()) => std::future::pending().await,
            Err(error) => error,
        }
    }
}
