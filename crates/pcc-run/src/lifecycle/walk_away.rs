//! Starts and follows a walk-away run, which is one started with `--walk-away`: the guest runs it as a job, with no
//! supervisor. Any process may follow it for a while and take checkpoints, and the one that sees it end finishes it.

use std::time::Duration;

use futures_util::future::OptionFuture;
use pcc_agent::Agent;
use pcc_agent::stream::OutputReader;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{Outcome, RunReport, units};
use pcc_repo::state::manifest::WalkAwayJob;
use pcc_repo::state::runs;
use pcc_sandbox::{Channel, Health, JobEnd, LEASE};
use tokio::sync::{SetOnce, mpsc};

use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::events::output::show_all;
use crate::export::CheckpointSchedule;
use crate::finish::LiveSandbox;
use crate::prepare::Prepared;
use crate::prepare::program::program;
use crate::provision::ProvisionedSandbox;
use crate::run::Run;
use crate::supervise::{Ending, record_closing_words, reported_cost};

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A job that has been watched until its output ended.
struct WatchedJob {
    channel: Channel,
    /// How long the job ran, and how it ended. It is `None` if the job was killed before it could record that.
    end: Option<(Duration, JobEnd)>,
}

impl Run {
    /// Starts the program as a job that goes on without this process.
    pub(super) async fn start_walk_away(
        &self,
        prepared: &Prepared,
        sandbox: &ProvisionedSandbox,
    ) -> Result<()> {
        let Prepared { request, resolved, .. } = prepared;
        let has_events = request.task.is_agent() && !resolved.agent.is_configured();
        self.folder.walk_away_job().save(&WalkAwayJob {
            timeout: resolved.timeout,
            checkpoint_interval: resolved.checkpoint_interval,
            agent: if has_events { Some(resolved.agent.name().to_owned()) } else { None },
            earlier_cost: prepared.earlier_cost(),
            setup: sandbox.setup,
        })?;

        let program = program(self, prepared, &sandbox.env);
        let prompt = request.task.prompt().unwrap_or_default();
        self.provider.start_job(self.id(), program, prompt.as_bytes(), resolved.timeout).await?;
        self.folder.job_started().create()
    }

    /// Follows the job until it has ended and its work is delivered. A signal or a lost connection leaves it running.
    /// Only the process that has just started the run has `interrupts`.
    pub(crate) async fn follow_walk_away(
        &self,
        interrupts: Option<&mut Interrupts>,
        events: &EventSink,
    ) -> Result<RunReport> {
        let Some(job) = self.folder.walk_away_job().load()? else {
            return Err(Error::environment("the run was not started with --walk-away"));
        };
        let mut report =
            RunReport { setup: job.setup, ..self.folder.report_so_far(&self.manifest) };
        let mut reader = self.event_reader(&job);

        let has_just_started = interrupts.is_some();
        let watched = tokio::select! {
            watched = self.revive_and_watch(&job, has_just_started, &mut reader, events) => watched,
            Some(()) = OptionFuture::from(interrupts.map(Interrupts::next)) => return Ok(report),
        };
        let mut live = None;
        let ending = match watched {
            Ok(WatchedJob { channel, end: Some((duration, end)) }) => {
                live = Some(LiveSandbox { channel, fingerprint: None });
                report.duration_ms = duration.as_millis() as u64;
                ending_of(end, &job)
            }
            // Some of a killed job's processes may still be running, so its channel is not used for the export.
            Ok(WatchedJob { end: None, .. }) => lost_job(),
            Err(_) if self.provider.check_for_loss(self.id()).await.is_some() => lost_job(),
            Err(error) => {
                let name = &report.name;
                let cause = self.provider.connection_error().unwrap_or(error);
                return Err(cause.during(format_args!("cannot follow {name}")).hint(format!(
                    "its work stays there; try again with `git pcc sandbox collect {name}`"
                )));
            }
        };

        self.folder.dir().record_heartbeat();
        self.record_outcome(&mut report, ending, reader.as_ref()).await;
        if let (Some(reader), Some(live)) = (&reader, &live) {
            self.fail_if_edits_were_denied(&mut report, reader, &live.channel).await;
        }
        record_closing_words(&mut report, reader.as_ref(), events);
        report.cost_usd = reader
            .and_then(|reader| reported_cost(&reader, job.earlier_cost))
            .map(units::round_cost);

        // The ending is saved before anything is charged, so that a later process does not charge it again.
        self.folder.ending().save(&self.without_secrets(report.clone()))?;
        let model_usd = report.cost_usd.unwrap_or(0.0);
        self.charge_unbilled(&mut report, model_usd, events).await?;
        self.finish(live, report, events).await
    }

    fn event_reader(&self, job: &WalkAwayJob) -> Option<OutputReader> {
        let agent = Agent::built_in(job.agent.as_deref())?;
        Some(OutputReader::new(agent, &self.layout.workspace))
    }

    /// Watches the job, and starts its sandbox again if that has stopped.
    async fn revive_and_watch(
        &self,
        job: &WalkAwayJob,
        has_just_started: bool,
        reader: &mut Option<OutputReader>,
        events: &EventSink,
    ) -> Result<WatchedJob> {
        let id = self.id();
        let lease = self.spec.lifetime.max(LEASE);
        if !has_just_started {
            self.provider.revive(id, lease).await?;
        }
        let watched = self.watch_job(job, reader.as_mut(), events).await;
        if watched.is_ok() || !matches!(self.provider.health(id).await, Ok(Health::Stopped)) {
            return watched;
        }

        // The sandbox stopped with its files, perhaps while this machine slept. It gives all its output again.
        *reader = self.event_reader(job);
        runs::remove_log(&self.project, id);
        events.log_to(self.project.state.run_log_file(id));
        self.provider.revive(id, lease).await?;
        self.watch_job(job, reader.as_mut(), events).await
    }

    /// Shows the job's output and takes checkpoints until the job ends.
    async fn watch_job(
        &self,
        job: &WalkAwayJob,
        reader: Option<&mut OutputReader>,
        events: &EventSink,
    ) -> Result<WatchedJob> {
        let channel = self.provider.connect_for_the_run(self.id()).await?;
        let following = self.provider.stream_job_output(self.id(), &channel)?;

        // The output cannot be cleaned of a secret that this process does not know.
        let discarded = EventSink::new(|_| ());
        let mut output_sink = events;
        if let Some(secret) = self.unknown_secrets.first() {
            events.warn(format!(
                "the run's output is not shown, since its secret {secret} cannot be read here"
            ));
            output_sink = &discarded;
        }

        let stopped = SetOnce::new();
        let until_the_end = async {
            let follow = async {
                let (exit, _) = tokio::join!(
                    following.wait(),
                    show_all(&following, reader, &self.redactor, output_sink)
                );
                exit
            };
            let ended = tokio::select! {
                ended = follow => ended,
                error = self.forward_stop_request(&channel) => Err(error),
            };
            stopped.set(()).or_trace("the job has already stopped");
            ended
        };
        // A job has no agent RPC, so nothing asks for a checkpoint.
        let (_, requests) = mpsc::channel(1);
        let schedule = CheckpointSchedule {
            interval: job.checkpoint_interval,
            requests,
            notifies_others: false,
        };
        let (ended, ()) = tokio::join!(
            until_the_end,
            self.checkpoint_until(&channel, &stopped, schedule, events)
        );
        ended?;

        let end = self.provider.job_end(self.id(), &channel).await?;
        Ok(WatchedJob { channel, end })
    }

    /// Stops the job when another process asks for that. It returns only if the job cannot be stopped.
    async fn forward_stop_request(&self, channel: &Channel) -> Error {
        while !self.folder.stop_request().exists() {
            self.folder.dir().record_heartbeat();
            tokio::time::sleep(STOP_POLL_INTERVAL).await;
        }
        match self.provider.stop_job(self.id(), channel).await {
            Ok(()) => std::future::pending().await,
            Err(error) => error,
        }
    }
}

fn ending_of(end: JobEnd, job: &WalkAwayJob) -> Ending {
    match end {
        JobEnd::Exited(status) => Ending::Exited { status, spawn_error: None },
        JobEnd::FailedToStart(reason) => Ending::Exited { status: 127, spawn_error: Some(reason) },
        JobEnd::Timeout => Ending::timed_out(job.timeout),
        JobEnd::Stopped => Ending::Stopped(Outcome::Killed, None),
    }
}

fn lost_job() -> Ending {
    Ending::Lost(Error::environment("it was interrupted in the sandbox"))
}
